"""Reduce and Pooling against PyTorch and its autograd."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon

F = torch.nn.functional
SHAPE = (2, 5, 3, 19)


def product(x, axes, keepdim):
    result = x
    for axis in axes:
        result = result.prod(axis, keepdim=True)
    return result if keepdim else result.squeeze(axes)


REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "product": product,
    "max": torch.amax,
    "min": torch.amin,
    "sum_of_squares": lambda x, axes, keepdim: x.square().sum(axes, keepdim),
    "log_sum_exp": torch.logsumexp,
}
each_axes = pytest.mark.parametrize(
    ("axes", "keepdims"), [((-1,), False), ((0, 2), True), ((1, 2, 3), False)], ids=str
)


@each_layout
@each_dtype
@each_axes
@pytest.mark.parametrize("mode", list(REDUCTIONS))
def test_reduce_and_its_gradient(call, mode, axes, keepdims, dtype, layout):
    draw, options = Draw(dtype, layout), {"mode": mode, "axes": axes, "keepdims": keepdims}
    x = draw(*SHAPE)
    if mode == "product":
        x[...] = 1 + x.astype(np.float32) / 8
        x[0, 0, 0, :2] = x[1, 1, 1, 1] = 0
    x[1, :, :, 3] = x[1, :, :, 4]  # Ties.
    leaf = exact(x)
    expected = REDUCTIONS[mode](leaf, axes, keepdims)
    check(call(tenon.reduce, x, **options), expected, dtype)
    grad = draw(*expected.shape)
    check([call(tenon.reduce_backward, grad, x, **options)], gradients(expected, leaf, grad), dtype)


@each_axes
@pytest.mark.parametrize(("mode", "threshold"), [("any", 2), ("all", -2)])
def test_any_and_all(call, mode, threshold, axes, keepdims):
    x = Draw("float32")(*SHAPE) > threshold
    actual = call(tenon.reduce, x, mode=mode, axes=axes, keepdims=keepdims)
    check(actual, getattr(torch, mode)(exact(x), axes, keepdims), "float32")


def pool_by_torch(x, mode, window=None, output_size=1, count_padding=True, **options):
    name = f"{'max' if mode == 'max' else 'avg'}_pool{x.ndim - 2}d"
    if mode == "max":
        options["return_indices"] = True
    if window is None:
        result = getattr(F, f"adaptive_{name}")(x, output_size, **options)
    elif mode == "max":
        result = getattr(F, name)(x, window, **options)
    else:
        result = getattr(F, name)(x, window, **options, count_include_pad=count_padding)
    return result if mode == "max" else (result,)


IMAGE = (2, 19, 9, 12)
WINDOWS = [
    (IMAGE, {"window": 2}),
    (IMAGE, {"window": 3, "stride": 2, "padding": 1}),
    (IMAGE, {"window": (2, 3), "stride": (2, 2), "padding": (1, 1), "ceil_mode": True}),
    (IMAGE, {"output_size": (4, 5)}),
    (IMAGE, {}),
    ((2, 3, 37), {"window": 4, "stride": 3, "padding": 2, "count_padding": False}),
    ((1, 3, 5, 6, 7), {"window": 3, "stride": (1, 2, 3), "padding": 1, "ceil_mode": True}),
]
POOLINGS = [(mode, *window) for mode in ("max", "average") for window in WINDOWS]
POOLINGS.append(("max", IMAGE, {"window": 3, "stride": 1, "dilation": (2, 3)}))


@each_layout
@each_dtype
@pytest.mark.parametrize(("mode", "shape", "options"), POOLINGS, ids=str)
def test_pooling_and_its_gradient(call, mode, shape, options, dtype, layout):
    draw, options = Draw(dtype, layout), {"mode": mode, **options}
    x = draw(*shape)
    leaf = exact(x)
    expected = pool_by_torch(leaf, **options)
    check(call(tenon.pooling, x, **options), expected[0], dtype)
    index = None
    if mode == "max":
        y, index = call(tenon.pooling, x, **options, return_index=True)
        check([y, index], expected, dtype)
    grad = draw(*expected[0].shape)
    actual = call(tenon.pooling_backward, grad, index, shape=shape, **options)
    check([actual], gradients(expected[0], leaf, grad), dtype)
