"""On a GPU, a routed call follows the switches that PyTorch's own kernel would."""

from collections.abc import Iterator

import pytest
from against_torch import torch

import tenon.torch
from tenon.torch._shim import shim

F, backends = torch.nn.functional, torch.backends
Options = dict[str, str]


def train_each_kind() -> None:
    x = torch.ones(2, 2, 4, 8, dtype=torch.bfloat16, requires_grad=True)
    F.conv2d(x, x[:, :, :1, :1].detach()).sum().backward()
    F.scaled_dot_product_attention(x, x, x).sum().backward()
    x[0, 0] @ x[0, 0].T


def test_recurrent_layers_follow_the_switch_of_cudnn():
    def options():
        return shim().tenon_torch_gpu_options(3, False).decode()

    assert options() == TF32
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert options() == STRICT
    with torch.backends.cudnn.flags(enabled=False, allow_tf32=True):
        assert options() == STRICT


def options_on_a_gpu() -> Options:
    """For the shim's three groups of operators, on 16-bit floats."""
    groups = enumerate(["mm", "convolution", "attention"])
    return {name: shim().tenon_torch_gpu_options(i, True).decode() for i, name in groups}


STRICT, TF32, LEFT = "no TF32, not repeatable", "TF32, not repeatable", "left to PyTorch"
REPEATABLE = "no TF32, repeatable"


def expected(convolution: str = TF32, attention: str = STRICT, mm: str = STRICT) -> Options:
    return {"convolution": convolution, "attention": attention, "mm": mm}


SWITCHES = {
    "pass": expected(),
    "backends.cudnn.allow_tf32 = False": expected(convolution=STRICT),
    "backends.cudnn.conv.fp32_precision = 'ieee'": expected(convolution=STRICT),
    "backends.cudnn.rnn.fp32_precision = 'ieee'": expected(),
    "backends.cuda.matmul.allow_tf32 = True": expected(mm=TF32),
    "backends.cuda.matmul.fp32_precision = 'tf32'": expected(mm=TF32),
    "torch.set_float32_matmul_precision('high')": expected(mm=TF32),
    "backends.fp32_precision = 'tf32'": expected(mm=TF32),
    "backends.mkldnn.matmul.fp32_precision = 'bf16'": expected(),
    "backends.cudnn.deterministic = True": expected(convolution="TF32, repeatable"),
    "torch.use_deterministic_algorithms(True)": expected(
        "TF32, repeatable", REPEATABLE, REPEATABLE
    ),
    "backends.cudnn.enabled = False": expected(convolution=LEFT),
    "backends.cuda.enable_cudnn_sdp(False)": expected(attention=LEFT),
}


@pytest.fixture(autouse=True)
def _restore_defaults() -> Iterator[None]:
    yield
    torch.set_float32_matmul_precision("highest")
    for part in (backends, backends.cuda.matmul, backends.mkldnn.matmul):
        part.fp32_precision = "none"
    backends.cudnn.allow_tf32 = backends.cudnn.enabled = True
    backends.cudnn.deterministic = False
    backends.cuda.enable_cudnn_sdp(True)
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_operator_follows_its_own_switches(switch: str) -> None:
    exec(switch)
    assert options_on_a_gpu() == SWITCHES[switch]
    with tenon.torch.enable() as log:
        train_each_kind()
    dense = [name for name in log.routed if name.startswith(("mm", "convolution", "_scaled"))]
    assert len(dense) == 5, "a GPU's switch has reached the CPU"
