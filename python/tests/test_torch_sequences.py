"""CtcLoss, Variance and Cumprod against PyTorch and its autograd, and their routes."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon
import tenon.torch

F = torch.nn.functional
SHAPE = (2, 5, 3, 19)


@each_layout
@each_dtype
@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize(
    ("axes", "correction", "keepdims"), [((-1,), 1, False), ((0, 2), 0, True), (None, 2.5, False)]
)
def test_variance_and_its_gradient(call, axes, correction, keepdims, root, dtype, layout):
    draw = Draw(dtype, layout)
    options = {"axes": axes, "correction": correction, "keepdims": keepdims, "root": root}
    x = draw(*SHAPE)
    leaf = exact(x)
    both = torch.std_mean if root else torch.var_mean
    expected = both(leaf, axes, correction=correction, keepdim=keepdims)
    check(call(tenon.variance, x, **options), expected, dtype)
    grads = [draw(*y.shape) for y in expected]
    actual = call(tenon.variance_backward, grads[0], x, grads[1], **options)
    check([actual], gradients(expected, leaf, grads), dtype)


@each_layout
@each_dtype
@pytest.mark.parametrize("axis", [1, -1])
def test_cumprod_and_its_gradient(call, axis, dtype, layout):
    draw = Draw(dtype, layout)
    x, grad = draw(*SHAPE), draw(*SHAPE)
    x[0, 0, 0, :2] = x[1, 1, 1, 9] = x[1, 3, 1, 9] = 0
    leaf = exact(x)
    expected = leaf.cumprod(axis)
    check(call(tenon.cumprod, x, axis=axis), expected, dtype)
    actual = call(tenon.cumprod_backward, grad, x, axis=axis)
    check([actual], gradients(expected, leaf, grad), dtype)


def transcripts(time, classes, longest):
    """Targets, with repeats and without class 0, and the two lengths of four sequences."""
    targets = np.random.default_rng(0).integers(1, classes, (4, longest))
    return targets, np.array([time, time - 3, time // 2, 5]), np.array([longest, 7, 1, 0])


def log_softmax(x):
    return torch.tensor(x.astype(np.float64)).log_softmax(2).numpy().astype(x.dtype)


@each_dtype
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("sizes", [(40, 6, 17), (1500, 29, 60)], ids=["short", "long"])
def test_ctc_loss_and_its_gradient(call, sizes, reduction, dtype):
    draw, rest = Draw(dtype), transcripts(*sizes)
    x = log_softmax(draw(4, *sizes[:2])).swapaxes(0, 1)
    leaf = exact(x)
    expected = F.ctc_loss(leaf, *exact(rest), reduction=reduction)
    check(call(tenon.ctc_loss, x, *rest, reduction=reduction), expected, "float32")
    grad = Draw("float32")(*expected.shape)
    options = {"reduction": reduction, "through_softmax": True}
    actual = call(tenon.ctc_loss_backward, grad, x, *rest, **options)
    check([actual], gradients(expected, leaf, grad), dtype)


def test_the_true_gradient_of_ctc_loss_becomes_pytorchs_through_a_softmax(call):
    logits, rest = Draw("float32")(40, 4, 6), transcripts(40, 6, 17)
    leaf = exact(logits)
    expected = torch.autograd.grad(F.ctc_loss(leaf.log_softmax(2), *exact(rest)), leaf)
    result = call(tenon.ctc_loss, log_softmax(logits), *rest, return_grad=True)
    assert result.log_alpha is None
    assert result.grad_log_probs.max() <= 0
    check(
        gradients(leaf.log_softmax(2), leaf, result.grad_log_probs)[0].numpy(),
        expected[0],
        "float32",
    )


def ctc(x, joined=False, **options):
    targets, frames, labels = map(torch.tensor, transcripts(40, 6, 17))
    frames[1] = 6  # Too few for its target.
    if joined:
        targets = torch.cat([row[:n] for row, n in zip(targets, labels, strict=True)]).int()
        frames, labels = frames.tolist(), labels.tolist()
    return F.ctc_loss(x.transpose(0, 1), targets, frames, labels, **options)


CTC = {"_ctc_loss", "_ctc_loss_backward"}
# The operators that must be routed, and a function of a tensor [4, 40, 6].
CALLS = {
    "ctc_loss": (CTC, lambda x: ctc(x, reduction="none")),
    "ctc_loss-zero_infinity": (CTC, lambda x: ctc(x, zero_infinity=True)),
    "ctc_loss-joined": (CTC, lambda x: ctc(x, True, reduction="sum", zero_infinity=True)),
    "var": ({"var"}, lambda x: x.transpose(0, 2).var(1, correction=0, keepdim=True)),
    "std": ({"std"}, lambda x: x.std()),
    "std-out": ({"std"}, lambda x: torch.std(x.detach(), 1, out=x.new_empty(0))),
    "var_mean": ({"var_mean"}, lambda x: torch.var_mean(x, (0, 2))),
    "std_mean": ({"std_mean"}, lambda x: torch.std_mean(x, -1, unbiased=False)),
    "cumprod": ({"cumprod"}, lambda x: x.cumprod(2)),
    "cumprod_": ({"cumprod_"}, lambda x: x.detach().long().cumprod_(0)),
}


def results_and_gradient(function):
    x = torch.randn(4, 40, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    results = function(x.requires_grad_())
    results = results if isinstance(results, tuple) else (results,)
    if not results[0].requires_grad:
        return results
    return *results, *torch.autograd.grad(results, x, [torch.full_like(y, 3) for y in results])


@pytest.mark.parametrize(
    ("name", "only"),
    [(name, None) for name in CALLS]
    + [(name, {one}) for name in CALLS if CALLS[name][0] == CTC for one in sorted(CTC)],
    ids=str,
)
def test_a_routed_call_is_pytorchs_own_even_in_one_direction(name, only):
    routed, function = CALLS[name]
    expected = results_and_gradient(function)
    with tenon.torch.enable(only or routed) as log:
        actual = results_and_gradient(function)
    assert set(log.routed) == (only or routed)
    torch.testing.assert_close(actual, expected, equal_nan=True, check_stride=True)
