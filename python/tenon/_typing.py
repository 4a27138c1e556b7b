"""Names for the annotations of the public functions."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

Array: TypeAlias = Any
"""A NumPy, PyTorch or CuPy array. None of their types can be named without requiring it."""

ArrayLike: TypeAlias = Any
"""An Array, a number, or nested lists of numbers."""

Arrays: TypeAlias = list[Any] | tuple[Any, ...]
"""A list or a tuple of ArrayLike."""

Bounds: TypeAlias = Literal["wrap", "strict", "skip"]
"""What an index into an axis of extent n may be: 0..n-1 ("strict"), also -n..-1 ("wrap"), or
anything, with all outside 0..n-1 read as zero and not written ("skip")."""

DType: TypeAlias = Any
"""A name such as "bfloat16" or "bf16", or a dtype of NumPy or PyTorch."""

Ints: TypeAlias = int | Sequence[int]
"""A sequence of integers. One integer stands for a list of one."""

Outputs: TypeAlias = Any
"""For `out=`: None, an Array for the first result, or a tuple with an Array or None for each."""

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
"""How a scatter folds an update into the data. With "none" it assigns, and the last one wins."""

ScalarLike: TypeAlias = Any
"""An Array of rank 0 on the device of the call, or a number, which is put there."""
