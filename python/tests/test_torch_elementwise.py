"""Elemwise, copies and dropout against PyTorch and its autograd."""

import operator
import typing

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon
import tenon.torch
from tenon._ops.elementwise import ElemwiseMode

F = torch.nn.functional
SHAPE = (2, 5, 3, 23)
OPERAND_SHAPES = [SHAPE, (5, 1, 1), (3, 23)]

UNARY = """neg abs relu reciprocal sqrt rsqrt exp log sin cos erf tanh sigmoid logical_not isnan
           isinf floor ceil round trunc sign expm1 exp2 log1p log2 log10 tan asin acos atan sinh
           cosh asinh acosh atanh erfc erfinv bitwise_not"""
BINARY = """add sub mul div pow not_equal less less_equal greater greater_equal logical_and
            logical_or logical_xor remainder fmod copysign logaddexp atan2 bitwise_and
            bitwise_or bitwise_xor"""
ROUTED = """floor ceil round trunc sign isinf expm1 exp2 log1p log2 log10 tan asin acos atan
            sinh cosh asinh acosh atanh erfc erfinv copysign atan2 logaddexp remainder fmod
            lerp"""
ACTIVATIONS = "gelu silu logsigmoid hardswish hardsigmoid hardtanh relu6 mish"
# For each mode, its number of operands and PyTorch's function.
MODES = {
    **{mode: (1, getattr(torch, mode)) for mode in UNARY.split()},
    **{mode: (2, getattr(torch, mode)) for mode in BINARY.split()},
    **{mode: (1, getattr(F, mode)) for mode in ACTIVATIONS.split()},
    "identity": (1, torch.clone),
    "gelu_tanh": (1, lambda a: F.gelu(a, approximate="tanh")),
    "round_away": (1, lambda a: (a.abs() + 0.5).floor().copysign(a)),
    "erfcinv": (1, lambda a: torch.erfinv(1 - a)),
    "equal": (2, torch.eq),
    "min": (2, torch.minimum),
    "max": (2, torch.maximum),
    "leaky_relu": (2, lambda a, b: F.prelu(a, b.flatten())),
    "swiglu": (2, lambda a, b: F.silu(a) * b),
    "geglu": (2, lambda a, b: F.gelu(a) * b),
    "softplus": (2, lambda a, b: F.softplus(a * b) / b),
    "elu": (2, lambda a, b: torch.where(a > 0, a, b * F.elu(a))),
    "floor_div": (2, torch.floor_divide),
    "shift_left": (2, torch.bitwise_left_shift),
    "shift_right": (2, torch.bitwise_right_shift),
    "lerp": (3, torch.lerp),
    "clamp": (3, torch.clamp),
    "where": (3, torch.where),
    "fma": (3, lambda a, b, c: a * b + c),
}
ALL_MODES = typing.get_args(ElemwiseMode)
GRADIENTS = [mode.removesuffix("_backward") for mode in ALL_MODES if mode.endswith("_backward")]
OF_BITS = [mode for mode in ALL_MODES if mode.startswith(("bitwise", "shift"))]
OF_FLOATS = [mode for mode in ALL_MODES if mode not in OF_BITS and not mode.endswith("_backward")]
DIVISIONS = ["floor_div", "remainder", "fmod"]
# What takes normal values into a mode's domain, or out to its corners.
DOMAINS = {
    **dict.fromkeys(["asin", "acos", "atanh", "erfinv"], lambda x: 0.99 * np.tanh(x)),
    **dict.fromkeys(
        ["hardswish", "hardsigmoid", "hardtanh", "relu6"], lambda x: np.round(8 * x) / 2
    ),
    "erfcinv": lambda x: 1 + 0.99 * np.tanh(x),
    "acosh": np.cosh,
    "log1p": abs,
}


def operands_for(mode, draw):
    positive = mode in ("sqrt", "rsqrt", "log", "log2", "log10", "pow")
    a, *others = (draw(*shape, positive=positive) for shape in OPERAND_SHAPES[: MODES[mode][0]])
    if not positive and mode != "reciprocal":
        a[0, :, 0, 0] = 0
    if mode in DOMAINS:
        a[...] = DOMAINS[mode](a.astype(float))
    if others:
        a[1, :, 0, 0] = others[0].ravel()
    return [a > 0 if mode == "where" else a, *others]


@each_layout
@each_dtype
@pytest.mark.parametrize("mode", OF_FLOATS)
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


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("mode", [*OF_BITS, *DIVISIONS, "sign"])
def test_integers(call, mode, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a = rng.integers(limits.min, limits.max, (3, 150), dtype, endpoint=True)
    a[0] >>= limits.bits // 2
    b = np.arange(-75, 75).astype(dtype)
    if mode in DIVISIONS:
        b[b == 0] = 1
    operands = [a, b][: MODES[mode][0]]
    check(call(tenon.elemwise, *operands, mode=mode), MODES[mode][1](*exact(operands)), dtype)


def routed_like_stock(function, *operands):
    """The routes that `function` and its gradient reach, once they have given what PyTorch does."""

    def results():
        leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in operands]
        result = function(*leaves)
        if not result.requires_grad:
            return result
        return result, torch.autograd.grad(result, leaves, result.detach())

    with tenon.torch.install(always=True) as routes:
        got = results()
    torch.testing.assert_close(got, results(), equal_nan=True)
    return set(routes.routed)


@pytest.mark.parametrize("name", ROUTED.split())
def test_functions_are_routed(name):
    operands = map(torch.tensor, operands_for(name, Draw("float32", "channels-last")))
    assert name in routed_like_stock(MODES[name][1], *operands)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("softplus", lambda x: F.softplus(x, beta=2)),
        ("elu", lambda x: F.elu(x, alpha=0.5)),
        ("log_sigmoid", F.logsigmoid),
        ("hardswish", F.hardswish),
        ("hardsigmoid", F.hardsigmoid),
        ("hardtanh", F.hardtanh),
        ("hardtanh", F.relu6),
        ("mish", F.mish),
    ],
)
def test_activations_and_their_gradients_are_routed(name, function):
    routed = routed_like_stock(function, torch.arange(-200, 200) / 8)
    assert {name, f"{name}_backward"} <= {x.removesuffix("_forward") for x in routed}


def test_other_forms_of_activations_are_left_to_pytorch():
    x = torch.arange(-200, 200) / 8
    assert "softplus" not in routed_like_stock(lambda v: F.softplus(v, threshold=2), x)
    assert "elu" not in routed_like_stock(F.selu, x)
    assert "hardtanh_backward" not in routed_like_stock(lambda v: F.hardtanh(v, -2, 3), x)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("floor_divide", operator.floordiv),
        ("remainder", operator.mod),
        ("div", lambda a, b: torch.div(a, b, rounding_mode="trunc")),
        ("bitwise_xor", operator.xor),
        ("__lshift__", operator.lshift),
        ("__irshift__", operator.irshift),
    ],
)
def test_integer_operators_are_routed(name, function):
    a = torch.arange(-50, 50)
    assert name in routed_like_stock(function, a, a.flip(0) | 1)
    assert name in routed_like_stock(lambda x: function(x, 7), a)


def test_an_integer_over_zero_still_raises():
    a = torch.arange(-50, 50)
    with tenon.torch.install(always=True), pytest.raises(RuntimeError, match="ZeroDivisionError"):
        a.remainder(a)


@each_dtype
@pytest.mark.parametrize("mode", ["swiglu", "geglu"])
def test_a_gated_unit_gives_its_own_gradient_for_b(call, mode, dtype):
    draw = Draw(dtype)
    a, b, grad = draw(*SHAPE), draw(*SHAPE), draw(*SHAPE)
    leaves = exact([a, b])
    (expected,) = gradients(MODES[mode][1](*leaves), leaves[1], grad)
    check(call(tenon.elemwise, a, grad, mode=mode), expected, dtype)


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
