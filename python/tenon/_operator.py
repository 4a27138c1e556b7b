"""Operators as values, for a framework that holds them in a graph and asks about them."""

import copy
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from math import prod
from operator import index
from typing import Any, Literal, cast

from tenon import _core
from tenon._core import Handle
from tenon._errors import LayoutError
from tenon._typing import Array, ArrayLike, DType, Outputs

__all__ = [
    "Candidate",
    "Explanation",
    "Layout",
    "Operator",
    "ParameterSchema",
    "Schema",
    "TensorSchema",
    "create_operator",
    "explain",
    "operators",
]


@dataclass(frozen=True)
class ParameterSchema:
    name: str
    type: Literal["boolean", "integer", "real", "scalar", "dims", "axes", "dtype", "enumeration"]
    is_optional: bool
    default: Any
    choices: tuple[str, ...]


@dataclass(frozen=True)
class TensorSchema:
    """`in_place` is the name of the input that an output may replace."""

    name: str
    kind: Literal["required", "optional", "list"]
    in_place: str | None


@dataclass(frozen=True)
class Schema:
    """An operator's interface. `backward` names the operators that compute its gradients."""

    name: str
    family: str
    parameters: tuple[ParameterSchema, ...]
    inputs: tuple[TensorSchema, ...]
    outputs: tuple[TensorSchema, ...]
    has_dynamic_outputs: bool
    backward: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """An array without its memory. Strides count elements, and None stands for row-major."""

    shape: tuple[int, ...]
    dtype: DType = "float32"
    strides: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        """Spells out the strides, so that a layout equals the one that is deduced for it."""
        shape = tuple(self.shape)
        row_major = (prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))
        strides = row_major if self.strides is None else self.strides
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "strides", tuple(strides))


@dataclass(frozen=True)
class Candidate:
    """One kernel's view of a call. `declined` says why it cannot run it, and is empty if it can."""

    name: str
    backend: Literal["naive", "x86", "cuda"]
    declined: str
    workspace_bytes: int
    repacked: tuple[str, ...]


@dataclass(frozen=True)
class Explanation:
    """The kernel that would run, if any, and all that were asked. It prints a line for each."""

    kernel: str | None
    candidates: tuple[Candidate, ...]
    text: str

    def __str__(self) -> str:
        return self.text


def operators() -> list[Schema]:
    """The schema of every operator, in the order of their names.

    >>> [tensor.name for tensor in operators()[0].inputs[:2]]
    ['weights', 'grads']
    """
    return [_schema_of(name) for name in _core.operator_names]


@cache
def _schema_of(name: str) -> Schema:
    family, parameters, inputs, outputs, is_dynamic, backward = _core.schema(name)
    return Schema(
        name,
        family,
        tuple(ParameterSchema(*each) for each in parameters),
        tuple(TensorSchema(*each) for each in inputs),
        tuple(TensorSchema(*each) for each in outputs),
        is_dynamic,
        backward,
    )


@cache
def _result_type(operator: str, fields: tuple[str, ...]) -> Any:
    """A named tuple that can be pickled, though no module has it under its name."""
    made = cast(Any, namedtuple)(f"{operator}Outputs", fields, module="tenon")
    made.__reduce__ = lambda self: (_result_of, (operator, self._asdict()))
    return made


def _result_of(operator: str, outputs: dict[str, Any]) -> Any:
    return _result_type(operator, tuple(outputs))(**outputs)


def _core_hint(hint: Any) -> Any:
    """To the extension, None only asks for an output, and False does not ask."""
    return None if hint is True else False if hint is None else hint


class Operator:
    """An operator with its parameters, from `create_operator`. It does not change.

    Its methods take the inputs by position or by name, as arrays; the queries also take a Layout.
    They return the outputs that the call has, which leaves out the optional ones that nobody asked
    for. One comes as it is, and several as a named tuple. `hints` maps the name of an output to its
    Layout, to a dtype, or to True, which only asks for an optional one.
    """

    def __init__(self, name: str, parameters: Mapping[str, Any], handle: Handle | None) -> None:
        self._schema = _schema_of(name)
        self._handle = handle
        self._pinned_kernel: str | None = None
        self._workspace_limit: int | None = None
        defaults = {each.name: each.default for each in self.schema.parameters}
        values = self._merged("parameter", defaults, parameters).values()
        self._values = tuple(map(copy.copy, values))
        self.kernels()  # It refuses a value that its parameter cannot hold.

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def handle(self) -> Handle | None:
        return self._handle

    @property
    def pinned_kernel(self) -> str | None:
        return self._pinned_kernel

    @property
    def workspace_limit(self) -> int | None:
        return self._workspace_limit

    @property
    def parameters(self) -> dict[str, Any]:
        names = (each.name for each in self.schema.parameters)
        return dict(zip(names, map(copy.copy, self._values), strict=True))

    def __repr__(self) -> str:
        parameters = "".join(f", {name}={value!r}" for name, value in self.parameters.items())
        pin = "" if self.pinned_kernel is None else f".pinned({self.pinned_kernel!r})"
        limit = self.workspace_limit
        limited = "" if limit is None else f".with_workspace_limit({limit})"
        return f"tenon.create_operator({self.schema.name!r}{parameters}){pin}{limited}"

    def __call__(
        self,
        *inputs: ArrayLike,
        hints: Mapping[str, Any] | None = None,
        out: Outputs = None,
        like: Array | None = None,
        **named: ArrayLike,
    ) -> Any:
        """Runs it. `out` is the first output, a tuple of the first few, or an earlier result.
        `like` is as for the functions."""
        return self._present(self._invoke(inputs, named, hints, out, like=like))

    def deduce_layout(
        self, *inputs: ArrayLike, hints: Mapping[str, Any] | None = None, **named: ArrayLike
    ) -> Any:
        """The Layout of each output. One whose size depends on the data is at its `capacity`."""
        return self._present(self._invoke(inputs, named, hints, None, query="deduce_layout"))

    def explain(
        self,
        *inputs: ArrayLike,
        hints: Mapping[str, Any] | None = None,
        out: Outputs = None,
        **named: ArrayLike,
    ) -> Explanation:
        """Which kernel would run this call, and why each other one would not."""
        kernel, candidates, text = self._invoke(inputs, named, hints, out, query="explain")
        return Explanation(kernel, tuple(Candidate(*each) for each in candidates), text)

    def kernels(self) -> tuple[str, ...]:
        """The kernels of the handle's backend, or without a handle the CPU's, best first."""
        return _core.kernels(self.schema.name, self._values, self.handle)

    def pinned(self, kernel: str) -> "Operator":
        """The same operator, restricted to one of the candidates that `explain` lists. Without a
        handle the backend follows the arrays, so only a call can tell that the name is wrong."""
        if self.handle is not None:
            _core.kernels(self.schema.name, self._values, self.handle, kernel)
        result = copy.copy(self)
        result._pinned_kernel = kernel
        return result

    def with_workspace_limit(self, size: int) -> "Operator":
        """The same operator, restricted to the kernels that need at most `size` bytes."""
        if not 0 <= index(size) < 2**64:
            raise LayoutError(f"{self.schema.name}: {size} is not a number of bytes")
        result = copy.copy(self)
        result._workspace_limit = index(size)
        return result

    def _merged(self, role: str, known: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := [name for name in given if name not in known]:
            names = ", ".join(known) or "none"
            raise LayoutError(
                f"{self.schema.name}: it has no {role} {unknown[0]!r}; it has {names}"
            )
        return {**known, **given}

    def _present(self, result: Any) -> Any:
        """Leaves out the absent outputs, so that one added in a later release changes no result."""
        if len(self.schema.outputs) == 1:
            return result
        outputs = {name: value for name, value in result._asdict().items() if value is not None}
        return _result_of(self.schema.name, outputs) if len(outputs) != 1 else outputs.popitem()[1]

    def _in_full(self, out: Any, outputs: tuple[str, ...]) -> Any:
        """`out` with an entry for each output."""
        if out is None or len(outputs) == 1:
            return out
        if hasattr(out, "_asdict"):
            return tuple(self._merged("output", dict.fromkeys(outputs), out._asdict()).values())
        first = out if isinstance(out, tuple) else (out,)
        return first + (None,) * (len(outputs) - len(first))

    def _invoke(
        self,
        inputs: tuple[ArrayLike, ...],
        named: dict[str, ArrayLike],
        hints: Mapping[str, Any] | None,
        out: Outputs,
        **how: Any,
    ) -> Any:
        name, names = self.schema.name, [tensor.name for tensor in self.schema.inputs]
        if len(inputs) > len(names):
            raise LayoutError(f"{name}: it has {len(names)} inputs, not {len(inputs)}")
        by_position = dict(zip(names, inputs, strict=False))
        if twice := by_position.keys() & named.keys():
            raise LayoutError(f"{name}: {min(twice)} is given twice")
        given = self._merged("input", dict.fromkeys(names), by_position | named)
        outputs = tuple(tensor.name for tensor in self.schema.outputs)
        hints = self._merged("output", dict.fromkeys(outputs), hints or {})
        return getattr(_core, name)(
            tuple(given.values()),
            self._values,
            self.handle,
            self._in_full(out, outputs),
            _result_type(name, outputs) if len(outputs) > 1 else None,
            hints={output: _core_hint(hint) for output, hint in hints.items()},
            kernel=self.pinned_kernel,
            workspace_limit=self.workspace_limit,
            **how,
        )


def create_operator(name: str, /, *, handle: Handle | None = None, **parameters: Any) -> Operator:
    """One of `operators()`, by its name. Parameters that are left out keep their defaults.

    >>> top_two = create_operator("TopK", k=2)
    >>> top_two([3.0, 9.0, 5.0]).index.tolist()
    [1, 2]
    >>> top_two.deduce_layout(Layout((8, 100), "bfloat16")).values
    Layout(shape=(8, 2), dtype='bfloat16', strides=(2, 1))
    """
    return Operator(name, parameters, handle)


def explain(
    name: str, /, *inputs: ArrayLike, handle: Handle | None = None, **parameters: Any
) -> Explanation:
    """Which kernel would run a call, and why each other one would not.

    >>> print(explain("Softmax", Layout((8, 100)), axis=0, handle=Handle.naive()))
    naive: runs, with 0 bytes of workspace
    """
    return Operator(name, parameters, handle).explain(*inputs)
