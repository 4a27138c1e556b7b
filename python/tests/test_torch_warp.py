"""Sampling at a grid and deformable convolutions, against PyTorch and torchvision."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon
import tenon.torch

F, aten = torch.nn.functional, torch.ops.aten

MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
each_mode = pytest.mark.parametrize("mode", list(MODES))
each_padding = pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
each_alignment = pytest.mark.parametrize("align_corners", [False, True])


@each_mode
@each_padding
@each_alignment
@pytest.mark.parametrize(("dtype", "layout"), [("float32", "NCHW"), ("bfloat16", "channels-last")])
def test_grid_sample(call, mode, padding, align_corners, dtype, layout):
    draw = Draw(dtype, layout)
    src, grad, grid = draw(2, 5, 6, 7), draw(2, 5, 4, 9), Draw("float32")(2, 4, 9, 2)
    options = {"mode": mode, "padding": padding, "align_corners": align_corners}
    inputs = exact([src, grid])
    expected = F.grid_sample(*inputs, MODES[mode], padding, align_corners)
    check(call(tenon.grid_sample, src, grid, **options), expected, dtype)
    actual = call(tenon.grid_sample_backward, grad, src, grid, **options)
    check(actual, gradients(expected, inputs, grad), dtype)


@each_dtype
@each_alignment
def test_affine_grid(call, dtype, align_corners):
    theta, grad = Draw(dtype)(3, 2, 3), Draw(dtype)(3, 5, 19, 2)
    leaf = exact(theta)
    expected = F.affine_grid(leaf, (3, 1, 5, 19), align_corners)
    check(
        call(tenon.affine_grid, theta, size=(5, 19), align_corners=align_corners), expected, dtype
    )
    actual = call(tenon.affine_grid_backward, grad, align_corners=align_corners)
    check([actual], gradients(expected, [leaf], grad), dtype)


def check_deformable(call, draw, dtype, shape, filters, groups, offset_groups, **options):
    ops = pytest.importorskip("torchvision.ops")
    src, weight, bias = draw(*shape), draw(filters, shape[1] // groups, 3, 3), draw(filters)
    pixels = tenon.convolution(src, weight, groups=groups, **options).shape[2:]
    taps = 9 * offset_groups
    offset, mask, grad = (draw(shape[0], n, *pixels) for n in (2 * taps, taps, filters))
    # With few bits in an offset, its sum with the tap's place is exact in f32 too.
    offset[...] = np.round(offset.astype(np.float32) * 32) / 32
    inputs = x, moves, w, m, b = exact([src, offset, weight, mask, bias])
    expected = ops.deform_conv2d(x, moves, w, b, mask=m, **options)
    given = src, offset, weight, mask
    check(call(tenon.deformable_convolution, *given, bias, **options), expected, dtype)
    actual = call(tenon.deformable_convolution_backward, grad, *given, **options)
    check(actual, gradients(expected, inputs, grad), dtype)


@each_dtype
@each_layout
@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3), (6, 2)])
def test_deformable_convolution(call, dtype, layout, groups, offset_groups):
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    draw = Draw(dtype, layout)
    check_deformable(call, draw, dtype, (2, 6, 7, 5), 6, groups, offset_groups, **options)


@pytest.mark.parametrize("shape", [(5, 8, 28, 29), (1, 8, 61, 63)], ids=["images", "rows"])
def test_deformable_convolution_in_chunks(call, shape):
    """The CPU and the emulator take a few images or rows at a time, and fewer at the end."""
    check_deformable(call, Draw("float32"), "float32", shape, 2, 2, 8, padding=1)


def warp_and_gradients(mode, padding, memory_format):
    torch.manual_seed(0)
    image = torch.randn(2, 3, 9, 8).contiguous(memory_format=memory_format).requires_grad_()
    theta = torch.randn(2, 2, 3, requires_grad=True)
    grid = F.affine_grid(theta, (2, 3, 6, 7), align_corners=False)
    warped = F.grid_sample(image, grid, mode, padding, align_corners=False)
    return grid, warped, *torch.autograd.grad(warped, [image, theta], torch.randn(warped.shape))


@each_mode
@each_padding
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_spatial_transformer_is_routed(mode, padding, memory_format):
    expected = warp_and_gradients(MODES[mode], padding, memory_format)
    with tenon.torch.enable() as log:
        actual = warp_and_gradients(MODES[mode], padding, memory_format)
    assert {"affine_grid_generator", "grid_sampler_2d", "grid_sampler_2d_backward"} <= {*log.routed}
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_stride=True)


def test_out_overloads_and_an_unwanted_gradient_are_routed():
    torch.manual_seed(0)
    image, grid, grad = torch.randn(1, 2, 4, 5), torch.randn(1, 3, 3, 2), torch.randn(1, 2, 3, 3)
    theta, arguments = torch.randn(1, 2, 3), (image, grid, 0, 1, True)

    def results():
        both = {"out0": torch.empty(0), "out1": torch.empty(0)}
        return (
            aten.affine_grid_generator.out(theta, image.shape, True, out=torch.empty(0)),
            aten.grid_sampler_2d.out(*arguments, out=torch.empty(0)),
            aten.grid_sampler_2d_backward.out(grad, *arguments, [True, True], **both),
            aten.grid_sampler_2d_backward(grad, *arguments, [False, True]),
        )

    with tenon.torch.enable() as log:
        actual = results()
    assert log.routed == {
        "affine_grid_generator": 1,
        "grid_sampler_2d": 1,
        "grid_sampler_2d_backward": 2,
    }
    torch.testing.assert_close(actual, results())
