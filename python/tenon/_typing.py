"""Names for the annotations of the public functions."""

from typing import Any, Literal, TypeAlias

Array: TypeAlias = Any
"""A NumPy, PyTorch or CuPy array. None of their types can be named without requiring it."""

ArrayLike: TypeAlias = Any
"""An Array, a number, or nested lists of numbers."""

Bounds: TypeAlias = Literal["wrap", "strict", "skip"]
"""What an index into an axis of extent n may be: 0..n-1 ("strict"), also -n..-1 ("wrap"), or
anything, with all outside 0..n-1 read as zero and not written ("skip")."""

Outputs: TypeAlias = Any
"""For `out=`: None, an Array for the first result, or a tuple with an Array or None for each."""

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]
"""How a scatter folds an update into the data. With "none" it assigns, and the last one wins."""
