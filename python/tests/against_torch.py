"""Compares Tenon with PyTorch, which works in float64 on the same, already rounded, inputs."""

import ml_dtypes
import numpy as np
import pytest
from nesting import map_arrays

torch = pytest.importorskip("torch")

TOLERANCES = {"float32": 1e-5, "bfloat16": 2**-7}
each_dtype = pytest.mark.parametrize("dtype", list(TOLERANCES))
each_layout = pytest.mark.parametrize("layout", ["NCHW", "channels-last"])


class Draw:
    """Seeded arrays of one dtype, and if they have three axes or more, of one layout."""

    def __init__(self, dtype, layout="NCHW"):
        self.dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else np.dtype(dtype)
        self.layout, self.rng = layout, np.random.default_rng(0)

    def __call__(self, *shape, positive=False):
        values = self.rng.standard_normal(shape)
        array = np.asarray(abs(values) + 0.25 if positive else values).astype(self.dtype)
        if self.layout == "NCHW" or len(shape) < 3:
            return array
        return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def exact(nested):
    """Arrays as tensors, with floats in float64 and followed by autograd."""

    def convert(array):
        if "float" in array.dtype.name:
            return torch.tensor(array.astype(np.float64), requires_grad=True)
        return torch.tensor(array)

    return map_arrays(convert, nested, np.ndarray)


def gradients(result, inputs, grad):
    return torch.autograd.grad(result, inputs, exact(grad))


def check(actual, expected, dtype, from_rounded=False):
    """Each array is near its tensor, relative to each element and to their root mean square.

    A gradient made `from_rounded` results of the forward call is allowed more.
    """
    if isinstance(expected, torch.Tensor):
        actual, expected = [actual], [expected]
    for array, tensor in zip(actual, expected, strict=True):
        wanted = tensor.detach().numpy()
        if not tensor.is_floating_point():
            np.testing.assert_array_equal(array, wanted, strict=True)
            continue
        assert array.shape == wanted.shape
        rtol = TOLERANCES[dtype] * (4 if from_rounded else 1)
        atol = rtol * np.linalg.norm(wanted.ravel()) / max(wanted.size, 1) ** 0.5
        np.testing.assert_allclose(array.astype(np.float64), wanted, rtol=rtol, atol=atol)
