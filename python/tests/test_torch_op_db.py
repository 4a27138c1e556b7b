"""PyTorch's own samples give the same through the routes as without them.

By default this takes a few samples of each operator in f32, and fewer in bf16 and i64. With
TENON_OP_DB=all, as in `scripts/test op-db`, it takes them all, in seven dtypes.
"""

import os

import op_db
import pytest
from against_torch import torch

import tenon.torch

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = {torch.float32: 3, torch.bfloat16: 1, torch.int64: 1}
if os.environ.get("TENON_OP_DB") == "all":
    SAMPLES = dict.fromkeys([*SAMPLES, torch.float64, torch.float16, torch.uint8, torch.bool])


@pytest.mark.parametrize("device", ["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
@pytest.mark.parametrize("dtype", SAMPLES, ids=str)
def test_no_sample_differs(dtype, device):
    tallies = {
        op.full_name: op_db.check(op, dtype, SAMPLES[dtype], device)
        for op in op_db.OPERATORS + op_db.FOREACH
        if op.supports_dtype(dtype, device)
    }
    compared = sum(tally.samples for tally in tallies.values())
    print(f"{compared} calls in {dtype} reached a route")
    assert compared > 500
    assert not {name: tally.differences[:3] for name, tally in tallies.items() if tally.differences}


def test_a_layer_norm_of_one_element_has_no_gradient():
    x, weight = (torch.tensor([v], dtype=torch.float64, requires_grad=True) for v in (-4.827, 3.1))
    with tenon.torch.install(always=True) as routes:
        result = torch.nn.functional.layer_norm(x, (1,), weight)
        result.backward(torch.full_like(x, 3))
    assert "native_layer_norm_backward" in routes.routed
    assert (result.item(), x.grad.item(), weight.grad.item()) == (0, 0, 0)


def test_most_of_what_computes_is_routed():
    count = sum(map(op_db.is_routed, op_db.OPERATORS))
    print(f"{count} of {len(op_db.OPERATORS)} operators reach a route")
    assert count >= 250
