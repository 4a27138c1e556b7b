"""Measures Tenon, the floor and the peers, and writes the tables and the chart."""

import argparse
import os
import re
from importlib import metadata
from pathlib import Path

from tqdm import tqdm

import tenon
from peers import (
    dense,
    detection,
    distributions,
    elementwise,
    functions,
    generation,
    indexing,
    language,
    language_products,
    models,
    normalization,
    optimizers,
    padding,
    quantization,
    recurrent,
    reduction,
    report,
    resize,
    routes,
    scatter,
    selection,
    sequences,
    sparse,
    steps,
    tiny,
    warp,
)
from peers.machine import Cpu, Gpu, Machine
from peers.measure import Result, measure
from peers.sweep import run as sweep

ROOT = Path(__file__).parents[2]
FAMILIES = {
    "indexing": [indexing],
    "selection": [scatter, selection, sparse],
    "training": [elementwise, normalization, reduction, optimizers],
    "dense": [dense],
    "generation": [generation],
    "language": [language],
    "products": [language_products],
    "images": [resize, warp, detection, padding],
    "sequences": [recurrent, sequences],
    "functions": [functions, distributions, quantization],
}


def _versions() -> str:
    wanted = re.compile(r"torch|numpy|scipy|onnxruntime|cupy.*")
    packages = {
        f"{d.name} {d.version}" for d in metadata.distributions() if wanted.fullmatch(d.name)
    }
    packages |= {f"{k} {v}" for k, v in tenon._core.build_info().items() if k == "oneDNN"}
    has_tcmalloc = "libtcmalloc" in Path("/proc/self/maps").read_text()
    return ", ".join([*sorted(packages), "tcmalloc" if has_tcmalloc else "the C library's malloc"])


def _update_docs(key: str, text: str) -> None:
    page = ROOT / "docs/performance.md"
    begin, end = f"<!-- begin {key} -->\n", f"<!-- end {key} -->"
    current = page.read_text()
    if begin not in current:  # The first results of a kind get a section at the end.
        family, _, device = key.rpartition("-")
        current += f"\n## {family.capitalize()}, on the {device.upper()}\n\n{begin}{end}\n"
    before, _, rest = current.partition(begin)
    page.write_text(before + begin + text + end + rest.partition(end)[2])


def publish(
    key: str, title: str, versions: str, results: list[Result], more: str, docs: bool
) -> None:
    """Writes the tables and the chart of one family on one device."""
    directory = ROOT / ("docs" if docs else "build/compare")
    directory.mkdir(parents=True, exist_ok=True)
    name = f"performance-{key}"
    parts = [f"{title}; {versions}."]
    if dense_rows := [row for row in results if row.flops]:
        parts.append(report.dense_tables(dense_rows))
    if rows := [row for row in results if not row.flops]:
        report.draw_chart(rows, f"Tenon on {title}", directory / f"{name}.svg")
        parts += [report.summary(rows), f"![The rows below]({name}.svg)", report.details(rows)]
    text = "\n\n".join(filter(None, [*parts, more])) + "\n"
    if docs:
        _update_docs(key, text)
    else:
        (directory / f"{name}.md").write_text(text)
    print(f"\n{text}\nWritten to {directory}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--family",
        choices=[*FAMILIES, "sweep", "steps", "routes", "models"],
        help="default: all but the last four",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sweep and of the routes")
    parser.add_argument("--always", action="store_true", help="turn off the routes' rules of size")
    parser.add_argument(
        "--eager", action="store_true", help="leave out torch.compile, to save time"
    )
    parser.add_argument("--max-isa", choices=["sse4", "avx2", "avx512"], default="avx512")
    parser.add_argument("--threads", type=int, help="for every library (default: all cores)")
    parser.add_argument("--rounds", type=int, default=11, help="timed calls of each contender")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--filter", default="", help="a regular expression for the rows' names")
    choice.add_argument("--docs", action="store_true", help="write to docs/, not to build/compare")
    options = parser.parse_args()

    try:
        wanted = re.compile(options.filter).search
    except re.error as error:
        parser.error(f"--filter is not a regular expression: {error}")
    families = {
        family: [
            row for part in parts for row in part.workloads(options.device) if wanted(row.name)
        ]
        for family, parts in FAMILIES.items()
        if options.family in (None, family)
    }
    with_tiny = options.device == "cpu" and "indexing" in families and wanted("tiny")
    if not any(families.values()) and not with_tiny and options.family in (None, *FAMILIES):
        parser.error(f"no row's name matches {options.filter!r}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.family in ("sweep", "routes", "models") and options.device != "cpu":
        parser.error(f"the family {options.family} runs only on the CPU")
    try:
        on_cpu = options.device == "cpu"
        machine: Machine = Cpu(options.threads, options.max_isa) if on_cpu else Gpu()
    except (tenon.Error, ImportError) as error:
        raise SystemExit(f"Cannot measure on the {options.device}: {error}") from None

    machine.compiles = not options.eager
    if options.family == "sweep":
        # A call that falls to the reference is a loss to be shown, so this handle allows it.
        handle = tenon.Handle.x86(options.threads, max_isa=options.max_isa, allow_winograd=True)
        rows = sweep.sweep(handle, options.seed, wanted, options.rounds, machine.compiles)
        if not rows:
            parser.error(f"no label, such as Softmax.3, matches {options.filter!r}")
        title = f"Seed {options.seed} on {machine.describe()}"
        text = sweep.report(rows, 12 if options.docs else None)
        publish(f"sweep-{machine.key}", title, _versions(), [], text, options.docs)
    if options.family == "steps":
        examples = Path(os.environ.get("TENON_EXAMPLES", ROOT / "build/demo/examples"))
        text = steps.compare(examples, options.device, min(options.rounds, 3), machine.compiles)
        publish(f"steps-{machine.key}", machine.describe(), _versions(), [], text, options.docs)
    if options.family == "routes":
        listed = 8 if options.docs else None
        text = routes.compare(options.seed, wanted, options.rounds, options.always, listed)
        title = f"Seed {options.seed} on {machine.describe()}"
        publish(f"routes-{machine.key}", title, _versions(), [], text, options.docs)
    if options.family == "models":
        text = models.compare(wanted, min(options.rounds, 2), machine.compiles)
        publish(f"models-{machine.key}", machine.describe(), _versions(), [], text, options.docs)
    for family, workloads in families.items():
        results = []
        for workload in (progress := tqdm(workloads, family, unit="row", disable=not workloads)):
            progress.set_postfix_str(workload.name)
            results.append(measure(machine, workload, options.rounds))
        more = tiny.table() if with_tiny and family == "indexing" else ""
        if results or more:
            key = f"{family}-{machine.key}"
            publish(key, machine.describe(), _versions(), results, more, options.docs)


if __name__ == "__main__":
    main()
