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
from typing import Any

from tenon import _core, _operator, _ops
from tenon._core import Handle as Handle
from tenon._core import __version__ as __version__
from tenon._core import sync as sync
from tenon._errors import DeviceError as DeviceError
from tenon._errors import Error as Error
from tenon._errors import IndexError as IndexError
from tenon._errors import LayoutError as LayoutError
from tenon._errors import UnsupportedError as UnsupportedError
from tenon._operator import *
from tenon._ops.attention import *
from tenon._ops.convolution import *
from tenon._ops.elementwise import *
from tenon._ops.image import *
from tenon._ops.indexing import *
from tenon._ops.loss import *
from tenon._ops.matmul import *
from tenon._ops.movement import *
from tenon._ops.normalization import *
from tenon._ops.optimizer import *
from tenon._ops.pooling import *
from tenon._ops.quantization import *
from tenon._ops.random import *
from tenon._ops.recurrent import *
from tenon._ops.reduction import *
from tenon._ops.selection import *
from tenon._ops.sparse import *

# IndexError is left out, so that `from tenon import *` does not hide Python's own.
_EXPORTED = [
    "DeviceError",
    "Error",
    "Handle",
    "LayoutError",
    "UnsupportedError",
    "__version__",
    "sync",
]


def __getattr__(name: str) -> Any:
    if name == "torch":  # It imports PyTorch, so only on request.
        return importlib.import_module("tenon.torch")
    if name == "__all__":  # Type checkers would take a computed list as empty, if they saw it.
        families = (x for x in vars(_ops).values() if isinstance(x, ModuleType))
        return sorted(_EXPORTED + [each for x in (_operator, *families) for each in x.__all__])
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
