"""The size of the bundle, and what the host makes of it."""

import gzip
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_host import ROOT, bundle
from gpu_host.budget import add_dataset
from gpu_host.bundle import BundleError, Manifest
from gpu_host.jobs import BadOutputError, Job, Listing
from gpu_host.shards import Shard
from gpu_host.stages import DEFAULT_STAGES, STAGES, Plan

PIXELS = random.Random(0).randbytes(1000 * 10 * 10)
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def dataset(tmp_path: Path) -> Path:
    for part, count in (("train", 1000), ("t10k", 10)):
        images = struct.pack(">4I", 0x803, count, 10, 10) + PIXELS[: count * 100]
        labels = struct.pack(">2I", 0x801, count) + bytes(count)
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    return tmp_path


@pytest.mark.parametrize(("room", "least", "most"), [(200_000, 1000, 1000), (50_000, 450, 499)])
def test_the_training_set_is_cut_to_fit(dataset: Path, room: int, least: int, most: int) -> None:
    count, _ = add_dataset(dataset, packed := dataset / "packed", room, fewest=100)
    assert least <= count <= most
    assert sum(path.stat().st_size for path in packed.iterdir()) <= room
    images = gzip.decompress((packed / "train-images-idx3-ubyte.gz").read_bytes())
    assert images == struct.pack(">4I", 0x803, count, 10, 10) + PIXELS[: count * 100]
    labels = gzip.decompress((packed / "train-labels-idx1-ubyte.gz").read_bytes())
    assert labels == struct.pack(">2I", 0x801, count) + bytes(count)


def test_a_bundle_with_no_room_for_the_demo_is_refused(dataset: Path) -> None:
    with pytest.raises(BundleError, match="too large, even with only 100 training images"):
        add_dataset(dataset, dataset / "packed", 10_000, fewest=100)


@pytest.mark.parametrize(("content", "complaint"), [(None, "is missing"), (b"\xfd7zXZ", "damaged")])
def test_a_bad_archive_is_named(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, content: bytes | None, complaint: str
) -> None:
    monkeypatch.setattr(bundle, "PACKED", tmp_path)
    monkeypatch.setattr(bundle, "UNPACKED", tmp_path / "unpacked")
    if content:
        (tmp_path / bundle.ARCHIVE).write_bytes(content)
    with pytest.raises(BundleError, match=complaint):
        bundle.unpack()


def test_the_wheels_come_before_the_system(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    wheels = [tmp_path / "nvidia" / name / "lib" for name in ("cu13", "cudnn")]
    for folder in wheels:
        folder.mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setenv("LD_LIBRARY_PATH", "/system")
    found = bundle.environment()["LD_LIBRARY_PATH"].split(os.pathsep)
    assert found == [str(bundle.UNPACKED / "lib"), *map(str, wheels), "/system"]


def queues(*stages: str, python: str = PYTHON, rows: str | None = None) -> dict[str, list[Job]]:
    """What a run on a GPU host with 16 cores would start with."""
    plan = Plan(list(stages), Manifest("abc", "90", "13", python, False), 16, rows, False, False)
    return {queue.name: queue.jobs for phase in plan.phases() for queue in phase.queues}


def first_shard(listing: Job, output: str = "A.\n  check/cuda") -> Shard:
    assert isinstance(listing, Listing)
    shard = listing.plan(output)[0]
    assert isinstance(shard, Shard)
    return shard


def test_every_stage_has_work() -> None:
    assert all(queues(stage) for stage in STAGES if stage != "build")
    with pytest.raises(BundleError, match="scripts/gpu-bundle --with-build-files"):
        queues("build")


def test_the_benchmarks_come_before_the_sanitizers() -> None:
    order = list(queues(*DEFAULT_STAGES))
    names = ["smoke", "tests/gpu", "bench", "examples", "memcheck/generated", "scaling/16"]
    assert sorted(names, key=order.index) == names


def test_filter_picks_the_only_rows() -> None:
    ((listing,),) = queues("bench", rows="Softmax").values()
    assert listing.command[-1] == "--benchmark_filter=Softmax"


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_each_sanitizer_gets_bare_memory(tool: str) -> None:
    shard = first_shard(queues("sanitizer")[f"{tool}/all"][0])
    assert shard.command[:2] == ["compute-sanitizer", f"--tool={tool}"]
    assert shard.env["TENON_BARE_MEMORY"] == shard.env["TENON_REQUIRE_GPU"] == "1"


@pytest.mark.parametrize(
    ("name", "reason", "status"),
    [
        ("CudaVendors.TakeTheUsualLayers", "any reason", "failed"),
        ("CudaStreams.Other", "libcublasLt.so.13 could not be loaded", "failed"),
        ("test_torch.py::test[cuda]", "Skipped: PyTorch sees no GPU", "failed"),
        ("CudaStreams.AnotherDevice", "this needs two GPUs", "skipped"),
        ("CudaWithoutDriver.TheProgramStarts", "this machine has a GPU", "skipped"),
    ],
)
def test_which_skips_are_failures(name: str, reason: str, status: str) -> None:
    shard = first_shard(queues("tests")["tests/gpu"][0])
    lines = [f"[ RUN      ] {name}", "vendors_test.cpp:1: Skipped", reason, f"[  SKIPPED ] {name}"]
    assert [result.status for line in lines for result in shard.read(line)] == [status]


def test_the_demo_must_learn() -> None:
    (demo,) = queues("demo")["demo"]
    assert demo.figures("Test accuracy: 91.50%") == "Test accuracy: 91.50%"
    with pytest.raises(BadOutputError, match="at least 85%"):
        demo.figures("Test accuracy: 10.00%")


def test_a_bundle_for_another_python_says_so() -> None:
    (job,) = queues("python", python="3.0")["python"]
    result = subprocess.run(job.command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert f"is for Python 3.0, and this is {PYTHON}" in result.stderr


@pytest.mark.parametrize(
    ("word", "complaint"), [("test", "there is no stage 'test'"), ("--seconds=0", "positive")]
)
def test_bad_usage_is_named(word: str, complaint: str) -> None:
    command = [str(ROOT / "scripts/gpu-run"), word]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert complaint in result.stderr
