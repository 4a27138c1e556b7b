from typing import Any, Literal, Protocol, final

__version__: str
operator_names: tuple[str, ...]

@final
class Handle:
    """A backend with its options, for `handle=`."""

    @staticmethod
    def naive() -> Handle:
        """The single-threaded reference."""

    @staticmethod
    def x86(
        threads: int | None = None,
        *,
        max_isa: Literal["baseline", "sse4", "avx2", "avx512"] = "avx512",
        allow_tf32: bool = False,
        allow_nondeterministic: bool = False,
        require_tuned: bool = False,
        allow_winograd: bool = False,
    ) -> Handle:
        """The SIMD backend. `threads` defaults to OpenMP's count."""

    @staticmethod
    def cuda(
        device: int = 0,
        stream: object = None,
        *,
        allow_tf32: bool = False,
        allow_nondeterministic: bool = False,
        require_tuned: bool = False,
    ) -> Handle:
        """The CUDA backend. `stream` is a PyTorch or CuPy stream, or the address of one;
        by default, each call runs on the current stream of its arrays' library."""

    @property
    def backend(self) -> Literal["naive", "x86", "cuda"]: ...
    @property
    def threads(self) -> int: ...
    @property
    def isa(self) -> str: ...

def sync() -> None:
    """Waits for every CUDA stream that Tenon has used, and raises a pending IndexError."""

def forget_gpus() -> None: ...
def build_info() -> dict[str, str]: ...
def schema(name: str) -> tuple[Any, ...]: ...
def kernels(
    name: str, parameters: tuple[Any, ...], handle: Handle | None, pinned: str | None = None
) -> tuple[str, ...]: ...

class _Operator(Protocol):
    """One call. `inputs` and `parameters` follow the operator's schema.

    `returns` is a named tuple whose fields are the outputs to return. `out` follows those fields,
    and an optional output among them is asked for. Without it, the first output is returned alone.

    `dtype` and `shape` are hints for the first output. `hints` maps the name of any output that is
    returned to a Layout, a dtype, None, or False, which leaves an optional output unasked for.
    """

    def __call__(
        self,
        inputs: tuple[Any, ...],
        parameters: tuple[Any, ...],
        handle: Handle | None,
        out: Any,
        returns: type | None = None,
        /,
        *,
        dtype: Any = None,
        shape: Any = None,
        hints: dict[str, Any] | None = None,
        like: Any = None,
    ) -> Any: ...

# Each operator, under its C++ name.
def __getattr__(name: str) -> _Operator: ...
