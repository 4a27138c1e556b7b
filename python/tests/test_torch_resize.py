"""Resize against PyTorch, directly and through its routes, and RoiAlign against torchvision."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon
import tenon.torch

F, aten = torch.nn.functional, torch.ops.aten

FILTERS = [
    {"mode": mode, "align_corners": align_corners, "antialias": antialias}
    for mode in ("linear", "cubic")
    for align_corners in (False, True)
    for antialias in (False, True)
]
METHODS = [{"mode": "nearest"}, {"mode": "nearest_exact"}, *FILTERS]
TARGETS = [
    ((2, 3, 11), {"size": (25,)}),
    ((2, 5, 7, 12), {"size": (16, 5)}),
    ((1, 16, 5, 6), {"scale": 2}),
    ((2, 2, 9, 19), {"scale": 0.47}),
    ((1, 2, 4, 5), {"size": (1, 5)}),
    ((1, 3, 3, 4, 5), {"scale": 1.43}),
]


def label(value):
    if not isinstance(value, dict):
        return "x".join(map(str, value))
    return ",".join(name if x is True else str(x) for name, x in value.items() if x)


# PyTorch has the cubic and antialiasing only in two dimensions.
each_resize = pytest.mark.parametrize(
    ("method", "shape", "target"),
    [
        (method, shape, target)
        for method in METHODS
        for shape, target in TARGETS
        if len(shape) == 4 or not (method["mode"] == "cubic" or method.get("antialias"))
    ],
    ids=label,
)


def interpolate(x, mode, size=None, scale=None, **options):
    prefix = "" if "nearest" in mode else ("", "bi", "tri")[x.ndim - 3]
    return F.interpolate(x, size, scale, prefix + mode.replace("_", "-"), **options)


@each_layout
@each_dtype
@each_resize
def test_resize_and_its_gradient(call, method, shape, target, dtype, layout):
    draw, options = Draw(dtype, layout), method | target
    x = draw(*shape)
    leaf = exact(x)
    expected = interpolate(leaf, **options)
    check(call(tenon.resize, x, **options), expected, dtype)
    grad = draw(*expected.shape)
    of_src = call(tenon.resize_backward, grad, shape=shape, **options)
    check([of_src], gradients(expected, leaf, grad), dtype)


@pytest.mark.parametrize("method", METHODS, ids=label)
def test_bytes_are_the_nearest_to_the_exact_result_up_to_the_rounding_of_weights(call, method):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 37, 21), np.uint8)
    expected = interpolate(torch.tensor(x).double(), size=(8, 50), **method).clamp(0, 255)
    actual = call(tenon.resize, x, size=(8, 50), **method)
    assert actual.dtype == np.uint8
    np.testing.assert_allclose(actual, expected.numpy(), rtol=0, atol=0.55)


def result_and_gradient(x, options):
    leaf = x.detach().requires_grad_()
    y = interpolate(leaf, **options)
    # `backward` would give the gradient the strides of the leaf.
    return y, *torch.autograd.grad(y, leaf, y.detach())


@each_layout
@each_resize
def test_a_routed_call_gives_the_values_and_strides_of_pytorch(method, shape, target, layout):
    x = torch.from_numpy(Draw("float32", layout)(*shape))
    expected = result_and_gradient(x, method | target)
    with tenon.torch.enable() as log:
        actual = result_and_gradient(x, method | target)
    assert len([name for name in log.routed if "upsample" in name]) == 2
    for got, want in zip(actual, expected, strict=True):
        torch.testing.assert_close(got, want, rtol=1e-5, atol=5e-5)
        assert got.stride() == want.stride()


def test_the_out_overloads_are_routed():
    x, y = torch.arange(6.0).view(1, 1, 2, 3), torch.ones(1, 1, 4, 5)
    forward = aten.upsample_bilinear2d(x, [4, 5], False)
    backward = aten.upsample_nearest2d_backward(y, [4, 5], x.shape)
    out, grad_input = torch.empty(0), torch.empty_like(x)
    with tenon.torch.enable() as log:
        aten.upsample_bilinear2d.out(x, [4, 5], False, out=out)
        aten.upsample_nearest2d_backward.grad_input(y, [4, 5], x.shape, grad_input=grad_input)
    assert log.routed == {"upsample_bilinear2d": 1, "upsample_nearest2d_backward": 1}
    torch.testing.assert_close((out, grad_input), (forward, backward))


@each_layout
@pytest.mark.parametrize("mode", ["nearest", "nearest_exact"])
def test_the_nearest_routes_leave_it_to_pytorch_where_it_picks_other_pixels(mode, layout):
    targets = [{"size": (2, n)} for n in range(1, 90)]
    targets += [{"scale": (2, n / 10)} for n in range(3, 40)]
    images = [torch.from_numpy(Draw("float32", layout)(1, 4, 1, n)) for n in (4, 14, 26)]
    calls = [(x, {"mode": mode, **target}) for x in images for target in targets]
    expected = [result_and_gradient(*call) for call in calls]
    with tenon.torch.enable() as log:
        actual = [result_and_gradient(*call) for call in calls]
    torch.testing.assert_close(actual, expected)
    name = "upsample_nearest2d" if mode == "nearest" else "_upsample_nearest_exact2d"
    assert 0 < log.fallbacks[name] < log.routed[name] / 4


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.interpolate((x * 9).byte(), (5, 7), mode="bilinear"),
        lambda x: F.interpolate(x, scale_factor=(2, 1.1), mode="bicubic"),
        lambda x: aten.upsample_bilinear2d(x, [5, 7], False, 2.0, None),
    ],
    ids=["bytes", "a scale that keeps the extent", "a scale that does not give the size"],
)
def test_what_pytorch_computes_otherwise_falls_through(call):
    x = torch.arange(12.0).view(1, 1, 3, 4)
    with tenon.torch.enable() as log:
        actual = call(x)
    assert not [name for name in log.routed if "upsample" in name]
    assert torch.equal(actual, call(x))


@each_layout
@each_dtype
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [-1, 1, 3])
def test_roi_align_and_its_gradient(call, sampling_ratio, aligned, dtype, layout):
    torchvision = pytest.importorskip("torchvision")
    draw = Draw(dtype, layout)
    x = draw(2, 19, 13, 17)
    starts, sides = draw.rng.uniform(-8, 30, (12, 2)), draw.rng.uniform(0, 25, (12, 2))
    boxes = np.column_stack([np.arange(12) % 2, starts, starts + sides]).astype(np.float32)
    boxes[:4] = boxes[:4].round()  # These have samples on the borders of pixels and of the image.
    options = {"output_size": (4, 3), "spatial_scale": 0.5}
    options |= {"sampling_ratio": sampling_ratio, "aligned": aligned}
    leaf = exact(x)
    expected = torchvision.ops.roi_align(leaf, exact(boxes).detach(), **options)
    grad = draw(*expected.shape)
    of_src = gradients(expected, leaf, grad)
    check(call(tenon.roi_align, x, boxes, **options), expected, dtype)
    check([call(tenon.roi_align_backward, grad, boxes, shape=x.shape, **options)], of_src, dtype)
