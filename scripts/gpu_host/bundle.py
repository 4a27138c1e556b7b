"""The bundle as the host sees it: how it is unpacked, and what its programs need to run."""

import json
import lzma
import os
import shutil
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from gpu_host import ROOT

PACKED = ROOT / "build/gpu-bundle"
UNPACKED = ROOT / "build/gpu-unpacked"
ARCHIVE = "programs.tar.xz"
DATASET = "fashion-mnist"


class BundleError(Exception):
    """The bundle cannot be made, or cannot do what is asked of it."""


@dataclass(frozen=True)
class Manifest:
    """What scripts/gpu-bundle says of the bundle that it made."""

    commit: str
    architectures: str
    cuda: str  # The major version.
    python: str  # As in "3.12".
    build_files: bool


def unpack() -> Manifest:
    if not (PACKED / ARCHIVE).exists():
        raise BundleError(f"{PACKED / ARCHIVE} is missing: make it with scripts/gpu-bundle.")
    if UNPACKED.exists():
        shutil.rmtree(UNPACKED)
    try:
        shutil.unpack_archive(PACKED / ARCHIVE, UNPACKED)
    except (EOFError, shutil.ReadError, lzma.LZMAError, tarfile.TarError) as error:
        raise BundleError(f"{PACKED / ARCHIVE} is damaged or truncated: {error}") from None
    return Manifest(**json.loads((UNPACKED / "manifest.json").read_text()))


def wheel_libraries(python_path: list[str]) -> list[Path]:
    """The folders of NVIDIA's wheels, which PyTorch brings: cuDNN, cuBLASLt, NVRTC and the rest."""
    return [folder for entry in python_path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]


def environment() -> dict[str, str]:
    """The wheels come before the system, so that C++ and PyTorch use one and the same cuDNN."""
    search = {
        "LD_LIBRARY_PATH": [UNPACKED / "lib", *wheel_libraries(sys.path)],
        "PYTHONPATH": [UNPACKED / "site", ROOT / "scripts", ROOT / "bench"],
    }
    settings = {
        name: os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
        for name, folders in search.items()
    }
    return settings | {"TENON_EXAMPLES": str(UNPACKED / "bin"), "PYTHONUNBUFFERED": "1"}
