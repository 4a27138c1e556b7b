"""MatrixMul, the convolutions and Attention against PyTorch and its autograd."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon

F = torch.nn.functional
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}


@each_dtype
@pytest.mark.parametrize("activation", list(ACTIVATIONS))
def test_matrix_mul(call, activation, dtype):
    draw = Draw(dtype)
    arrays = draw(2, 1, 9, 37), draw(3, 21, 37).swapaxes(1, 2), draw(21), draw(2, 3, 9, 21)
    a, b, bias, addend = exact(arrays)
    expected = ACTIVATIONS[activation](a @ b + bias + addend)
    check(call(tenon.matrix_mul, *arrays, activation=activation), expected, dtype)


@each_layout
@each_dtype
@pytest.mark.parametrize(
    ("src", "weight", "options"),
    [
        ((2, 6, 17), (4, 3, 3), {"stride": 2, "dilation": 2, "groups": 2}),
        ((2, 16, 7, 6), (8, 16, 3, 3), {"padding": 1}),
        ((2, 3, 12, 11), (8, 3, 5, 5), {"stride": 2, "padding": (2, 1)}),
        ((2, 16, 6, 6), (16, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 16}),
        ((1, 2, 4, 5, 4), (3, 2, 2, 3, 2), {"stride": (1, 2, 1), "padding": 1}),
    ],
    ids=["1-D", "3x3", "stem", "depthwise", "3-D"],
)
def test_convolution_and_its_gradients(call, src, weight, options, dtype, layout):
    draw = Draw(dtype, layout)
    x, w, b = arrays = draw(*src), draw(*weight), draw(weight[0])
    leaves = exact(arrays)
    expected = getattr(F, f"conv{len(src) - 2}d")(*leaves, **options)
    check(call(tenon.convolution, x, w, b, **options), expected, dtype)
    grad = draw(*expected.shape)
    of_src = call(tenon.convolution_backward_data, grad, w, shape=src, **options)
    of_parameters = call(tenon.convolution_backward_filter, grad, x, shape=weight, **options)
    check([of_src, *of_parameters], gradients(expected, leaves, grad), dtype)


@each_dtype
def test_transposed_convolution(call, dtype):
    draw, options = Draw(dtype), {"stride": 2, "padding": 1, "groups": 2}
    arrays = draw(2, 4, 5, 4), draw(4, 3, 3, 4), draw(6)
    expected = F.conv_transpose2d(*exact(arrays), **options)
    check(call(tenon.convolution_backward_data, *arrays, **options), expected, dtype)


@each_dtype
@pytest.mark.parametrize("kind", ["plain", "causal", "mask", "lengths"])
def test_attention_and_its_gradients(call, kind, dtype):
    draw = Draw(dtype)
    arrays = draw(2, 19, 4, 16).swapaxes(1, 2), draw(2, 2, 53, 16), draw(2, 2, 53, 8)
    options, mask = {"causal": kind == "causal"}, None
    if kind == "mask":
        options["mask"] = draw(2, 1, 19, 53)
        mask = exact(options["mask"]).detach()
    if kind == "lengths":
        options["kv_lengths"] = np.array([50, 7])
        mask = torch.arange(53) < torch.tensor([50, 7]).view(2, 1, 1, 1)
    leaves = exact(arrays)
    expected = F.scaled_dot_product_attention(
        *leaves, mask, is_causal=options["causal"], enable_gqa=True
    )
    saved = call(tenon.attention, *arrays, **options)
    check(saved.dst, expected, dtype)
    grad = draw(*expected.shape)
    actual = call(tenon.attention_backward, grad, *arrays, *saved, **options)
    check(actual, gradients(expected, leaves, grad), dtype, from_rounded=True)
