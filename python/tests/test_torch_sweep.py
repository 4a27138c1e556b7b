"""The sweep of bench/peers has a spec for every operator, and Tenon agrees with PyTorch on them."""

import sys
from pathlib import Path

import pytest
from against_torch import torch  # noqa: F401

import tenon

sys.path.append(str(Path(__file__).parents[2] / "bench"))
pytest.importorskip("scipy")
pytest.importorskip("tqdm")

from peers.sweep import SPECS, run


def test_every_operator_has_a_spec():
    assert set(SPECS) == {schema.name for schema in tenon.operators()}


@pytest.mark.filterwarnings("ignore:.* in beta", "ignore:Sparse invariant checks")
@pytest.mark.parametrize("operator", SPECS)
def test_small_draws_agree_with_pytorch(operator):
    draws = list(run.cases(0, lambda label: label.startswith(f"{operator}."), most=30_000))
    assert draws
    for _, draw in draws:
        run.check(SPECS[operator].draw(draw), tenon.Handle.x86())
