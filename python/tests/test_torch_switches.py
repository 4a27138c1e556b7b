"""On a GPU, a routed call follows the switches that PyTorch's own kernel would."""

from collections.abc import Iterator
from typing import Any

import pytest
from against_torch import torch

import tenon.torch
from tenon.torch import _routing

F, backends = torch.nn.functional, torch.backends
Options = dict[str, tuple[bool, bool]]


def train_each_kind() -> None:
    x = torch.ones(2, 2, 4, 8, dtype=torch.bfloat16, requires_grad=True)
    F.conv2d(x, x[:, :, :1, :1].detach()).sum().backward()
    F.scaled_dot_product_attention(x, x, x).sum().backward()
    x[0, 0] @ x[0, 0].T


def options_on_a_gpu() -> Options:
    """For each routed operator, `allow_tf32` and `allow_nondeterministic`. The bridge is told that
    the tensors are on a GPU, and gets a CPU handle for the one that it then asks for."""
    asked: list[tuple[bool, bool]] = []
    found: Options = {}

    def handle(_device: int, options: tuple[bool, bool]) -> tenon.Handle:
        asked.append(tuple(options))
        return tenon.Handle.x86()

    class Recorder(_routing.Log):
        def __torch_dispatch__(self, op: Any, *arguments: Any, **keywords: Any) -> Any:
            asked.clear()
            result = super().__torch_dispatch__(op, *arguments, **keywords)
            if asked:
                name = op.overloadpacket.__name__
                found[name.replace("_scaled_dot_product_flash_", "").replace("_for_cpu", "")] = (
                    asked[0]
                )
            return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_routing, "_device_of", lambda _: torch.device("cuda", 0))
        patch.setattr(_routing, "_gpu_handle", handle)
        with Recorder(tenon.torch.OPERATORS):
            train_each_kind()
    return found


def expected(
    convolution: tuple[bool, bool] | None = (True, True),
    attention: tuple[bool, bool] | None = (False, True),
    mm: tuple[bool, bool] = (False, True),
) -> Options:
    """None stands for an operator that is left to PyTorch."""
    kinds = {"convolution": convolution, "attention": attention}
    both_ways = {name + way: x for name, x in kinds.items() if x for way in ("", "_backward")}
    return {**both_ways, "mm": mm}


STRICT, TF32 = (False, True), (True, True)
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
    "backends.cudnn.deterministic = True": expected(convolution=(True, False)),
    "torch.use_deterministic_algorithms(True)": expected(
        (True, False), (False, False), (False, False)
    ),
    "backends.cudnn.enabled = False": expected(convolution=None),
    "backends.cuda.enable_cudnn_sdp(False)": expected(attention=None),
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
    assert len(log.routed) == len(expected()), "a GPU's switch has reached the CPU"
