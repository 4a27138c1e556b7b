"""`python -m tenon` prints the version, the backends and what they were built with."""

import platform
from importlib import metadata

import tenon
from tenon import _core


def _backend(name: str) -> str:
    try:
        handle: tenon.Handle = getattr(tenon.Handle, name)()
    except tenon.Error as error:
        return f"unavailable: {str(error).partition(': ')[2]}"
    if name == "x86":
        return f"instruction set {handle.isa}, {handle.threads} threads"
    return "available"


def _libraries() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for package in metadata.distributions():
        name = package.metadata["Name"] or ""
        if name in ("numpy", "torch") or name.startswith("cupy"):
            found.setdefault(name, package.version)
    return found


def main() -> None:
    print(f"tenon {tenon.__version__}")
    sections = {
        "Backends": {name: _backend(name) for name in ("naive", "x86", "cuda")},
        "Built with": _core.build_info(),
        "Running with": _libraries(),
    }
    for title, rows in sections.items():
        print(f"\n{title}")
        for name, value in rows.items():
            print(f"  {name:<15} {value}")


if __name__ == "__main__":
    main()
