"""Checked DNN primitives on NumPy, PyTorch and CuPy arrays.

Each operator is a function: inputs by position or name, and parameters by keyword. Arrays are not
copied, and results come back in the library, on the device and on the stream of the inputs.
Every function also takes:

handle
    The backend. By default, the best one for the inputs.
out
    An array to write the result into, or for several results a tuple, with None for any that
    should be allocated.
"""

import atexit
import os
import sys

from tenon import _core
from tenon._core import Handle, __version__, sync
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
from tenon._sparse import BoundedCsr, Csr, csr_mat_mul, csr_nnz, csr_to_dense, dense_to_csr

# IndexError is left out, so that `from tenon import *` does not hide Python's own.
__all__ = [
    "BoundedCsr",
    "BoundedUniqueResult",
    "BoundedValues",
    "BoundedValuesAndIndex",
    "Csr",
    "DeviceError",
    "Error",
    "Handle",
    "LayoutError",
    "NonZeroResult",
    "UniqueResult",
    "UnsupportedError",
    "ValuesAndIndex",
    "__version__",
    "argmax",
    "argmin",
    "bincount",
    "cond_take",
    "count_nonzero",
    "csr_mat_mul",
    "csr_nnz",
    "csr_to_dense",
    "cumsum",
    "dense_to_csr",
    "gather",
    "gather_elements",
    "gather_nd",
    "indexing_one_hot",
    "indexing_set_one_hot",
    "nonzero",
    "scatter",
    "scatter_elements",
    "scatter_nd",
    "sort",
    "sync",
    "top_k",
    "unique",
]


@atexit.register
def _report_last_errors() -> None:
    """A bad index in the program's last CUDA calls would otherwise go unseen."""
    while True:
        try:
            return sync()
        except IndexError as error:
            print(f"tenon.IndexError, pending at exit: {error}", file=sys.stderr)


os.register_at_fork(after_in_child=_core.forget_gpus)
