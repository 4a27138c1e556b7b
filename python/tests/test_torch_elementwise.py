"""Elemwise, copies and dropout against PyTorch and its autograd."""

import typing

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon
from tenon._ops.elementwise import ElemwiseMode

F = torch.nn.functional
SHAPE = (2, 5, 3, 23)
OPERAND_SHAPES = [SHAPE, (5, 1, 1), (3, 23)]

UNARY = "neg abs relu reciprocal sqrt rsqrt exp log sin cos erf tanh sigmoid logical_not"
BINARY = """add sub mul div pow not_equal less less_equal greater greater_equal
            logical_and logical_or logical_xor"""
# For each mode, its number of operands and PyTorch's function.
MODES = {
    **{mode: (1, getattr(torch, mode)) for mode in UNARY.split()},
    **{mode: (2, getattr(torch, mode)) for mode in BINARY.split()},
    "identity": (1, torch.clone),
    "gelu": (1, F.gelu),
    "gelu_tanh": (1, lambda a: F.gelu(a, approximate="tanh")),
    "silu": (1, F.silu),
    "equal": (2, torch.eq),
    "min": (2, torch.minimum),
    "max": (2, torch.maximum),
    "leaky_relu": (2, lambda a, b: F.prelu(a, b.flatten())),
    "swiglu": (2, lambda a, b: F.silu(a) * b),
    "clamp": (3, torch.clamp),
    "where": (3, torch.where),
    "fma": (3, lambda a, b, c: a * b + c),
}
ALL_MODES = typing.get_args(ElemwiseMode)
GRADIENTS = [mode.removesuffix("_backward") for mode in ALL_MODES if mode.endswith("_backward")]


def operands_for(mode, draw):
    positive = mode in ("sqrt", "rsqrt", "log", "pow")
    a, *others = (draw(*shape, positive=positive) for shape in OPERAND_SHAPES[: MODES[mode][0]])
    if not positive and mode != "reciprocal":
        a[0, :, 0, 0] = 0
    if others:
        a[1, :, 0, 0] = others[0].ravel()
    return [a > 0 if mode == "where" else a, *others]


@each_layout
@each_dtype
@pytest.mark.parametrize("mode", [mode for mode in ALL_MODES if not mode.endswith("_backward")])
def test_elemwise(call, mode, dtype, layout):
    operands = operands_for(mode, Draw(dtype, layout))
    check(call(tenon.elemwise, *operands, mode=mode), MODES[mode][1](*exact(operands)), dtype)


@each_layout
@each_dtype
@pytest.mark.parametrize("mode", GRADIENTS)
def test_elemwise_backward(call, mode, dtype, layout):
    draw = Draw(dtype, layout)
    operands, grad = operands_for(mode, draw), draw(*SHAPE)
    leaves = exact(operands)
    (expected,) = gradients(MODES[mode][1](*leaves), leaves[0], grad)
    takes_dst = mode in ("sigmoid", "tanh")
    if takes_dst:
        operands = [call(tenon.elemwise, *operands, mode=mode)]
    actual = call(tenon.elemwise, grad, *operands, mode=f"{mode}_backward")
    check(actual, expected, dtype, from_rounded=takes_dst)


@each_dtype
def test_swiglu_gives_its_own_gradient_for_b(call, dtype):
    draw = Draw(dtype)
    a, b, grad = draw(*SHAPE), draw(*SHAPE), draw(*SHAPE)
    leaves = exact([a, b])
    (expected,) = gradients(MODES["swiglu"][1](*leaves), leaves[1], grad)
    check(call(tenon.elemwise, a, grad, mode="swiglu"), expected, dtype)


@each_layout
@each_dtype
def test_dropout_and_its_gradient(call, dtype, layout):
    draw, options = Draw(dtype, layout), {"probability": 0.25, "seed": 2**63 + 1, "offset": 7}
    x, grad = draw(*SHAPE, positive=True), draw(*SHAPE)
    kept = call(tenon.dropout, np.ones(SHAPE), **options) != 0
    assert abs(kept.mean() - 0.75) < 0.05
    leaf = exact(x)
    expected = leaf * exact(kept) / 0.75
    check(call(tenon.dropout, x, **options), expected, dtype)
    check([call(tenon.dropout_backward, grad, **options)], gradients(expected, leaf, grad), dtype)


@each_layout
@each_dtype
def test_copies(call, dtype, layout):
    x, y = Draw("float32", layout)(*SHAPE), Draw(dtype, layout)(2, 1, 3, 23)
    rounded = call(tenon.relayout, x, dtype=dtype)
    assert torch.equal(exact(rounded), torch.tensor(x).to(getattr(torch, dtype)).double())
    joined = call(tenon.concat, [rounded, y], axis=1)
    assert torch.equal(exact(joined), torch.cat(exact([rounded, y]), 1))


@each_dtype
def test_fill_and_arange(call, dtype):
    check(call(tenon.fill, (3, 5), 0.1, dtype=dtype), torch.full((3, 5), 0.1), dtype)
    check(call(tenon.arange, 9, -3, -0.7, dtype=dtype), torch.arange(9, -3, -0.7), dtype)
    check(call(tenon.arange, 37), torch.arange(37), dtype)
