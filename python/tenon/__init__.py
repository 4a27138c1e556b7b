"""Checked DNN primitives on NumPy, PyTorch and CuPy arrays.

Each operator is a function: inputs by position or name, and parameters by keyword. Arrays are not
copied, and results come back in the library, on the device and on the stream of the inputs.
Every function also takes:

handle
    The backend. By default, the best one for the inputs.
out
    An array to write the result into, or for several results a tuple, with None for any that
    should be allocated. A result that is a list takes a list.
"""

import atexit
import importlib
import os
import sys
from types import ModuleType

from tenon import _core
from tenon._batch_norm import (
    NormGradientsAndResidual,
    NormResultAndRunning,
    batch_norm,
    batch_norm_backward,
    group_norm,
    group_norm_backward,
)
from tenon._core import Handle, __version__, sync
from tenon._creation import arange, concat, fill, relayout
from tenon._dense import (
    AttentionGradients,
    AttentionResult,
    FilterGradients,
    attention,
    attention_backward,
    convolution,
    convolution_backward_data,
    convolution_backward_filter,
    matrix_mul,
)
from tenon._elemwise import elemwise
from tenon._errors import DeviceError, Error, LayoutError, UnsupportedError
from tenon._errors import IndexError as IndexError
from tenon._indexing import (
    NonZeroResult,
    count_nonzero,
    gather_nd,
    indexing_one_hot,
    indexing_set_one_hot,
    nonzero,
)
from tenon._layer_norm import (
    NormGradients,
    NormResult,
    NormResultAndSum,
    RmsNormResult,
    RmsNormResultAndSum,
    layer_norm,
    layer_norm_backward,
    rms_norm,
    rms_norm_backward,
)
from tenon._optimizers import (
    AdamWResult,
    AdamWResultAndCopies,
    GradNormResult,
    SgdResult,
    SgdResultAndCopies,
    adamw,
    grad_norm,
    sgd,
)
from tenon._random import dropout, dropout_backward, random
from tenon._reductions import PoolingResult, pooling, pooling_backward, reduce, reduce_backward
from tenon._scatter import bincount, gather, gather_elements, scatter, scatter_elements, scatter_nd
from tenon._selection import (
    BoundedUniqueResult,
    BoundedValues,
    BoundedValuesAndIndex,
    UniqueResult,
    ValuesAndIndex,
    argmax,
    argmin,
    cond_take,
    cumsum,
    sort,
    top_k,
    unique,
)
from tenon._softmax import (
    LossAndGradient,
    cross_entropy,
    cross_entropy_backward,
    softmax,
    softmax_backward,
)
from tenon._sparse import BoundedCsr, Csr, csr_mat_mul, csr_nnz, csr_to_dense, dense_to_csr

# IndexError is left out, so that `from tenon import *` does not hide Python's own.


__all__ = [
    "AdamWResult",
    "AdamWResultAndCopies",
    "AttentionGradients",
    "AttentionResult",
    "BoundedCsr",
    "BoundedUniqueResult",
    "BoundedValues",
    "BoundedValuesAndIndex",
    "Csr",
    "DeviceError",
    "Error",
    "FilterGradients",
    "GradNormResult",
    "Handle",
    "LayoutError",
    "LossAndGradient",
    "NonZeroResult",
    "NormGradients",
    "NormGradientsAndResidual",
    "NormResult",
    "NormResultAndRunning",
    "NormResultAndSum",
    "PoolingResult",
    "RmsNormResult",
    "RmsNormResultAndSum",
    "SgdResult",
    "SgdResultAndCopies",
    "UniqueResult",
    "UnsupportedError",
    "ValuesAndIndex",
    "__version__",
    "adamw",
    "arange",
    "argmax",
    "argmin",
    "attention",
    "attention_backward",
    "batch_norm",
    "batch_norm_backward",
    "bincount",
    "concat",
    "cond_take",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_filter",
    "count_nonzero",
    "cross_entropy",
    "cross_entropy_backward",
    "csr_mat_mul",
    "csr_nnz",
    "csr_to_dense",
    "cumsum",
    "dense_to_csr",
    "dropout",
    "dropout_backward",
    "elemwise",
    "fill",
    "gather",
    "gather_elements",
    "gather_nd",
    "grad_norm",
    "group_norm",
    "group_norm_backward",
    "indexing_one_hot",
    "indexing_set_one_hot",
    "layer_norm",
    "layer_norm_backward",
    "matrix_mul",
    "nonzero",
    "pooling",
    "pooling_backward",
    "random",
    "reduce",
    "reduce_backward",
    "relayout",
    "rms_norm",
    "rms_norm_backward",
    "scatter",
    "scatter_elements",
    "scatter_nd",
    "sgd",
    "softmax",
    "softmax_backward",
    "sort",
    "sync",
    "top_k",
    "unique",
]


def __getattr__(name: str) -> ModuleType:
    if name == "torch":  # It imports PyTorch, so only on request.
        return importlib.import_module("tenon.torch")
    raise AttributeError(f"module 'tenon' has no attribute {name!r}")


@atexit.register
def _report_last_errors() -> None:
    """A bad index in the program's last CUDA calls would otherwise go unseen."""
    while True:
        try:
            return sync()
        except IndexError as error:
            print(f"tenon.IndexError, pending at exit: {error}", file=sys.stderr)


os.register_at_fork(after_in_child=_core.forget_gpus)
