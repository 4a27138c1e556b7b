"""The runner behind scripts/gpu-run, on programs that hang, crash, skip and fail."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from gpu_host import ROOT
from gpu_host.jobs import Job, Listing
from gpu_host.report import Report
from gpu_host.schedule import Phase, Queue, Scheduler
from gpu_host.shards import Benchmarks, GoogleTests, PlantedFault, SanitizedTests, Shard

FAKE = [sys.executable, str(Path(__file__).with_name("fake_tests.py"))]
PATIENCE = 60  # A timeout that only a fault in the runner would reach.


class Run:
    def __init__(self, folder: Path, phases: list[Phase], seconds: float = PATIENCE) -> None:
        report, start = Report(folder / "results", "A title"), time.monotonic()
        Scheduler(phases, report, folder).run(start + seconds)
        self.seconds = time.monotonic() - start
        self.status = report.exit_status()
        self.summary = (folder / "results/summary.txt").read_text()
        entries = list(map(json.loads, (folder / "results/results.jsonl").read_text().splitlines()))
        self.results = {entry["name"]: entry["status"] for entry in entries}
        self.details = {entry["name"]: entry["detail"] for entry in entries}


def alone(*jobs: Job, processes: int = 1) -> list[Phase]:
    return [Phase([Queue("tests", list(jobs))], processes, 1)]


def shard(*tests: str, timeout: float = PATIENCE, kind: type[Shard] = GoogleTests) -> Shard:
    forbidden = re.compile("could not be loaded")
    return kind("a shard", [*FAKE, *tests], timeout, tests=list(tests), forbidden_skips=forbidden)


def shell(name: str, script: str, essential: bool = False) -> Job:
    return Job(name, ["sh", "-c", script], PATIENCE, essential=essential)


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def child_is_gone(folder: Path) -> bool:
    try:
        return ") Z" in Path("/proc", (folder / "child").read_text(), "stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture(autouse=True)
def settings(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FAKE_FOLDER", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'scripts'}:{Path(__file__).parent}")


def test_a_listing_gives_shards_that_run_every_test(tmp_path: Path) -> None:
    names = ["A.one/cuda", "A.two/cuda", "B/C.three/0"]

    def plan(output: str) -> list[Job]:
        return [shard(name) for name in GoogleTests.listed(output)]

    command = [*FAKE, *names, "A.DISABLED_four", "--gtest_list_tests"]
    run = Run(tmp_path, alone(Listing("listing", command, PATIENCE, plan=plan), processes=2))
    assert (run.status, run.results) == (0, dict.fromkeys(names, "passed"))
    assert re.search(r"\APASSED.*^tests +3 +0 +0 +0$", run.summary, re.DOTALL | re.MULTILINE)


def test_an_empty_listing_fails(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(Listing("listing", ["true"], PATIENCE)))
    assert (run.status, run.results) == (1, {"listing": "failed"})


def test_a_hang_costs_one_test_and_leaves_no_process(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(shard("A.before", "A.Hangs", "A.after", timeout=3)))
    assert run.results == {"A.before": "passed", "A.Hangs": "hung", "A.after": "passed"}
    assert re.search(r"tests +2 +1 +0 +0  A.Hangs hung", run.summary)
    wait_until(lambda: child_is_gone(tmp_path))


def test_the_timeout_is_for_each_test(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(shard(*(f"A.Slow{i}" for i in range(8)), timeout=3)))
    assert (run.status, len(run.results)) == (0, 8)


@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [
        ("A.Crashes", "crashed", "Ended by SIGKILL"),
        ("A.Exits", "failed", "exit status 0"),
        ("A.Sticky", "failed", "an illegal memory access"),
        ("Vendor.Skips", "failed", "must not be skipped here: libcudnn.so.9 could not be loaded"),
    ],
)
def test_a_fault_costs_one_test(tmp_path: Path, name: str, status: str, detail: str) -> None:
    run = Run(tmp_path, alone(shard("A.before", name, "A.after")))
    assert (run.status, run.results) == (
        1,
        {"A.before": "passed", name: status, "A.after": "passed"},
    )
    assert f"tests: {name} {status}" in run.summary
    assert detail in run.summary
    assert f"[ RUN      ] {name}" in (tmp_path / "results/failed.log").read_text()


def test_a_process_is_not_waited_for_after_a_failure(tmp_path: Path) -> None:
    script = "echo '[ RUN      ] A.a'; echo '[  FAILED  ] A.a'; sleep 600"
    run = Run(
        tmp_path, alone(GoogleTests("a shard", ["sh", "-c", script], PATIENCE, tests=["A.a"]))
    )
    assert run.results == {"A.a": "failed"}
    assert run.seconds < PATIENCE / 2


def test_another_skip_is_listed_with_its_reason(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(shard("A.Skips")))
    assert run.status == 0
    assert "1, such as A.Skips: this needs two GPUs" in run.summary


def test_a_failure_after_the_last_test_is_the_shards(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(shard("A.FailsAtExit")))
    assert (run.status, run.results["a shard"]) == (1, "failed")


def test_a_program_that_cannot_start_fails_once(tmp_path: Path) -> None:
    run = Run(
        tmp_path, alone(GoogleTests("a shard", ["./missing"], PATIENCE, tests=["A.a", "A.b"]))
    )
    assert run.results == {"a shard": "failed"}
    assert "It never ran: A.a A.b" in run.summary
    assert "No such file" in run.summary


def test_a_sanitizers_report_fails_the_test_that_caused_it(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(shard("A.before", "A.Races", "A.after", kind=SanitizedTests)))
    assert run.results == {"A.before": "passed", "A.Races": "failed", "A.after": "passed"}
    assert "Race reported" in run.summary


def test_a_planted_fault_must_be_reported(tmp_path: Path) -> None:
    scripts = {"seen": "echo Uninitialized; exit 1", "missed": "true", "refused": "exit 1"}
    jobs = [
        PlantedFault(name, ["sh", "-c", script], PATIENCE, report="Uninitialized")
        for name, script in scripts.items()
    ]
    run = Run(tmp_path, alone(*jobs))
    assert run.results == {"seen": "passed", "missed": "failed", "refused": "failed"}


def test_a_benchmark_that_dies_is_named_and_the_other_rows_run(tmp_path: Path) -> None:
    script = """case $1 in
      *gpu/a*) echo 'gpu/a[1]/iterations:1/manual_time  0.5 ms  9 ms  1 GB/s=7 cuda.map'; exit 9;;
      *gpu/c*) echo "gpu/c/iterations:1/manual_time  ERROR OCCURRED: 'no kernel'"; exit 1;;
      *) echo 'gpu/d/iterations:1/manual_time  2 ms  9 ms  1 GB/s=1';;
    esac"""
    rows = ["gpu/a[1]", "gpu/b", "gpu/c", "gpu/d"]
    run = Run(tmp_path, alone(Benchmarks("rows", ["sh", "-c", script], PATIENCE, tests=rows)))
    assert list(run.results.values()) == ["passed", "failed", "failed", "passed"]
    assert "gpu/a[1]  0.5 ms GB/s=7 cuda.map" in run.summary
    assert "no kernel" in run.details["gpu/c"]


def test_pytest_gives_a_result_for_each_test(tmp_path: Path) -> None:
    (tmp_path / "test_absent.py").write_text("import pytest\npytest.importorskip('absent')")
    (tmp_path / "test_empty.py").write_text("")
    (tmp_path / "test_some.py").write_text(
        "import os, pytest\n"
        "def test_fails(): assert 1 == 2\n"
        "def test_passes(): pass\n"
        "def test_skips(): pytest.skip('not today')\n"
        "def test_crashes(): os.kill(os.getpid(), 9)\n"
    )
    command = [sys.executable, "-m", "pytest", "-qq", "-p", "gpu_host.pytest_progress"]
    command += [f"--rootdir={tmp_path}"]
    env, forbidden = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, re.compile("could not import")
    jobs = [
        Shard(path.name, [*command, str(path)], PATIENCE, env, forbidden_skips=forbidden)
        for path in tmp_path.glob("test_*.py")
    ]
    run = Run(tmp_path, alone(*jobs))
    assert run.results == {
        "test_absent.py": "failed",
        "test_some.py::test_fails": "failed",
        "test_some.py::test_passes": "passed",
        "test_some.py::test_skips": "skipped",
        "test_some.py::test_crashes": "crashed",
    }
    assert "assert 1 == 2" in run.summary


def test_the_deadline_ends_the_run_and_spares_time_for_later_phases(tmp_path: Path) -> None:
    first = Phase([Queue("tests", [shard("A.Hangs", "A.after")])], 1, 1)
    run = Run(tmp_path, [first, Phase([Queue("bench", [shell("row", "true")])], 1, 1)], seconds=5)
    assert (run.status, run.results) == (3, {"row": "passed"})
    assert 5 <= run.seconds < 8
    assert re.search(
        r"\AUNFINISHED.*tests +0 +0 +0 +2.*Cut short\ntests: A.Hangs", run.summary, re.S
    )


def test_spare_time_goes_back_to_a_phase_that_was_cut(tmp_path: Path) -> None:
    first = Phase([Queue("tests", [shard("A.Slow")])], 1, 1)
    run = Run(tmp_path, [first, Phase([Queue("bench", [shell("row", "true")])], 1, 999)])
    assert (run.status, list(run.results)) == (0, ["row", "A.Slow"])


def test_queues_of_one_phase_run_together(tmp_path: Path) -> None:
    os.mkfifo(pipe := tmp_path / "pipe")
    readers = Queue("readers", [shell("first", f"cat {pipe}"), shell("second", "true")])
    writers = Queue("writers", [shell("writer", f"echo > {pipe}")])
    run = Run(tmp_path, [Phase([readers, writers], 2, 1)])
    assert (run.status, len(run.results)) == (0, 3)


def test_a_failed_essential_job_stops_the_run(tmp_path: Path) -> None:
    run = Run(tmp_path, alone(shell("GPU", "false", essential=True), shell("later", "true")))
    assert (run.status, run.results) == (1, {"GPU": "failed"})
    assert "stopped for want of 'GPU'" in run.summary


def test_a_killed_run_leaves_its_summary_and_its_children_end(tmp_path: Path) -> None:
    code = "from test_gpu_run import *; Run(Path(sys.argv[1]), alone(shard('A.a', 'A.Hangs')), 3)"
    summary = tmp_path / "results/summary.txt"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as runner:
        wait_until(lambda: summary.exists() and "Running\ntests: A.Hangs" in summary.read_text())
        runner.send_signal(signal.SIGKILL)
    assert re.search(r"\ASTILL RUNNING, OR KILLED.*tests +1 +0 +0 +1", summary.read_text(), re.S)
    wait_until(lambda: (tmp_path / "child").exists() and child_is_gone(tmp_path))


def test_a_flood_of_output_is_cut_down(tmp_path: Path) -> None:
    Run(tmp_path, alone(shell("flood", "echo first; seq 500000; echo last")))
    log = (tmp_path / "results/passed.log").read_text()
    assert len(log) < 70_000
    assert re.search(r"\nfirst\n.*\nlast\n", log, re.DOTALL)
