"""Random shapes, layouts and dtypes, of the kinds that models have."""

import math
import random
from functools import cache
from typing import Any, TypeVar

import torch

Shape = tuple[int, ...]
T = TypeVar("T")

FEWEST, MOST = 4_000, 25_000_000  # Elements in the main tensor of a call.

_WIDTHS = (32, 48, 64, 80, 96, 100, 128, 192, 256, 300, 384, 512, 640, 768, 1000, 1024, 1280, 2048)
_WIDTHS_OF_LARGE_MODELS = (3072, 4096, 5120, 11008)
_NARROW = (2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 10, 12, 16, 16, 21)
_CHANNELS = (3, 8, 16, 24, 32, 40, 64, 64, 96, 128, 128, 160, 256, 320, 512, 960, 2048)
_SIDES = (4, 7, 7, 8, 10, 13, 14, 14, 16, 19, 28, 28, 32, 38, 56, 64, 75, 112, 128, 224)


@cache
def _normals() -> Any:
    """Tensors are filled from these, since drawing millions of values for each would be slow."""
    return torch.randn(3_000_017, generator=torch.Generator().manual_seed(0))


class Draw:
    """The source of all choices for one call. `size` is about how many elements it should have."""

    def __init__(self, operator: str, seed: str, most: int = MOST) -> None:
        self.operator = operator
        self.is_backward = "Backward" in operator
        self._random = random.Random(f"{seed} {operator}")
        self._generator = torch.Generator().manual_seed(self._random.getrandbits(32))
        self.size = self.between(FEWEST, most)

    def one_of(self, *choices: T) -> T:
        return self._random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def between(self, lowest: int, highest: int) -> int:
        """Each order of magnitude is as likely as any other."""
        return round(lowest * math.pow(max(highest, lowest) / lowest, self._random.random()))

    def at_most(self, size: int) -> "Draw":
        """Draws the size again if it is more than an operator is ever given."""
        if self.size > size:
            self.size = self.between(FEWEST, size)
        return self

    def float_dtype(self) -> Any:
        dtypes = torch.float32, torch.bfloat16, torch.float16, torch.float64
        return self._random.choices(dtypes, (68, 18, 4, 10))[0]

    # Shapes, each of about `size` elements.

    def with_batch(self, *inner: int) -> Shape:
        return max(self.size // math.prod(inner), 1), *inner

    def width(self) -> int:
        return self.one_of(*(n for n in _WIDTHS + _WIDTHS_OF_LARGE_MODELS if n <= self.size))

    def narrow(self) -> int:
        """The extent of an axis of coordinates, colours, gates or a few classes."""
        return self.one_of(*_NARROW)

    def matrix(self) -> Shape:
        return self.with_batch(self.narrow() if self.chance(0.3) else self.width())

    def tokens(self) -> Shape:
        rows, width = self.with_batch(self.width())
        length = self.one_of(49, 77, 128, 197, 512)
        return (rows // length, length, width) if rows >= length else (rows, width)

    def image(self) -> Shape:
        """[N, C, H, W]. Networks have many channels only where their images are small."""
        while True:
            channels, side = self.one_of(*_CHANNELS), self.one_of(*_SIDES)
            sample = channels * side * side
            if channels * side <= 16384 and sample <= self.size <= 1024 * sample:
                return self.with_batch(channels, side, side)

    # Tensors.

    def normal(self, shape: Shape, dtype: Any = torch.float32) -> Any:
        flat = torch.empty(math.prod(shape), dtype=dtype)
        for piece in flat.split(2_000_000):
            first = self._random.randrange(1_000_000)
            piece.copy_(_normals()[first : first + len(piece)])
        return flat.view(shape)

    def like(self, tensor: Any) -> Any:
        """Other values, dense, with the axes in the same order."""
        model = torch.empty_like(tensor, device="meta")
        return self.normal(tensor.shape, tensor.dtype).as_strided(model.shape, model.stride())

    def integers(self, limit: int, shape: Shape, dtype: Any = torch.int64) -> Any:
        return torch.randint(limit, shape, dtype=dtype, generator=self._generator)

    def index(self, limit: int, count: int) -> Any:
        """Positions that are uniform, skewed as words are, or sorted as a graph's edges are."""
        kind = self.one_of("uniform", "uniform", "skewed", "sorted")
        if kind == "skewed":
            shares = torch.rand(count, generator=self._generator, dtype=torch.float64)
            return (limit**shares).long() * 7919 % limit
        index = self.integers(limit, (count,))
        return index.sort().values if kind == "sorted" else index

    def distinct(self, limit: int, count: int) -> Any:
        return torch.randperm(limit, generator=self._generator)[:count]

    def mask(self, shape: Shape, density: float) -> Any:
        return torch.rand(shape, generator=self._generator) < density

    def images(self, dtype: Any, shape: Shape | None = None) -> Any:
        """Row-major or channels-last."""
        batch, channels, *sides = shape or self.image()
        if self.chance(0.5):
            return self.normal((batch, channels, *sides), dtype)
        return self.normal((batch, *sides, channels), dtype).movedim(-1, 1)

    def view(self, dtype: Any) -> Any:
        """A tensor that is part of another, or has its axes in an unusual order."""
        kind = self.one_of("chunk", "step", "crop", "transpose", "heads")
        rows, width = self.matrix()
        if kind == "chunk":
            return self.normal((rows, self.one_of(2, 3) * width), dtype)[:, -width:]
        if kind == "step":
            return self.normal((rows, 2 * width), dtype)[:, ::2]
        if kind == "crop":
            return self.images(dtype)[..., 1:-1, 1:-1]
        if kind == "transpose":
            return self.normal((width, rows), dtype).T
        heads = self.with_batch(
            self.one_of(16, 49, 128), self.one_of(4, 8, 12), self.one_of(32, 64)
        )
        return self.normal(heads, dtype).transpose(1, 2)

    def activation(self, dtype: Any = None) -> Any:
        """Any tensor that passes between the layers of a model."""
        dtype = dtype or self.float_dtype()
        kind = self.one_of("tokens", "tokens", "matrix", "image", "image", "view")
        if kind in ("tokens", "matrix"):
            return self.normal(self.tokens() if kind == "tokens" else self.matrix(), dtype)
        return self.images(dtype) if kind == "image" else self.view(dtype)

    def with_axis(self, dtype: Any = None) -> tuple[Any, int]:
        """A tensor and an axis to work along: mostly the last, else the channels or the first."""
        dtype = dtype or self.float_dtype()
        kind = self.one_of("rows", "rows", "rows", "long rows", "channels", "columns")
        if kind == "channels":
            return self.images(dtype), 1
        if kind == "long rows":
            length = min(self.one_of(8192, 32000, 50257, 128256), self.size)
            return self.normal(self.with_batch(length), dtype), -1
        return self.normal(self.matrix(), dtype), -1 if kind == "rows" else 0
