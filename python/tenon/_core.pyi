from typing import Any, Literal, Protocol, final

__version__: str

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

class _Operator(Protocol):
    def __call__(
        self,
        inputs: tuple[Any, ...],
        parameters: tuple[Any, ...],
        handle: Handle | None,
        out: Any,
        hints: tuple[Any, ...] | None = None,
        like: Any = None,
        /,
    ) -> Any: ...

# Each operator, under its C++ name.
def __getattr__(name: str) -> _Operator: ...
