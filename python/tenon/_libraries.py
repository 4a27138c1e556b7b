"""What is particular to NumPy, PyTorch and CuPy: exporting, allocating, and streams."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tenon._typing import Array

Shape = tuple[int, ...]


class Export(NamedTuple):
    """A DLPack capsule, and what it fails to say."""

    capsule: object
    is_bfloat16: bool = False
    """Whether its uint16 elements are really bfloat16."""
    strides: Shape | None = None
    """In elements, to be used in place of its own."""


class Library(ABC):
    """An array library. For a call on a GPU, the extension uses `empty` and `stream`."""

    is_torch = False

    @abstractmethod
    def export(self, array: Array, written: bool) -> Export:
        """The array's own memory, with no copy and no wait. Raises if it cannot be used so."""

    @abstractmethod
    def from_host(self, values: Array, like: Array) -> Array:
        """A NumPy array as one of this library, on the device of `like`."""

    def empty(
        self, shape: Shape, strides: Shape, dtype: str, device: int, stream: Any
    ) -> tuple[Array, int]:
        """A new dense array on a GPU, and its address. Strides count elements."""
        raise NotImplementedError

    def stream(self, device: int, named: Any) -> tuple[Any, int]:
        """This library's object for the stream that a handle names, or else for its current one,
        and the stream's address."""
        raise NotImplementedError

    def working_on(self, like: Array, named: Any) -> AbstractContextManager[Any]:
        """Makes the stream that a handle names current, on the device of `like`."""
        return nullcontext()

    def is_on_gpu(self, array: Array) -> bool:
        return False

    def announce_write(self, array: Array) -> None:  # noqa: B027
        """The array is about to be written."""

    def is_tracked(self, array: Array) -> bool:
        """Whether a gradient is expected to flow through the array."""
        return False


def _stream_address(stream: Any) -> int:
    for attribute in ("cuda_stream", "ptr"):
        stream = getattr(stream, attribute, stream)
    if not isinstance(stream, int):
        raise TypeError(f"stream = {stream!r} must be a PyTorch or CuPy stream, or an address")
    return stream


class NumPy(Library):
    def export(self, array: Array, written: bool) -> Export:
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError("its mask would be ignored")
        if written and not array.flags.writeable:
            raise TypeError("it is read-only")
        is_bfloat16 = array.dtype.kind == "V" and array.dtype.name == "bfloat16"  # ml_dtypes's.
        if is_bfloat16:
            array = array.view(np.uint16)
        if not array.flags.writeable:
            array = np.asarray(_Unprotected(array))
        return Export(array.__dlpack__(), is_bfloat16)

    def from_host(self, values: Array, like: Array) -> Array:
        return values


class _Unprotected:
    """A read-only array's memory without that flag, which NumPy before 2.1 cannot export."""

    def __init__(self, array: Array) -> None:
        self.owner = array
        interface = array.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}


class PyTorch(Library):
    is_torch = True

    def __init__(self, torch: Any) -> None:
        self.torch = torch

    def export(self, array: Array, written: bool) -> Export:
        if array.numel() and not self._has_memory(array):
            raise TypeError("it has no memory behind its elements")
        # DLPack knows nothing of lazy negation or of autograd.
        if written:
            if array.is_neg():
                raise TypeError("it is a lazily negated view")
            if self.is_tracked(array):
                raise TypeError("it requires grad")
        elif array.is_neg():
            array = array.resolve_neg()
        return Export(self.torch.utils.dlpack.to_dlpack(array))

    def from_host(self, values: Array, like: Array) -> Array:
        return self.torch.tensor(values, device=like.device)

    def empty(
        self, shape: Shape, strides: Shape, dtype: str, device: int, stream: Any
    ) -> tuple[Array, int]:
        torch = self.torch
        options = {"dtype": getattr(torch, dtype), "device": torch.device("cuda", device)}
        with torch.cuda.stream(None if stream == torch.cuda.current_stream(device) else stream):
            tensor = torch.empty_strided(shape, strides, **options)
        return tensor, tensor.data_ptr()

    def stream(self, device: int, named: Any) -> tuple[Any, int]:
        cuda = self.torch.cuda
        if named is None:
            named = cuda.current_stream(device)
        elif not isinstance(named, cuda.Stream):
            address = _stream_address(named)
            named = cuda.ExternalStream(address, device) if address else cuda.default_stream(device)
        return named, named.cuda_stream

    def announce_write(self, array: Array) -> None:
        if not array.is_inference():
            self.torch.autograd.graph.increment_version(array)

    def working_on(self, like: Array, named: Any) -> AbstractContextManager[Any]:
        stream = self.stream(like.device.index, named)[0] if like.is_cuda else None
        context: AbstractContextManager[Any] = self.torch.cuda.stream(stream)
        return context

    def is_on_gpu(self, array: Array) -> bool:
        return bool(array.is_cuda)

    def _has_memory(self, array: Array) -> bool:
        """False for meta, fake and zero tensors, and for one whose storage has been shrunk."""
        storage = array.untyped_storage()
        reach = sum((n - 1) * step for n, step in zip(array.shape, array.stride(), strict=True))
        needed = (array.storage_offset() + reach + 1) * array.element_size()
        return bool(
            storage.device.type != "meta" and storage.data_ptr() and storage.nbytes() >= needed
        )

    def is_tracked(self, array: Array) -> bool:
        return bool(array.requires_grad and self.torch.is_grad_enabled())


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def export(self, array: Array, written: bool) -> Export:
        # CuPy 13.4 to 14.2 put negative strides into the capsule as huge positive ones.
        size = array.dtype.itemsize
        if any(n > 1 and step % size for n, step in zip(array.shape, array.strides, strict=True)):
            raise TypeError("its strides are not multiples of its element size")
        with array.device:
            capsule = array.__dlpack__(stream=-1)  # -1: the work stays on CuPy's stream.
        return Export(capsule, strides=tuple(step // size for step in array.strides))

    def from_host(self, values: Array, like: Array) -> Array:
        with like.device:
            return self.cupy.asarray(values)

    def empty(
        self, shape: Shape, strides: Shape, dtype: str, device: int, stream: Any
    ) -> tuple[Array, int]:
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        with self._using(device, stream):
            array = self.cupy.empty(tuple(shape[axis] for axis in order), dtype)
        return array.transpose([order.index(axis) for axis in range(len(shape))]), array.data.ptr

    def stream(self, device: int, named: Any) -> tuple[Any, int]:
        cuda = self.cupy.cuda
        if named is None:
            with cuda.Device(device):
                named = cuda.get_current_stream()
        elif not isinstance(named, cuda.Stream):
            address = _stream_address(named)
            if hasattr(cuda.Stream, "from_external"):
                foreign = SimpleNamespace(__cuda_stream__=lambda: (0, address), owner=named)
                named = cuda.Stream.from_external(foreign)
            else:
                named = cuda.ExternalStream(address, device)
        return named, named.ptr

    def working_on(self, like: Array, named: Any) -> AbstractContextManager[Any]:
        return self._using(like.device.id, self.stream(like.device.id, named)[0])

    def is_on_gpu(self, array: Array) -> bool:
        return True

    @contextmanager
    def _using(self, device: int, stream: Any) -> Iterator[None]:
        """Makes a device and a stream current. `with stream:` would not do: on leaving, it goes
        back to the stream of the enclosing `with`, and forgets one that was set by `use()`."""
        with self.cupy.cuda.Device(device):
            previous = self.cupy.cuda.get_current_stream()
            stream.use()
            try:
                yield
            finally:
                previous.use()


NUMPY = NumPy()


def library_of(value: object) -> Library | None:
    """The library of an array. It imports none: whoever has such an array has done so."""
    if isinstance(value, np.ndarray):
        return NUMPY
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return PyTorch(torch)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return CuPy(cupy)
    return None
