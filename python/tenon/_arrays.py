"""Turns the arguments of a call into DLPack capsules, for the extension."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from tenon._errors import LayoutError
from tenon._libraries import NUMPY, Export, Library, library_of
from tenon._typing import Array, ArrayLike

_DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905

# A list has no dtype of its own, so these inputs take the one that they need.
_INDEX_INPUTS = {"index", "indices", "indptr", "labels"}
_SAME_DTYPE_AS = {"sub": "data", "updates": "data", "values": "dense"} | dict.fromkeys(
    ("addend", "weight", "bias", "residual", "running_mean", "running_var"), "src"
)
_OPERANDS = ("a", "b", "c")  # Those of Elemwise have one dtype, a mask aside.


def _dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def unsupported_dtype(name: str, array: ArrayLike) -> str:
    dtype = _dtype_name(array if hasattr(array, "dtype") else np.asarray(array))
    return f"{name} has dtype {dtype}, which is not one of {', '.join(_DTYPES)}"


def _on_host(name: str, value: ArrayLike) -> Array:
    """A number, a list, or the array of some other library, as a NumPy array."""
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != 1:
        raise TypeError("on a GPU, only PyTorch and CuPy arrays are supported")
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    array = np.asarray(value)
    return array.astype(np.int64) if name in _INDEX_INPUTS and array.size == 0 else array


def _cast_like(values: Array, like: Array, library: Library) -> Array:
    """Python numbers in the dtype of `like`. Floats round; integers must keep their value."""
    dtype = _dtype_name(like)
    if "float" not in dtype:
        rounded = values.dtype.kind == "f" and not (abs(values) < 2**53).all()
        if rounded or not np.array_equal(values.astype(dtype), values):
            raise ValueError(f"its values do not fit {dtype}")
        return library.from_host(values.astype(dtype), like)
    array = library.from_host(values, like)
    return array.astype(dtype) if hasattr(array, "astype") else array.to(like.dtype)


def adapt(
    op: str, inputs: dict[str, Any], outputs: dict[str, Any], stream: Any
) -> tuple[Library, str | None, list[Export]]:
    """Returns the library of the results, which is that of the first array; the name of an input
    that autograd follows, if any; and an export of each input and then each output."""
    arrays = [
        (x, library) for x in (*inputs.values(), *outputs.values()) if (library := library_of(x))
    ]
    like, lead = arrays[0] if arrays else (None, NUMPY)
    if len({type(library) for x, library in arrays if library.is_on_gpu(x)}) > 1:
        raise LayoutError(
            f"{op}: PyTorch and CuPy arrays on a GPU cannot mix: their streams differ"
        )
    read = ((name, x) for name, x in inputs.items() if name != "like")
    tracked = next((name for name, x in read if (library_of(x) or NUMPY).is_tracked(x)), None)

    exports = []
    # What is converted on the way must be made, and freed, on the stream that will read it.
    with nullcontext() if stream is None else lead.working_on(like, stream):
        for written, arguments in ((False, inputs), (True, outputs)):
            for name, value in arguments.items():
                try:
                    library = library_of(value)
                    if library is None:
                        if written:
                            raise TypeError("it must be a NumPy, PyTorch or CuPy array")
                        library, value = _convert(name, value, inputs, lead, like)
                        inputs[name] = value
                    exports.append(library.export(value, written))
                except (TypeError, ValueError, BufferError, RuntimeError) as error:
                    if hasattr(value, "dtype") and _dtype_name(value) not in _DTYPES:
                        raise LayoutError(f"{op}: {unsupported_dtype(name, value)}") from None
                    verb = "written" if written else "read"
                    raise LayoutError(f"{op}: {name} cannot be {verb}: {error}") from error
    return lead, tracked, exports


def announce_write(array: Array) -> None:
    (library_of(array) or NUMPY).announce_write(array)


def _partner_of(name: str, values: Array, inputs: dict[str, Any]) -> str:
    """The name of the input whose dtype a list takes, or an empty one."""
    if name not in _OPERANDS or values.dtype == bool:
        return _SAME_DTYPE_AS.get(name, "")
    arrays = (other for other in _OPERANDS if library_of(inputs.get(other)))
    return next((other for other in arrays if _dtype_name(inputs[other]) != "bool"), "")


def _refuse_result(result: tuple[Any, ...]) -> None:
    """NumPy would stack the arrays of a result such as that of `sort` into one."""
    if fields := getattr(result, "__match_args__", ()):
        raise TypeError(
            f"it is a {type(result).__name__} with several results; use one, such as .{fields[0]}"
        )


def _convert(
    name: str, value: ArrayLike, inputs: dict[str, Any], lead: Library, like: Array
) -> tuple[Library, Array]:
    """Numbers and lists go to the device of the call. Other libraries' arrays stay as they are."""
    if isinstance(value, tuple) and type(value).__module__.partition(".")[0] in ("tenon", "torch"):
        _refuse_result(value)
    values = _on_host(name, value)
    if values.dtype.kind not in "biuf" or not isinstance(
        value, list | tuple | range | int | float | np.generic
    ):
        return NUMPY, values
    partner_name = _partner_of(name, values, inputs)
    if partner_name in inputs and not hasattr(value, "dtype"):
        partner = inputs[partner_name]
        library = library_of(partner)
        if library is None:
            library, partner = _convert(partner_name, partner, inputs, lead, like)
        return library, _cast_like(values, partner, library)
    return lead, lead.from_host(values, like)
