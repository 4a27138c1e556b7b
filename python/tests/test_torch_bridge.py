"""`tenon.torch`: a routed call is PyTorch's own, and everything else falls through."""

import doctest
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from against_torch import torch

import tenon.torch

F, aten = torch.nn.functional, torch.ops.aten


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    with torch.backends.cudnn.flags(allow_tf32=False):
        yield request.param


def labels(high, *shape):
    return lambda x: (torch.arange(torch.Size(shape).numel()) * 7 % high).view(shape).to(x.device)


def batch_norm(training):
    def call(x, weight, bias):
        running = torch.full_like(bias, 0.5), torch.full_like(bias, 2)
        return F.batch_norm(x, *running, weight, bias, training), *running

    return call


def attention(q, k, v, mask=None, **options):
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def hides_a_row(q):
    return torch.arange(5, device=q.device).view(5, 1).expand(5, 7) != 2


IMAGE, HEADS = (2, 4, 7, 6), [(2, 2, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8)]
# The operators that must be routed, a function, and the shapes of its arguments.
CALLS = {
    "embedding": (
        "embedding embedding_dense_backward",
        lambda w: F.embedding(labels(5, 2, 6)(w), w, 2),
        [(5, 3)],
    ),
    "index_select": (
        "index_select index_add",
        lambda x: x.index_select(1, labels(4, 6)(x)),
        [IMAGE],
    ),
    "gather": ("gather scatter_add", lambda x: x.gather(1, labels(4, 3, 6)(x)), [(3, 4)]),
    "masked_select": ("masked_select", lambda x: x.detach().masked_select(x > 0), [IMAGE]),
    "nonzero": ("nonzero", lambda x: x.relu().nonzero(), [IMAGE]),
    "topk": (
        "topk",
        lambda x: (x.float() + labels(337, *IMAGE)(x) / 1e6).topk(2, 1, largest=False),
        [IMAGE],
    ),
    "sort": ("sort", lambda x: x.contiguous().sort(dim=2, descending=True, stable=True), [IMAGE]),
    "argmax": ("argmax argmin", lambda x: (x.argmax(), x.argmin(1, keepdim=True)), [IMAGE]),
    "cumsum": ("cumsum", lambda x: (x.cumsum(1), (x > 0).cumsum(0)), [IMAGE]),
    "softmax": ("_softmax _softmax_backward_data", lambda x: x.softmax(1), [IMAGE]),
    **{
        f"cross_entropy-{reduction}": (
            "_log_softmax _log_softmax_backward_data nll_loss_forward nll_loss_backward",
            lambda x, r=reduction: F.cross_entropy(x, labels(5, 6)(x), ignore_index=2, reduction=r),
            [(6, 5)],
        )
        for reduction in ("none", "mean", "sum")
    },
    "layer_norm": (
        "native_layer_norm native_layer_norm_backward",
        lambda x, w, b: (F.layer_norm(x, (7, 6), w, b), F.layer_norm(x, (6,))),
        [IMAGE, (7, 6), (7, 6)],
    ),
    "batch_norm": ("batch_norm batch_norm_backward", batch_norm(True), [IMAGE, (4,), (4,)]),
    "batch_norm-eval": ("batch_norm batch_norm_backward", batch_norm(False), [IMAGE, (4,), (4,)]),
    "group_norm": (
        "native_group_norm native_group_norm_backward",
        lambda x, w, b: F.group_norm(x, 2, w, b),
        [IMAGE, (4,), (4,)],
    ),
    "max_pool": (
        "max_pool2d_with_indices max_pool2d_with_indices_backward",
        lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        [IMAGE],
    ),
    "avg_pool": (
        "avg_pool2d avg_pool2d_backward",
        lambda x: (F.avg_pool2d(x, 2), F.avg_pool2d(x, (3, 2), 2, 1, True, False)),
        [IMAGE],
    ),
    "adaptive_pool": (
        "_adaptive_avg_pool2d _adaptive_avg_pool2d_backward",
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
        [IMAGE],
    ),
    "linear": ("addmm mm", F.linear, [(2, 3, 5), (4, 5), (4,)]),
    "bmm": ("bmm", lambda a, b: a @ b.mT, [(2, 3, 5), (2, 4, 5)]),
    "conv1d": ("convolution convolution_backward", F.conv1d, [(2, 3, 9), (4, 3, 2)]),
    "conv2d": (
        "convolution convolution_backward",
        lambda x, w, b: F.conv2d(x, w, b, 2, (1, 2), 1, 2),
        [IMAGE, (6, 2, 3, 3), (6,)],
    ),
    "attention": ("attention backward", lambda *qkv: attention(*qkv, scale=0.3), HEADS),
    "attention-causal": (
        "attention backward",
        lambda q: attention(q, q, q, is_causal=True),
        HEADS[:1],
    ),
    "attention-masked": (
        "attention backward",
        lambda q, k, v: attention(q, k, v, hides_a_row(q)),
        HEADS,
    ),
}


def results_and_gradients(function, shapes, device, dtype=torch.float32, channels_last=False):
    generator = torch.Generator().manual_seed(0)

    def draw(shape):
        return torch.randn(shape, generator=generator).to(device, dtype)

    leaves = [draw(shape) for shape in shapes]
    if channels_last:
        leaves[0] = leaves[0].contiguous(memory_format=torch.channels_last)
    results = function(*(leaf.requires_grad_() for leaf in leaves))
    results = results if isinstance(results, tuple) else (results,)
    followed = [y for y in results if y.requires_grad]
    grads = [torch.empty_like(y).copy_(draw(y.shape)) for y in followed]
    return *results, *(torch.autograd.grad(followed, leaves, grads) if followed else ())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "channels_last"),
    [
        (name, last)
        for name in CALLS
        for last in (False, True)
        if not last or CALLS[name][2][0] == IMAGE
    ],
)
def test_a_routed_call_gives_the_values_dtypes_and_strides_of_pytorch(
    device, name, channels_last, dtype
):
    routed, function, shapes = CALLS[name]
    expected = results_and_gradients(function, shapes, device, dtype, channels_last)
    with tenon.torch.enable() as log:
        actual = results_and_gradients(function, shapes, device, dtype, channels_last)
    for word in routed.split():
        assert any(each.endswith(word) or word == "attention" in each for each in log.routed), word
    assert not [each for each in log.fallbacks if each.endswith(tuple(routed.split()))]
    for got, want in zip(actual, expected, strict=True):
        error = 1e-5 if dtype == torch.float32 else 2**-5
        size = want.detach().abs().max().item() if want.is_floating_point() else 0
        torch.testing.assert_close(got, want, rtol=0, atol=error * size)
        assert got.stride() == want.stride()


@pytest.mark.parametrize("name", [name for name in CALLS if "norm" in name or "attention" in name])
def test_either_direction_can_be_routed_alone(device, name):
    _, function, shapes = CALLS[name]
    expected = results_and_gradients(function, shapes, device)
    backward = {name for name in tenon.torch.OPERATORS if "backward" in name}
    for only in (backward, tenon.torch.OPERATORS - backward):
        with tenon.torch.enable(only) as log:
            actual = results_and_gradients(function, shapes, device)
        assert log.routed
        assert set(log.routed) <= only
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kernel", ["flash", "cudnn", "efficient"])
def test_the_attentions_of_a_gpu_have_routes_that_run_on_any_device(kernel):
    """The CPU has no such kernels, so a call that fell through would raise."""
    forward = getattr(aten, f"_scaled_dot_product_{kernel}_attention")
    extra = () if kernel == "flash" else (None, True)
    expected = results_and_gradients(attention, HEADS, "cpu")
    with tenon.torch.enable():
        actual = results_and_gradients(lambda *qkv: forward(*qkv, *extra)[0], HEADS, "cpu")
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("addmm", lambda x: torch.addmm(x, x, x, alpha=2)),
        ("mm", lambda x: x.to(torch.complex64) @ x.to(torch.complex64)),
        ("mm", lambda x: x.long() @ x.long()),
        ("mm", lambda x: x.to_sparse() @ x),
        ("mm", lambda x: x[:0] @ x),
        ("cumsum", lambda x: x.cumsum(0, dtype=torch.float64)),
        ("nll_loss_forward", lambda x: F.nll_loss(x, torch.arange(3), x[0])),
        ("convolution", lambda x: F.conv1d(x[None].long(), x[..., None].long())),
        ("avg_pool2d", lambda x: F.avg_pool2d(x[None, None], 2, divisor_override=3)),
        ("lgamma", torch.lgamma),
    ],
)
def test_anything_else_falls_through(name, call):
    x = torch.arange(9.0).view(3, 3)
    with tenon.torch.enable() as log:
        actual = call(x)
    assert (log.fallbacks[name], log.routed[name]) == (1, 0)
    assert torch.equal(actual, call(x))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x @ x[:2],
        lambda x: x @ x.half(),
        lambda x: x.softmax(2),
        lambda x: x.topk(4),
        lambda x: x.index_select(0, torch.tensor([3])),
        lambda x: x.gather(0, torch.tensor([[-1]])),
        lambda x: F.nll_loss(x, torch.tensor([0, 1, 3])),
        lambda x: F.max_pool2d(x[None, None], 2, padding=2),
        lambda x: F.conv1d(x[None], torch.ones(1, 3, 5)),
        lambda x: F.conv1d(x[None], torch.ones(1, 3, 1), stride=0),
    ],
)
def test_a_bad_call_gets_the_error_of_pytorch(call):
    x = torch.ones(3, 3)
    with pytest.raises((RuntimeError, IndexError)) as stock:
        call(x)
    with tenon.torch.enable(), pytest.raises(stock.type) as routed:
        call(x)
    assert str(routed.value) == str(stock.value)


def test_tensors_at_odd_addresses_are_left_to_pytorch():
    def odd(*values):
        memory = bytearray(1) + torch.tensor(values).numpy().tobytes()
        return torch.frombuffer(memory, dtype=torch.float32, offset=1)

    mean = odd(0.0)
    with tenon.torch.enable() as log:
        assert odd(1.0, 2.0).cumsum(0).tolist() == [1, 3]
        F.batch_norm(torch.tensor([[1.0], [3.0]]), mean, odd(1.0), training=True, momentum=0.5)
    assert (log.routed, mean.tolist()) == ({}, [1])


def test_it_works_without_with():
    x = torch.ones(2, 2)
    log = tenon.torch.enable(only="mm")
    try:
        (x @ x).softmax(0)
    finally:
        log.disable()
    x @ x
    log.disable()
    assert (log.routed, log.fallbacks) == ({"mm": 1}, {"_softmax": 1})
    with pytest.raises(ValueError, match=r"only names \['matmul'\], which are not among"):
        tenon.torch.enable(only=["matmul"])


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # It comes from opcheck itself.
def test_the_fused_operators_pass_opcheck(device):
    x, residual = (torch.randn(4, 6, device=device, requires_grad=True) for _ in range(2))
    weight, bias = (torch.randn(6, device=device, requires_grad=True) for _ in range(2))
    classes = labels(6, 4)(x)
    for reduction in ("mean", "none"):
        torch.library.opcheck(torch.ops.tenon.cross_entropy, (x, classes, 1, 0.1, reduction))
    for parameters in ((bias, 1e-5, True), (None, 1e-5, False)):
        torch.library.opcheck(torch.ops.tenon.add_norm, (x, residual, weight, *parameters))


@pytest.mark.parametrize(
    ("fused", "plain", "shapes"),
    [
        (
            lambda x: tenon.torch.cross_entropy(x, labels(5, 6)(x), label_smoothing=0.1),
            lambda x: F.cross_entropy(x, labels(5, 6)(x), label_smoothing=0.1),
            [(6, 5)],
        ),
        (
            tenon.torch.add_layer_norm,
            lambda x, r, w, b: (F.layer_norm(x + r, (5,), w, b), x + r),
            [(2, 3, 5), (2, 3, 5), (5,), (5,)],
        ),
        (
            tenon.torch.add_rms_norm,
            lambda x, r, w: (F.rms_norm(x + r, (5,), w, 1e-5), x + r),
            [(3, 5), (3, 5), (5,)],
        ),
    ],
    ids=["cross_entropy", "add_layer_norm", "add_rms_norm"],
)
def test_a_fused_operator_is_its_parts(device, fused, plain, shapes):
    actual, expected = (results_and_gradients(f, shapes, device) for f in (fused, plain))
    torch.testing.assert_close(actual, expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # The forward mode calls it.
@pytest.mark.parametrize("name", ["cross_entropy", "add_layer_norm", "add_rms_norm"])
def test_a_fused_operator_has_the_derivatives_of_its_parts_under_every_transform(name):
    x, tangent, residual = torch.randn(3, 6, 5, generator=torch.Generator().manual_seed(0))
    weight, classes = torch.linspace(1, 2, 5), torch.arange(6) % 5
    fused, plain = {
        "cross_entropy": (
            lambda x: tenon.torch.cross_entropy(x, classes),
            lambda x: F.cross_entropy(x, classes),
        ),
        "add_layer_norm": (
            lambda x: tenon.torch.add_layer_norm(x, residual, weight, weight)[0],
            lambda x: F.layer_norm(x + residual, (5,), weight, weight),
        ),
        "add_rms_norm": (
            lambda x: tenon.torch.add_rms_norm(x, residual, weight)[0],
            lambda x: F.rms_norm(x + residual, (5,), weight, 1e-5),
        ),
    }[name]

    def derivatives(f):
        with torch.autograd.forward_ad.dual_level():
            dual = f(torch.autograd.forward_ad.make_dual(x, tangent))
            forward = torch.autograd.forward_ad.unpack_dual(dual).tangent
        gradient = torch.func.grad(lambda x: f(x).square().sum())
        batched = torch.vmap(gradient)(torch.stack([x, tangent]))
        return forward, torch.func.jvp(f, (x,), (tangent,)), gradient(x), batched

    torch.testing.assert_close(derivatives(fused), derivatives(plain), rtol=1e-4, atol=1e-5)


def test_a_fused_norm_promotes_its_terms_under_autocast(device):
    def layers(norm):
        def call(x, matrix, residual, weight, bias):
            with torch.autocast(device, torch.bfloat16):
                return norm(x @ matrix, residual, weight, bias)

        return results_and_gradients(call, [(3, 4), (4, 5), (3, 5), (5,), (5,)], device)

    expected = layers(lambda x, r, w, b: (F.layer_norm(x + r, (5,), w, b), x + r))
    torch.testing.assert_close(layers(tenon.torch.add_layer_norm), expected, rtol=2**-6, atol=2**-6)


@pytest.mark.parametrize(
    "name", ["install", "enable", "cross_entropy", "add_layer_norm", "add_rms_norm"]
)
def test_the_example_in_its_docstring(name):
    module = sys.modules[getattr(tenon.torch, name).__module__]
    (example,) = doctest.DocTestFinder().find(getattr(module, name), module=module)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_the_example_in_the_guide():
    failed, attempted = doctest.testfile("../../docs/pytorch.md")
    assert attempted > failed == 0


def test_two_ranks_match_one(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    script = Path(__file__).parents[2] / "examples/data_parallel.py"
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    for name, command in (("two", launch), ("one", [sys.executable])):
        subprocess.run(
            [*command, script, "--save", tmp_path / name], env=environment, check=True, timeout=300
        )
    two, one = (torch.load(tmp_path / name) for name in ("two", "one"))
    torch.testing.assert_close(two["weights"], one["weights"], rtol=1e-4, atol=1e-6)
    assert two["routed"]["convolution_backward"] == one["routed"]["convolution_backward"] > 0
