"""One call of the sweep, and the specs that draw such calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from peers.sweep.draw import Draw

aten = torch.ops.aten

_SHORT_NAMES = {
    "bfloat16": "bf16",
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "uint8": "u8",
    "int32": "i32",
    "int64": "i64",
}


def map_tensors(change: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, tuple | list):
        return [map_tensors(change, item) for item in nested]
    return change(nested) if isinstance(nested, torch.Tensor) else nested


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return f"{len(value)} like {_describe(value[len(value) // 2])}"
    if not isinstance(value, torch.Tensor):
        return str(value)
    dtype = str(value.dtype).removeprefix("torch.")
    strides = "" if value.is_contiguous() else f"/{list(value.stride())}"
    return f"{_SHORT_NAMES.get(dtype, dtype)}{list(value.shape)}{strides}".replace(" ", "")


@dataclass
class Peer:
    """Another library's way to a result: `function(*prepare(*inputs))`. Preparing is not timed."""

    library: str
    function: Callable[..., Any]
    prepare: Callable[..., Any] = lambda *inputs: inputs


@dataclass
class Case:
    """`function(*inputs, **options)` is Tenon's call, and `pytorch(*inputs)` is PyTorch's.

    Tenon's results are checked against what `pytorch` gives in f64. If it gives fewer results, only
    the first are compared.
    """

    function: Callable[..., Any]
    inputs: list[Any]
    options: dict[str, Any]
    pytorch: Callable[..., Any] | Peer
    others: list[Peer] = field(default_factory=list)
    note: str = ""  # What the inputs and the options do not say.
    is_fused: bool = False  # Eager PyTorch takes several passes, so torch.compile is a peer too.
    is_random: bool = False  # Only the mean and the spread of the results can be compared.

    @property
    def peers(self) -> list[Peer]:
        first = self.pytorch if isinstance(self.pytorch, Peer) else Peer("PyTorch", self.pytorch)
        return [first, *self.others]

    def also(self, *spellings: Callable[..., Any]) -> "Case":
        """Adds other ways to spell the call in PyTorch."""
        self.others += [Peer("PyTorch", spelling) for spelling in spellings]
        return self

    def also_numpy(self, function: Callable[..., Any], library: str = "NumPy") -> "Case":
        """Adds a peer that takes the inputs as NumPy arrays, unless NumPy lacks their dtype."""
        dtypes: list[Any] = []
        map_tensors(lambda x: dtypes.append(x.dtype), self.inputs)
        if torch.bfloat16 not in dtypes:
            self.others.append(
                Peer(library, function, lambda *inputs: map_tensors(torch.Tensor.numpy, inputs))
            )
        return self

    def describe(self) -> str:
        inputs = [_describe(x) for x in self.inputs if x is not None]
        options = [
            name if value is True else f"{name}={_describe(value)}".replace(" ", "")
            for name, value in self.options.items()
            if value is not False and value is not None
        ]
        return " ".join(filter(None, [*inputs, *options, self.note]))


@dataclass(frozen=True)
class Spec:
    """How to draw calls of one operator. `weight` is its share of the rows beside the others'."""

    draw: Callable[[Draw], Case]
    weight: int
    is_dense: bool


SPECS: dict[str, Spec] = {}


def spec(
    *operators: str, weight: int = 1, is_dense: bool = False
) -> Callable[[Callable[[Draw], Case]], Callable[[Draw], Case]]:
    """Makes a function the spec of some operators. `Draw.operator` tells it which is wanted."""

    def register(draw: Callable[[Draw], Case]) -> Callable[[Draw], Case]:
        SPECS.update(dict.fromkeys(operators, Spec(draw, weight, is_dense)))
        return draw

    return register
