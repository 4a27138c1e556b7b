"""On a GPU host with no network, runs what scripts/gpu-bundle packed. It installs nothing."""

import argparse
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from gpu_host import ROOT, bundle
from gpu_host.report import Report
from gpu_host.schedule import Scheduler
from gpu_host.stages import DEFAULT_STAGES, STAGES, Plan


def _parse() -> argparse.Namespace:
    stages = "\n".join(f"  {name:11}{purpose}" for name, purpose in STAGES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-run",
        description=__doc__,
        epilog=f"stages, in the order in which they run:\n{stages}\n\n"
        "The exit status is 0 if all passed, 1 after a failure, 2 for bad usage, and 3 if nothing\n"
        "failed but time ran out. docs/gpu-host.md has the rest.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"default: {' '.join(DEFAULT_STAGES)}")
    add("--seconds", type=float, default=560, help="the deadline of the whole run (default: 560)")
    results = ROOT / "build/gpu-results"
    add("--results", type=Path, default=results, metavar="DIR", help="default: build/gpu-results")
    add("--rehearse", action="store_true", help="let the CPU stand in for the GPU")
    add("--quick", action="store_true", help="run only a sample of each stage")
    options = parser.parse_intermixed_args()
    for stage in options.stages:
        if stage not in STAGES:
            parser.error(f"there is no stage '{stage}'; the stages are: {' '.join(STAGES)}")
    if not 0 < options.seconds < float("inf"):
        parser.error(f"--seconds must be a positive number, not {options.seconds:g}")
    return options


def main() -> int:
    options = _parse()
    deadline = time.monotonic() + options.seconds
    stages, cores = options.stages or DEFAULT_STAGES, len(os.sched_getaffinity(0))
    try:
        manifest = bundle.unpack()
        rows = os.environ.get("FILTER")
        phases = Plan(stages, manifest, cores, rows, options.rehearse, options.quick).phases()
        title = f"Tenon {manifest.commit} for {manifest.architectures}, on {cores} cores."
        if options.rehearse:
            title += " A REHEARSAL: no GPU and no compute-sanitizer took part."
        report = Report(options.results, title)
    except (bundle.BundleError, OSError) as error:
        print(error, file=sys.stderr)
        return 2

    os.environ.update(bundle.environment())
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print(f"Results arrive in {options.results}; summary.txt is always current.", flush=True)
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        Scheduler(phases, report, Path(scratch)).run(deadline)
    print(f"\n{report.overview()}")
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
