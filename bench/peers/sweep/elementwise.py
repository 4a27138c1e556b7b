"""Specs of arithmetic, copies and random numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import tenon
from peers.sweep.case import Case, aten, spec
from peers.sweep.draw import Draw

Function = Callable[..., Any]

UNARY: dict[str, Function] = {
    **{name: getattr(torch, name) for name in ("neg", "abs", "relu", "exp", "sin", "cos", "erf")},
    **{name: getattr(functional, name) for name in ("tanh", "sigmoid", "gelu", "silu")},
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}
OF_POSITIVES = ("sqrt", "rsqrt", "log", "reciprocal")
GRADIENTS: dict[str, Function] = {
    "relu_backward": lambda grad, x: aten.threshold_backward(grad, x, 0),
    "gelu_tanh_backward": partial(aten.gelu_backward, approximate="tanh"),
    **{
        f"{x}_backward": getattr(aten, f"{x}_backward") for x in ("sigmoid", "tanh", "gelu", "silu")
    },
}
BINARY: dict[str, tuple[Function, Function]] = {
    "add": (torch.add, np.add),
    "sub": (torch.sub, np.subtract),
    "mul": (torch.mul, np.multiply),
    "div": (torch.div, np.divide),
    "max": (torch.maximum, np.maximum),
    "less": (torch.lt, np.less),
    "equal": (torch.eq, np.equal),
    "logical_and": (torch.logical_and, np.logical_and),
    "logical_or": (torch.logical_or, np.logical_or),
}
OF_ANY = (
    "floor",
    "round",
    "sign",
    "isnan",
    "expm1",
    "exp2",
    "tan",
    "atan",
    "sinh",
    "asinh",
    "erfc",
)
OF_UNIT = ("asin", "acos", "atanh", "erfinv", "log1p")
OF_LARGE = ("log2", "log10", "acosh")
# With the gradient of each.
ACTIVATIONS: dict[str, Function] = {
    "softplus": lambda grad, x: aten.softplus_backward(grad, x, 1, 20),
    "elu": lambda grad, x: aten.elu_backward(grad, 1, 1, 1, False, x),
    "relu6": lambda grad, x: aten.hardtanh_backward(grad, x, 0, 6),
    **{x: getattr(aten, f"{x}_backward") for x in ("hardswish", "hardsigmoid", "mish")},
}
OF_INTEGERS = {
    "floor_div": "floor_divide",
    "shift_left": "bitwise_left_shift",
    "shift_right": "bitwise_right_shift",
    **{mode: mode for mode in ("remainder", "bitwise_and", "bitwise_xor")},
}


def _elemwise(mode: str, inputs: list[Any], pytorch: Function) -> Case:
    return Case(tenon.elemwise, inputs, {"mode": mode}, pytorch)


def _binary(mode: str, a: Any, b: Any) -> Case:
    return _elemwise(mode, [a, b], BINARY[mode][0]).also_numpy(BINARY[mode][1])


def _partner(d: Draw, x: Any) -> Any:
    """A second operand: of the same shape in either order, or broadcast along some axes."""
    kind = d.one_of("alike", "alike", "row-major", "bias", "column")
    if kind == "alike":
        return d.like(x)
    shape = list(x.shape)
    if kind == "bias":
        shape = [shape[1], 1, 1] if x.dim() == 4 else shape[-1:]
    if kind == "column":
        shape = [*shape[:2], 1, 1] if x.dim() == 4 else [*shape[:-1], 1]
    return d.normal(tuple(shape), x.dtype)


def _arithmetic(d: Draw) -> Case:
    mode = d.one_of("add", "add", "mul", "mul", "sub", "div", "max", "less")
    if d.chance(0.1):  # All pairs of two sets of points.
        width, dtype = d.narrow(), d.float_dtype()
        points = d.normal((2, int((d.size / width) ** 0.5), width), dtype)
        return _binary(mode, points[0, :, None], points[1, None])
    x = d.activation()
    other = _partner(d, x)
    return _binary(mode, x, other.abs_().add_(1) if mode == "div" else other)


def _function(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of(*UNARY, *OF_POSITIVES, "gelu", "relu", "silu")
    if mode in OF_POSITIVES:
        return _elemwise(mode, [x.abs_().add_(0.1)], getattr(torch, mode))
    return _elemwise(mode, [x], UNARY[mode])


def _gradient(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of(*GRADIENTS)
    return _elemwise(mode, [d.like(x), x], GRADIENTS[mode])


def _with_constants(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of("mul", "add", "div", "pow", "pow", "clamp", "leaky_relu")
    if mode == "pow":
        return _elemwise(mode, [x.abs_().add_(0.1), d.one_of(2, 2, 3, 0.5, -0.5, 2.2)], torch.pow)
    if mode == "clamp":
        return _elemwise(mode, [x, 0, 6], torch.clamp)
    if mode == "leaky_relu":
        return _elemwise(mode, [x, 0.2], functional.leaky_relu)
    return _binary(mode, x, 0.3)


def _compound(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of("where", "fma", "swiglu")
    if mode == "where":
        mask = d.mask(_partner(d, x).shape, 0.5)
        return _elemwise(mode, [mask, x, d.like(x) if d.chance(0.5) else 0.0], torch.where)
    if mode == "fma":
        return _elemwise(mode, [x, _partner(d, x), d.like(x)], lambda a, b, c: c.addcmul(a, b))
    case = _elemwise(mode, [x, d.like(x)], lambda a, b: functional.silu(a).mul_(b))
    case.is_fused = True
    return case


def _integers(d: Draw) -> Case:
    dtype = d.one_of(torch.bool, torch.uint8, torch.int32, torch.int64)
    shape = d.one_of(d.matrix, d.image)()
    a, b = d.integers(2 if dtype == torch.bool else 100, (2, *shape), dtype)
    if dtype == torch.bool:
        return _binary(d.one_of("logical_and", "logical_or"), a, b)
    return _binary(d.one_of("add", "mul", "max", "less", "equal"), a, b)


def _with_numpy(case: Case, name: str) -> Case:
    """NumPy has PyTorch's names for these, but lacks the error functions."""
    function = getattr(np, name, None)
    return case.also_numpy(function) if function else case


def _rarer_function(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of(*OF_ANY, *OF_UNIT, *OF_LARGE)
    if mode in OF_UNIT:
        x.tanh_().mul_(0.99)
    if mode in OF_LARGE:
        x.abs_().add_(1)
    return _with_numpy(_elemwise(mode, [x], getattr(torch, mode)), mode)


def _rarer_activation(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of(*ACTIVATIONS)
    if d.chance(0.5):
        return _elemwise(mode, [x], getattr(functional, mode))
    return _elemwise(f"{mode}_backward", [d.like(x), x], ACTIVATIONS[mode])


def _rarer_pair(d: Draw) -> Case:
    x, mode = d.activation(), d.one_of("copysign", "atan2", "logaddexp", "fmod", "lerp", "geglu")
    if mode == "lerp":
        return _elemwise(mode, [x, d.like(x), 0.1], torch.lerp)
    if mode == "geglu":
        case = _elemwise(mode, [x, d.like(x)], lambda a, b: functional.gelu(a).mul_(b))
        case.is_fused = True
        return case
    return _with_numpy(_elemwise(mode, [x, _partner(d, x)], getattr(torch, mode)), mode)


def _whole_numbers(d: Draw) -> Case:
    mode, dtype = d.one_of(*OF_INTEGERS), d.one_of(torch.uint8, torch.int32, torch.int64)
    shape, name = d.matrix(), OF_INTEGERS[mode]
    other = d.integers(6, shape, dtype).add_(1) if d.chance(0.5) else 5
    case = _elemwise(mode, [d.integers(256, shape, dtype), other], getattr(torch, name))
    return _with_numpy(case, name)


@spec("Elemwise", weight=16)
def elemwise(d: Draw) -> Case:
    kinds = [_arithmetic] * 4 + [_function] * 3 + [_gradient, _with_constants, _compound, _integers]
    rarer = [_rarer_function, _rarer_activation, _rarer_pair, _whole_numbers]
    return d.one_of(*kinds, *rarer)(d)


def _to_rearrange(d: Draw, dtype: Any) -> Any:
    kind = d.one_of("view", "view", "image", "image", "shuffle", "windows")
    if kind == "view":
        return d.view(dtype)
    batch, channels, height, width = d.image()
    if kind == "image":
        order = d.one_of((0, 2, 3, 1), (0, 3, 1, 2))
        given = (channels, height, width) if order[1] == 2 else (height, width, channels)
        return d.normal((batch, *given), dtype).permute(order)
    if kind == "shuffle":  # The channels become blocks of 2 x 2 pixels.
        blocks = d.normal((batch, max(channels // 4, 1), 2, 2, height, width), dtype)
        return blocks.permute(0, 1, 4, 2, 5, 3)
    side = max(height // 4, 1)
    return d.normal((batch, side, 4, side, 4, channels), dtype).transpose(2, 3)


@spec("Relayout", weight=4)
def relayout(d: Draw) -> Case:
    kind = d.one_of("rearrange", "rearrange", "cast", "pixels")
    dtype = target = d.float_dtype()
    if kind == "rearrange":
        x = _to_rearrange(d, dtype)
    elif kind == "cast":
        x = d.activation(dtype)
        target = (
            d.one_of(torch.bfloat16, torch.float16) if dtype == torch.float32 else torch.float32
        )
    else:
        side = min(d.one_of(32, 64, 224, 512), int((d.size / 3) ** 0.5))
        x = d.integers(256, d.with_batch(side, side, 3), torch.uint8).permute(0, 3, 1, 2)
    order = torch.preserve_format if kind == "cast" else torch.contiguous_format
    options = {"dtype": str(target).removeprefix("torch."), "row_major": kind != "cast"}
    return Case(
        tenon.relayout, [x], options, lambda v: v.to(target, memory_format=order, copy=True)
    )


@spec("Concat", weight=2)
def concat(d: Draw) -> Case:
    count, dtype = min(d.one_of(2, 2, 3, 4, 8, 64, 2000), d.size // 256), d.float_dtype()
    d.size //= count
    if d.size > 4000 and d.chance(0.4):
        first, axis = d.images(dtype), 1
    else:
        first, axis = d.normal(d.matrix(), dtype), d.one_of(0, 1)
    parts = [d.like(first) for _ in range(count)]
    case = Case(tenon.concat, [parts], {"axis": axis}, lambda xs: torch.cat(xs, axis))
    return case.also_numpy(lambda xs: np.concatenate(xs, axis))


@spec("Fill")
def fill(d: Draw) -> Case:
    shape, dtype = d.matrix(), d.one_of("float32", "float32", "int64", "uint8")
    options = {"shape": shape, "value": 1, "dtype": dtype}
    case = Case(tenon.fill, [], options, partial(torch.ones, shape, dtype=getattr(torch, dtype)))
    return case.also_numpy(partial(np.ones, shape, dtype))


@spec("Arange")
def arange(d: Draw) -> Case:
    size, dtype = d.at_most(4_000_000).size, d.one_of("int64", "int64", "float32")
    pytorch = partial(torch.arange, dtype=getattr(torch, dtype))
    case = Case(tenon.arange, [size], {"dtype": dtype}, pytorch)
    return case.also_numpy(partial(np.arange, dtype=dtype))


@spec("Dropout", "DropoutBackward")
def dropout(d: Draw) -> Case:
    x, options = d.activation(), {"probability": 0.1, "seed": 1}
    if not d.is_backward:
        return Case(tenon.dropout, [x], options, partial(functional.dropout, p=0.1), is_random=True)
    kept = functional.dropout(torch.ones_like(x), 0.1)  # PyTorch saves this in the forward pass.
    return Case(tenon.dropout_backward, [x], options, lambda v: v * kept, is_random=True)
