"""Fills the rest of a bundle with Fashion-MNIST, and holds it to its size.

usage: python3 -m gpu_host.budget FASHION_MNIST_FOLDER

The programs come first. The training images get the room that is left, so the bundle fits until
that is too little for the demo.
"""

import gzip
import math
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from gpu_host import ROOT
from gpu_host.bundle import ARCHIVE, DATASET, PACKED, BundleError

MIB = 1 << 20
LIMIT = 60 * MIB  # For the bundle and the repository's files together.
FEWEST_IMAGES = 10_000

_IMAGES, _LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
_TEST_FILES = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def _count_samples(path: Path) -> int:
    with gzip.open(path) as file:
        return int.from_bytes(file.read(8)[4:], "big")


def _copy_first_samples(source: Path, target: Path, count: int) -> None:
    """An IDX file has four bytes that end in its rank, then its extents, then its samples."""
    with gzip.open(source) as file:
        magic = file.read(4)
        _, *sample = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
        header = magic + struct.pack(f">{magic[3]}I", count, *sample)
        target.write_bytes(gzip.compress(header + file.read(count * math.prod(sample)), 6))


def add_dataset(source: Path, target: Path, room: int, fewest: int) -> tuple[int, int]:
    """Copies the test set and as many training images as fit in `room` bytes.

    Returns their number, and how many bytes less would still have held the `fewest`.
    """
    target.mkdir()
    for name in _TEST_FILES:
        shutil.copyfile(source / name, target / name)
    room -= _size(target.iterdir())
    total, whole = _count_samples(source / _LABELS), _size([source / _IMAGES, source / _LABELS])
    image_bytes = 1.03 * whole / total  # A part may not compress quite as well as the whole.
    spare = int(room - fewest * image_bytes)
    if spare < 0:
        raise BundleError(
            f"The bundle is {-spare / MIB:.1f} MiB too large, even with only {fewest} training "
            "images. Name one architecture in CUDAARCHS, or make the programs smaller."
        )
    count = total if whole <= room else int(room / image_bytes)
    for name in (_IMAGES, _LABELS):
        if count == total:
            shutil.copyfile(source / name, target / name)
        else:
            _copy_first_samples(source / name, target / name, count)
    if _size([target / _IMAGES, target / _LABELS]) > room:
        raise BundleError(f"The first {count} training images compress worse than the others.")
    return count, spare


def main(source: Path) -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    repository, programs = _size(ROOT / name for name in names), _size([PACKED / ARCHIVE])
    images, spare = add_dataset(
        source, PACKED / DATASET, LIMIT - repository - programs, FEWEST_IMAGES
    )
    dataset = _size((PACKED / DATASET).iterdir())
    for size, what in [
        (repository, "the repository's files"),
        (programs, "programs and libraries"),
        (dataset, f"Fashion-MNIST, with {images} training images"),
        (repository + programs + dataset, f"in all, of {LIMIT // MIB} MiB"),
        (spare, "is how much the programs may still grow"),
    ]:
        print(f"{size / MIB:5.1f} MiB  {what}")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except BundleError as error:
        raise SystemExit(error) from None
