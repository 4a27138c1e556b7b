"""Fake quantization against PyTorch's, as functions and as routes."""

import numpy as np
import pytest
from against_torch import torch

import tenon
import tenon.torch

aten = torch.ops.aten
SCALES, ZEROS = torch.tensor([0.1, 0.3, 0.07]), torch.tensor([0, 3, -2], dtype=torch.int32)
ON = torch.ones(1, dtype=torch.int64)


def images(dtype=torch.float32, memory_format=torch.contiguous_format):
    """Multiples of 0.05, so that many are next to a tie."""
    x = torch.randint(-30, 30, (4, 3, 9, 11), generator=torch.Generator().manual_seed(0)) * 0.05
    return x.to(dtype).contiguous(memory_format=memory_format)


def test_levels_are_those_of_numpy(call):
    x = images().numpy()
    scale, zero = SCALES.numpy(), ZEROS.numpy().astype(np.int8)
    levels = call(tenon.quantize, x, scale, zero)
    expected = np.rint(x / scale[:, None, None]) + zero[:, None, None]
    np.testing.assert_array_equal(levels, expected.astype(np.int8), strict=True)
    restored = (expected - zero[:, None, None]) * scale[:, None, None]
    np.testing.assert_array_equal(call(tenon.dequantize, levels, scale, zero), restored)


def test_gradients_are_those_of_pytorch_away_from_ties(call):
    inputs = [x.requires_grad_() for x in (images() + 0.013, SCALES.clone(), ZEROS + 0.2)]
    result = aten._fake_quantize_learnable_per_channel_affine(*inputs, 1, -8, 7)
    grad = images().flip(0)
    expected = torch.autograd.grad(result, inputs, grad)
    arrays = [x.detach().numpy() for x in (grad, *inputs)]
    options = {"lowest": -8, "highest": 7, "return_grad_zero_point": True}
    actual = call(tenon.fake_quantize_backward, *arrays, **options)
    for got, want in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


MASKED = {
    "fake_quantize_per_tensor_affine_cachemask": (0.1, 3),
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams": (SCALES[:1], ZEROS[1:2], ON),
    "fake_quantize_per_channel_affine_cachemask": (SCALES, ZEROS, 1),
}
LEARNABLE = {
    "_fake_quantize_learnable_per_tensor_affine": (1, ()),
    "_fake_quantize_learnable_per_channel_affine": (3, (1,)),
}
each_format = pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])


@each_format
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", MASKED)
def test_routes_with_a_mask_give_the_same_bits(name, dtype, layout):
    arguments = images(dtype, layout), *MASKED[name], -8, 7
    expected = getattr(aten, name)(*arguments)
    with tenon.torch.enable(name) as log:
        actual = getattr(aten, name)(*arguments)
    assert log.routed[name] == 1
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=True)


@each_format
@pytest.mark.parametrize("zero_point", [0.3, 2.5, -9.0])
@pytest.mark.parametrize("name", LEARNABLE)
def test_learnable_routes(name, zero_point, layout):
    channels, axis = LEARNABLE[name]

    def step():
        zeros = torch.full([channels], zero_point)
        x = images(memory_format=layout)
        inputs = [each.requires_grad_() for each in (x, SCALES[:channels].clone(), zeros)]
        result = getattr(aten, name)(*inputs, *axis, -8, 7, 0.5)
        return result, *torch.autograd.grad(result, inputs, images().flip(0))

    expected = step()
    with tenon.torch.enable([name, f"{name}_backward"]) as log:
        actual = step()
    assert (log.routed[name], log.routed[f"{name}_backward"]) == (1, round(zero_point) == 0)
    torch.testing.assert_close(actual[:2], expected[:2], rtol=0, atol=0, check_stride=True)
    torch.testing.assert_close(actual[2:], expected[2:], rtol=1e-4, atol=1e-4)


def test_a_zero_point_out_of_range_is_still_an_error():
    with tenon.torch.enable(), pytest.raises(RuntimeError, match="zero_point"):
        torch.fake_quantize_per_channel_affine(images(), SCALES, ZEROS, 1, 0, 7)
