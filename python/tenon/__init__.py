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
    csr_nnz,
    gather_nd,
    indexing_one_hot,
    indexing_set_one_hot,
    nonzero,
)

# IndexError is left out, so that `from tenon import *` does not hide Python's own.
__all__ = [
    "DeviceError",
    "Error",
    "Handle",
    "LayoutError",
    "NonZeroResult",
    "UnsupportedError",
    "__version__",
    "count_nonzero",
    "csr_nnz",
    "gather_nd",
    "indexing_one_hot",
    "indexing_set_one_hot",
    "nonzero",
    "sync",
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
