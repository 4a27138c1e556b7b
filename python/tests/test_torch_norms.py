"""Softmax, cross-entropy and the norms against PyTorch and its autograd."""

import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon

F = torch.nn.functional
SHAPE = (3, 18, 5, 7)
each_fusion = pytest.mark.parametrize("fused", [False, True], ids=["plain", "fused"])


@each_layout
@each_dtype
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("axis", [1, -1])
def test_softmax_and_its_gradient(call, axis, log, dtype, layout):
    draw = Draw(dtype, layout)
    x, grad = draw(*SHAPE), draw(*SHAPE)
    leaf = exact(x)
    expected = leaf.log_softmax(axis) if log else leaf.softmax(axis)
    y = call(tenon.softmax, x, axis=axis, log=log)
    check(y, expected, dtype)
    actual = call(tenon.softmax_backward, grad, y, axis=axis, log=log)
    check([actual], gradients(expected, leaf, grad), dtype, from_rounded=True)


@each_layout
@each_dtype
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(9, 301), SHAPE], ids=str)
def test_cross_entropy_and_its_gradient(call, shape, reduction, smoothing, dtype, layout):
    draw = Draw(dtype, layout)
    logits, labels = draw(*shape), draw.rng.integers(0, shape[1], (shape[0], *shape[2:]))
    labels[1] = 2
    options = {"ignore_index": 2, "reduction": reduction, "label_smoothing": smoothing}
    leaf = exact(logits)
    loss = F.cross_entropy(leaf, exact(labels), **options)
    grad = Draw("float32")(*loss.shape)
    expected = gradients(loss, leaf, grad)

    options["axis"] = 1
    check(call(tenon.cross_entropy, logits, labels, **options), loss, "float32")
    both = call(tenon.cross_entropy, logits, labels, grad, **options, return_grad=True)
    check(both, [loss, *expected], dtype)
    check([call(tenon.cross_entropy_backward, grad, logits, labels, **options)], expected, dtype)


@each_layout
@each_dtype
@each_fusion
@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_layer_norms_and_their_gradients(call, name, axis, fused, dtype, layout):
    draw, shape = Draw(dtype, layout), SHAPE[axis:]
    x, grad, w, b = draw(*SHAPE), draw(*SHAPE), draw(*shape), draw(*shape)
    residual, grad_sum = (draw(*SHAPE), draw(*SHAPE)) if fused else (None, None)
    options = {"axis": axis, "eps": 1e-3, "return_sum": fused}
    y, *saved = call(getattr(tenon, name), x, w, b, residual, **options)
    leaves = src, weight, bias = exact([x, w, b])
    if fused:
        src, x = src + exact(residual), saved.pop()
        check(x, src, dtype)
    expected = getattr(F, name)(src, shape, weight, eps=1e-3) + bias
    check(y, expected, dtype)

    backward = getattr(tenon, f"{name}_backward")
    actual = call(backward, grad, x, *saved, w, grad_sum=grad_sum, axis=axis)
    ends, grads = ([expected, src], [grad, grad_sum]) if fused else (expected, grad)
    check(actual, gradients(ends, leaves, grads), dtype, from_rounded=fused)


def check_channel_norm(call, name, by_torch, fused, dtype, layout, running, **options):
    """Fused, it adds a residual and applies ReLU. Parameters are float32 in either dtype."""
    draw, wide = Draw(dtype, layout), Draw("float32")
    x, grad, w, b = draw(*SHAPE), draw(*SHAPE), wide(SHAPE[1]), wide(SHAPE[1])
    inputs = [x, w, b, draw(*SHAPE)] if fused else [x, w, b]
    leaves = exact(inputs)
    expected = by_torch(*leaves[:3])
    expected = (expected + leaves[3]).relu() if fused else expected
    y, mean, rstd, *moved = call(getattr(tenon, name), *inputs, **running, **options, relu=fused)
    check(y, expected, dtype)

    saved = mean, rstd, w, y if fused else None
    options |= {"relu": fused, "return_grad_residual": fused}
    actual = call(getattr(tenon, f"{name}_backward"), grad, x, *saved, **options)
    check(actual, gradients(expected, leaves, grad), dtype)
    return moved


@each_layout
@each_dtype
@each_fusion
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_and_its_gradients(call, training, fused, dtype, layout):
    wide = Draw("float32")
    running = {"running_mean": wide(SHAPE[1]), "running_var": wide(SHAPE[1], positive=True)}
    tensors = [tensor.detach() for tensor in exact(running).values()]

    def by_torch(x, weight, bias):
        return F.batch_norm(x, *tensors, weight, bias, training)

    case = fused, dtype, layout, running
    moved = check_channel_norm(call, "batch_norm", by_torch, *case, training=training)
    check(moved, tensors if training else [], "float32")


@each_layout
@each_dtype
@each_fusion
@pytest.mark.parametrize("groups", [1, 6, 18])
def test_group_norm_and_its_gradients(call, groups, fused, dtype, layout):
    def by_torch(x, weight, bias):
        return F.group_norm(x, groups, weight, bias)

    check_channel_norm(call, "group_norm", by_torch, fused, dtype, layout, {}, groups=groups)
