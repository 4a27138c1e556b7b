"""Compiles the shim, and keeps the result in a cache.

The shim is the C++ in the folder beside this file, which puts Tenon's routes into PyTorch's
dispatcher. PyTorch's C++ interface changes with each release, so the shim cannot come ready-made in
Tenon's wheel. It is built on first use, against the PyTorch that is installed.
"""

import atexit
import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import tenon

OLDEST_PYTORCH = "2.9"

_SOURCES = Path(__file__).with_name("shim")
_EXTENSION = Path(tenon._core.__file__)
_HEADERS = _EXTENSION.with_name("include")
_PYTORCH = Path(torch.__file__).parent

# Each process of the compiler reads PyTorch's headers anew, which takes 10 s and 1.5 GB.
_MOST_JOBS = 4


class BuildError(tenon.Error):
    """The routes for PyTorch could not be compiled or loaded."""


def compile_flags() -> list[str]:
    return [
        *("-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-DNDEBUG"),
        *(["-DTENON_TORCH_HAS_CUDA"] if torch.version.cuda else []),
        *("-isystem", str(_PYTORCH / "include"), "-isystem", str(_HEADERS)),
    ]


def _link_flags() -> list[str]:
    libraries = ["c10", "torch_cpu", *(["torch_cuda"] if torch.version.cuda else [])]
    return ["-shared", str(_EXTENSION), f"-L{_PYTORCH / 'lib'}", *(f"-l{x}" for x in libraries)]


def _file_name() -> str:
    """It differs for any two builds that could not stand in for each other."""
    digest = hashlib.sha256(f"{torch.version.git_version} {os.uname().machine}".encode())
    for path in sorted([*_SOURCES.rglob("*.cpp"), *_SOURCES.rglob("*.h"), *_HEADERS.rglob("*.h")]):
        digest.update(path.read_bytes())
    return f"routes-{tenon.__version__}-torch-{torch.__version__}-{digest.hexdigest()[:16]}.so"


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tenon")


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(command[0]):
        raise BuildError(
            f"Tenon compiles its routes for PyTorch on first use, but there is no compiler named "
            f"{command[0]!r}. Install g++ 11 or clang 14 or later, as with `apt install g++`, or "
            f"name one in the environment variable CXX."
        )
    return command


def _run(command: list[str], source: str = "") -> None:
    done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise BuildError(
            f"Tenon's routes could not be compiled against PyTorch {torch.__version__}. This "
            f"command ended with status {done.returncode}:\n{shlex.join(command)}\n"
            f"{done.stderr[:4000]}"
        )


def _compile(target: Path) -> None:
    compiler = _compiler()
    print(
        f"Tenon is compiling its routes for PyTorch {torch.__version__} into {target.parent}. "
        f"That takes about a minute.",
        file=sys.stderr,
        flush=True,
    )
    sources = sorted(_SOURCES.rglob("*.cpp"))
    jobs = min(len(os.sched_getaffinity(0)), _MOST_JOBS)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder, ThreadPoolExecutor(jobs) as pool:

        def compile_share(job: int) -> str:
            unit = "".join(f'#include "{source}"\n' for source in sources[job::jobs])
            output = f"{folder}/{job}.o"
            _run([*compiler, *compile_flags(), "-c", "-x", "c++", "-", "-o", output], unit)
            return output

        objects = list(pool.map(compile_share, range(jobs)))
        _run([*compiler, *objects, *_link_flags(), "-o", f"{folder}/routes.so"])
        os.replace(f"{folder}/routes.so", target)  # Others see either all of it or nothing.


def built_shim(*, again: bool = False) -> Path:
    """The path of the compiled shim. It is compiled if the cache lacks it, or if `again` is set."""
    if torch.__version__ < OLDEST_PYTORCH:
        raise BuildError(f"Tenon needs PyTorch {OLDEST_PYTORCH} or later, not {torch.__version__}")
    target = _cache() / _file_name()
    if target.exists() and not again:
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = target.with_suffix(".lock").open("w")
    except OSError as error:
        print(
            f"Tenon cannot keep its routes for PyTorch in {target.parent} ({error.strerror}), so "
            f"each process compiles them. To avoid that, set XDG_CACHE_HOME to a writable folder.",
            file=sys.stderr,
        )
        target = Path(tempfile.mkdtemp(prefix="tenon-"), target.name)
        atexit.register(shutil.rmtree, target.parent, ignore_errors=True)
        _compile(target)
        return target
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be compiling the same file.
        if again or not target.exists():
            _compile(target)
    return target
