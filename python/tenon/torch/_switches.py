"""PyTorch's global switches for a GPU, read as its own kernel for an operator would read them."""

from typing import Any, NamedTuple

import torch

from tenon.torch._table import need


class GpuOptions(NamedTuple):
    """The keywords of `Handle.cuda` that the switches decide."""

    allow_tf32: bool
    allow_nondeterministic: bool


def gpu_options(name: str, dtype: Any) -> GpuOptions:
    """For the ATen operator of that name, whose first tensor has that dtype. Raises `Declined` if
    Tenon would use cuDNN where the user has turned it off.

    Only the `fp32_precision` switches are read. They reflect the older `allow_tf32` and
    `set_float32_matmul_precision`, whose own getters raise once a newer one has been set.
    """
    cudnn = torch.backends.cudnn
    repeatable = torch.are_deterministic_algorithms_enabled()
    if name.startswith("convolution"):
        need(cudnn.enabled)
        precision = cudnn.conv.fp32_precision
        repeatable = repeatable or cudnn.deterministic
    elif name.startswith("_scaled_dot_product"):
        need(dtype.itemsize != 2 or torch.backends.cuda.cudnn_sdp_enabled())
        precision = "ieee"  # No switch gives TF32 to PyTorch's fused attention.
    else:
        precision = torch.backends.cuda.matmul.fp32_precision
    return GpuOptions(allow_tf32=precision == "tf32", allow_nondeterministic=not repeatable)
