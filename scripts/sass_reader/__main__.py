"""Lists what nvcc made of each kernel for an H100, and holds it to what is expected of it."""

import argparse
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from sass_reader.expectations import BUDGET, EXPECTED
from sass_reader.kernels import parse_kernels, parse_resources, short_name
from sass_reader.loops import Count
from sass_reader.verdict import Reading, faults_of, faults_of_library, measure

OBJECTS = Path(__file__).resolve().parents[2] / "build/release/dnn/CMakeFiles/tenon_cuda.dir"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/sass",
        description=__doc__,
        epilog="The exit status is 1 if an expectation fails. docs/cuda-kernels.md has the rest.",
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="objects or cubins; default: all")
    add("-k", "--kernels", type=re.compile, metavar="REGEX", help="only those with such a name")
    add("-q", "--quiet", action="store_true", help="leave out the list of kernels")
    options = parser.parse_args()
    for file in options.files:
        if not file.is_file():
            parser.error(f"there is no file {file}")
    return options


def _run(*command: str | Path, stdin: str = "", folder: str | None = None) -> str:
    return subprocess.check_output(command, input=stdin, text=True, cwd=folder)


def _tool(name: str) -> Path:
    return max(Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/bin/{name}"))


def _read_cubin(cubin: Path, wanted: re.Pattern[str] | None) -> list[Reading]:
    resources = parse_resources(_run(_tool("cuobjdump"), "--dump-resource-usage", cubin))
    demangled = _run("c++filt", "--no-recurse-limit", stdin="\n".join(resources)).splitlines()
    names = dict(zip(resources, map(short_name, demangled), strict=True))
    names = {symbol: name for symbol, name in names.items() if not wanted or wanted.search(name)}
    if not names:
        return []
    kernels = parse_kernels(_run(_tool("nvdisasm"), cubin), resources, names)
    return [measure(kernel, EXPECTED) for kernel in kernels]


def _read(file: Path, wanted: re.Pattern[str] | None) -> list[Reading]:
    if file.suffix == ".cubin":
        return _read_cubin(file, wanted)
    with tempfile.TemporaryDirectory() as folder:
        _run(_tool("cuobjdump"), "--extract-elf", "all", file.resolve(), folder=folder)
        cubins = Path(folder).glob("*.sm_90*.cubin")
        return [reading for cubin in cubins for reading in _read_cubin(cubin, wanted)]


def _range(count: Count | None) -> str:
    if count is None:
        return "-"
    return str(count.most) if count.fewest == count.most else f"{count.fewest}-{count.most}"


def _print_kernels(readings: list[Reading]) -> None:
    row = "{:>9} {:>6} {:>6} {:>9} {:>4} {:>5} {:>9}  {}".format
    print(row("registers", "stack", "shared", "occupancy", "load", "store", "loop", "kernel"))
    for each in readings:
        registers, stack, shared = each.resources
        spilled = f"{stack}!" if each.spills else stack
        occupancy = "-" if each.occupancy is None else f"{each.occupancy:.0%}"
        accesses = (each.load or "-", each.store or "-", _range(each.count))
        print(row(registers, spilled, shared, occupancy, *accesses, each.name[:140]))
    print("A ! marks a spill. A loop is in instructions for each 512 bytes.\n")


def _print_counts(readings: list[Reading]) -> None:
    print(f"The costliest kernel of each row, where an H100 has time for {BUDGET} instructions:")
    for row in EXPECTED:
        counts = [(count, each.name) for each in readings if (count := each.counts.get(row))]
        if counts:
            count, name = max(counts, key=lambda pair: pair[0].most)
            print(f"{_range(count):>9}  {row.work}: {name}")


def main() -> int:
    options = _parse()
    files = sorted(options.files or OBJECTS.rglob("*.cu.o"), key=lambda f: -f.stat().st_size)
    try:
        with ProcessPoolExecutor() as pool:
            of_files = list(pool.map(partial(_read, wanted=options.kernels), files))
    except subprocess.CalledProcessError as error:
        print(error, file=sys.stderr)
        return 2
    # A template's kernel may be in several objects.
    by_name = {reading.name: reading for readings in of_files for reading in readings}
    readings = [by_name[name] for name in sorted(by_name)]
    if not readings:
        print("No kernel was found. scripts/test release builds them for sm_90.", file=sys.stderr)
        return 2

    if not options.quiet:
        _print_kernels(readings)
    _print_counts(readings)
    stacked = sum(reading.resources.stack > 0 for reading in readings)
    print(f"{stacked} of {len(readings)} kernels use the stack.")
    faults = [fault for reading in readings for fault in faults_of(reading)]
    if not options.files and not options.kernels:
        faults += faults_of_library(readings, EXPECTED)
    for fault in faults:
        print(f"FAILED: {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
