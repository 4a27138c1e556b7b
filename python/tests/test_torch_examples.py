"""The C++ examples: they follow PyTorch, allocate once, run on the emulator, and name a bad file.

TENON_EXAMPLES names their directory, if it is not that of the release build.
"""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from against_torch import torch

ROOT = Path(__file__).parents[2]
EXAMPLES = Path(os.environ.get("TENON_EXAMPLES", ROOT / "build/release/examples"))
TEXT = ROOT / "LICENSE"
sys.path.append(str(ROOT / "bench"))

from peers import twins  # noqa: E402


def run(program, *arguments):
    if not (EXAMPLES / program).exists():
        pytest.skip(f"{program} is not built")
    command = [EXAMPLES / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.fixture
def images(tmp_path):
    """A few samples in the files of Fashion-MNIST. Their brightness tells their class."""
    rng = np.random.default_rng(0)
    for part, count in (("train", 600), ("t10k", 4)):
        classes = rng.integers(10, size=count)
        pixels = rng.integers(100, size=(count, 28, 28)) + 15 * classes[:, None, None]
        write_idx(tmp_path / f"{part}-images-idx3-ubyte.gz", pixels)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte.gz", classes)
    return tmp_path


def train(program, data, trace, *options):
    result = run(program, data, "--trace", trace, *options)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Allocations after the first: 0." in result.stdout
    return {file.name: torch.from_numpy(np.fromfile(file, np.float32)) for file in trace.iterdir()}


@pytest.mark.parametrize(
    ("program", "size", "twin", "batch"),
    [
        (
            "fashion_resnet",
            "small",
            lambda: twins.ResNet(1, 10, [16, 32, 64], False),
            (128, 1, 28, 28),
        ),
        ("fashion_resnet", "tiny", lambda: twins.ResNet(1, 10, [4, 8], True), (4, 1, 28, 28)),
        ("byte_gpt", "small", lambda: twins.Gpt(256, 128, 128, 4, 4), (16, 128)),
    ],
)
def test_the_loss_follows_pytorch_for_20_steps(program, size, twin, batch, images):
    data = TEXT if program == "byte_gpt" else images
    trace = train(program, data, images / "trace", "--size", size, "--steps", 20)
    model = twin()
    assert len(trace["weights"]) == sum(p.numel() for p in model.parameters())
    torch.nn.utils.vector_to_parameters(trace["weights"], model.parameters())
    step = twins.stepper(model)
    inputs = trace["batch0"].view(20, *batch).long()
    labels = trace["batch1"].view(20, -1).long()
    losses = [step(*each) for each in zip(inputs, labels, trace["rates"].tolist(), strict=True)]
    torch.testing.assert_close(trace["losses"], torch.stack(losses), rtol=0, atol=1e-3)
    assert size == "tiny" or losses[-1] < 0.8 * losses[0]


def test_the_decoder_with_experts_follows_pytorch(tmp_path):
    trace = train("moe_decoder", TEXT, tmp_path, "--steps", 6)
    model = twins.Decoder(128, 128, 4, 2, 128, 8, blocks=4)
    assert len(trace["weights"]) == sum(p.numel() for p in model.parameters())
    torch.nn.utils.vector_to_parameters(trace["weights"], model.parameters())
    step = twins.stepper(model)
    tokens, labels, offsets = (trace[f"batch{i}"].view(6, -1).long() for i in range(3))
    batches = zip(zip(tokens, offsets, strict=True), labels, trace["rates"].tolist(), strict=True)
    losses = torch.stack([step(*each) for each in batches])
    torch.testing.assert_close(trace["losses"], losses, rtol=0, atol=1e-3)


def test_the_decoder_generates_what_it_has_learned(tmp_path):
    """The letter after each space depends on the word before, which only the cache holds."""
    path = tmp_path / "text"
    path.write_text("ab cd ef " * 50)
    output = run("moe_decoder", path, "--size", "tiny", "--steps", 1500).stdout
    sample = output.partition("A sample:\n")[2].removesuffix("\n")
    assert len(sample) == 32
    assert sample in path.read_text()


@pytest.mark.parametrize("program", ["fashion_resnet", "byte_gpt", "moe_decoder"])
def test_a_captured_step_in_bfloat16_follows_the_cpu(program, images):
    data, options = (
        images if program == "fashion_resnet" else TEXT,
        ("--size", "tiny", "--steps", 6),
    )
    on_cpu = train(program, data, images / "cpu", *options)
    on_gpu = program if torch.cuda.is_available() else f"{program}_emulated"
    captured = train(on_gpu, data, images / "gpu", *options, "--device", "cuda")
    torch.testing.assert_close(captured["losses"], on_cpu["losses"], rtol=0.01, atol=0)


def test_the_gpt_prints_a_sample():
    assert re.search(r"A sample:\n.{20}", run("byte_gpt", TEXT, "--size", "tiny").stdout, re.DOTALL)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "cannot be opened"), (b"", "is empty"), (b"abc", "has 3 bytes")],
)
def test_a_bad_text_is_named(content, complaint, tmp_path):
    path = tmp_path / "text"
    if content is not None:
        path.write_bytes(content)
    result = run("byte_gpt", path)
    assert result.returncode == 1
    assert f"{path} {complaint}" in result.stderr


@pytest.mark.parametrize(
    ("kept", "complaint"), [(None, "cannot be opened"), (0, "is empty"), (100, "is truncated")]
)
def test_a_bad_file_of_images_is_named(kept, complaint, images):
    path = images / "t10k-images-idx3-ubyte.gz"
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    result = run("fashion_resnet", images)
    assert result.returncode == 1
    assert f"{path} {complaint}" in result.stderr


def test_a_bad_option_is_named():
    result = run("fashion_resnet", "--steps", "0")
    assert result.returncode == 2
    assert "--steps must be a positive number, not '0'" in result.stderr
