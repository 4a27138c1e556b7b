"""Lstm and Gru against PyTorch, as functions and as the routes of nn.LSTM and nn.GRU."""

import contextlib

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, exact, torch
from torch.autograd import forward_ad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import tenon
from tenon.torch import enable, install

each_cell = pytest.mark.parametrize("cell", ["lstm", "gru"])
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
LENGTHS = [3, 7, 1, 7, 5]


def module_of(cell, *sizes, **options):
    torch.manual_seed(0)
    return getattr(torch.nn, cell.upper())(*sizes, **options)


def results_of(module, x, states=None, lengths=None):
    """dst and each final state."""
    if lengths is not None:
        x = pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=False)
    dst, finals = module(x, states if states is None or len(states) == 2 else states[0])
    if lengths is not None:
        dst = pad_packed_sequence(dst, module.batch_first)[0]
    return [dst, *(finals if isinstance(finals, tuple) else [finals])]


@each_cell
@each_dtype
@pytest.mark.parametrize(("directions", "lengths"), [(1, None), (2, LENGTHS)])
def test_functions(call, cell, dtype, directions, lengths):
    draw, hidden = Draw(dtype), 70
    module = module_of(cell, 9, hidden, bidirectional=directions == 2).to(getattr(torch, dtype))
    parameters = list(module.double().parameters())
    weights = [torch.stack(parameters[i::4]).detach().numpy().astype(draw.dtype) for i in range(4)]
    src = draw(5, 7, 9).swapaxes(0, 1)
    states = [draw(directions, 5, hidden) for _ in range(2 if cell == "lstm" else 1)]
    options = {} if lengths is None else {"lengths": np.array(lengths)}
    *results, saved = call(
        getattr(tenon, cell), src, *weights, *states, return_saved=True, **options
    )
    x, initial = exact((src, states))
    expected = results_of(module, x, initial, lengths)
    check(results, expected, dtype)
    assert results[0].swapaxes(0, 1).flags.c_contiguous

    seeds = [draw(*each.shape) for each in results]
    options |= dict(zip(["grad_final_h", "grad_final_c"], seeds[1:], strict=False))
    arguments = seeds[0], src, *weights[:2], saved, states[0]
    backward = getattr(tenon, f"{cell}_backward")
    actual = call(backward, *arguments, return_grad_initial=True, **options)
    of_x, *rest = torch.autograd.grad(expected, [x, *parameters, *initial], exact(seeds))
    of_weights = [torch.stack(rest[i : len(parameters) : 4]) for i in range(4)]
    check(actual, [of_x, *of_weights, *rest[len(parameters) :]], dtype, from_rounded=True)


def matches_stock(cell, compute, routed=1, **tolerances):
    torch.manual_seed(1)
    expected = compute()
    torch.manual_seed(1)
    with install(only=cell) as routes:
        actual = compute()
    torch.testing.assert_close(actual, expected, **tolerances)
    assert routes.routed == ({cell: routed} if routed else {})
    return routes


@each_cell
@pytest.mark.parametrize("lengths", [None, LENGTHS], ids=["padded", "packed"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": False, "batch_first": True},
        {"num_layers": 3, "bidirectional": True, "dropout": 0.25},
    ],
    ids=["plain", "batch-first", "deep"],
)
def test_training_is_routed(cell, lengths, options):
    module = module_of(cell, 4, 6, **options)
    depth = module.num_layers * (1 + module.bidirectional)

    def step():
        x = torch.randn((5, 7, 4) if module.batch_first else (7, 5, 4), requires_grad=True)
        states = [torch.randn(depth, 5, 6, requires_grad=True) for _ in range(1 + (cell == "lstm"))]
        results = results_of(module, x, states, lengths)
        loss = sum(each.sin().sum() for each in results)
        inputs = [x, *states, *module.parameters()]
        return results, results[0].stride(), torch.autograd.grad(loss, inputs)

    matches_stock(cell, step, rtol=1e-4, atol=1e-5)


@each_cell
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_is_routed(cell, mode):
    module = module_of(cell, 4, 6, num_layers=2, dropout=0.5).eval()
    matches_stock(cell, mode()(lambda: results_of(module, torch.randn(7, 4))))


@each_cell
def test_a_gradient_from_the_final_state_alone(cell):
    module = module_of(cell, 4, 6)

    def step():
        loss = results_of(module, torch.randn(7, 2, 4))[-1].sum()
        return torch.autograd.grad(loss, list(module.parameters()))

    matches_stock(cell, step)


def test_the_result_can_be_changed_in_place():
    module = module_of("gru", 4, 6)

    def step():
        loss = module(torch.randn(7, 2, 4))[0].relu_().sum()
        return torch.autograd.grad(loss, module.weight_hh_l0)

    matches_stock("gru", step)


@each_cell
@pytest.mark.parametrize("lengths", [None, LENGTHS], ids=["padded", "packed"])
def test_second_and_batched_gradients(cell, lengths):
    module = module_of(cell, 6, 6).double()

    def step():
        x = torch.randn(7, 5, 6, dtype=torch.float64, requires_grad=True)
        dst = results_of(module, results_of(module, x, None, lengths)[0])[0]
        inputs = [x, *module.parameters()]
        first = torch.autograd.grad(dst.square().sum(), inputs, create_graph=True)
        seeds = torch.randn(2, *dst.shape, dtype=torch.float64)
        many = torch.autograd.grad(dst, inputs[1], seeds, retain_graph=True, is_grads_batched=True)
        return first, many, torch.autograd.grad(sum(g.square().sum() for g in first), inputs)

    matches_stock(cell, step, routed=2)


@each_cell
def test_checkpointing(cell):
    module = module_of(cell, 4, 6, num_layers=2, dropout=0.5)

    def step():
        block = lambda x: module(x)[0].sin()  # noqa: E731
        dst = checkpoint(block, torch.randn(7, 2, 4), use_reentrant=False)
        return torch.autograd.grad(dst.sum(), list(module.parameters()))

    matches_stock(cell, step, routed=2)


@each_cell
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("lengths", [None, LENGTHS], ids=["padded", "packed"])
def test_autocast(cell, dtype, lengths):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("PyTorch's own LSTM fails under autocast on this processor")
    module = module_of(cell, 4, 6)

    def step():
        with torch.autocast("cpu"):
            results = results_of(module, torch.randn(7, 5, 4).to(dtype), None, lengths)
        return results, torch.autograd.grad(results[0].mean(), list(module.parameters()))

    matches_stock(cell, step, rtol=0.03, atol=0.01)


@each_cell
def test_transforms_and_modes_are_left_to_pytorch(cell):
    module, x = module_of(cell, 4, 6).double(), torch.randn(3, 2, 4, dtype=torch.float64)

    def transformed():
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(module(forward_ad.make_dual(x, x))[0]).tangent
        with FlopCounterMode(display=False) as counter:
            module(x)
        return tangent, counter.get_total_flops(), torch.func.grad(lambda y: module(y)[0].sum())(x)

    assert matches_stock(cell, transformed, routed=0).declined == {cell: 3}


@each_cell
@pytest.mark.skipif(torch.__version__ < "2.10", reason="PyTorch 2.9 cannot export these modules")
@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_exporting_keeps_the_operator(cell):
    module, x = module_of(cell, 4, 6), torch.randn(3, 2, 4)
    with install(only=cell):
        exported = torch.export.export(module, (x,))
    assert f"aten.{cell}" in str(exported.graph)
    torch.testing.assert_close(exported.module()(2 * x), module(2 * x))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_projections_are_declined_and_errors_are_pytorchs():
    module = module_of("lstm", 4, 6, proj_size=3)
    routes = matches_stock("lstm", lambda: module(torch.randn(3, 2, 4)), routed=0)
    assert routes.declined == {"lstm": 1}

    weights, messages = list(module_of("gru", 4, 6).parameters()), []
    for routing in (contextlib.nullcontext, install):
        with routing(), pytest.raises(RuntimeError) as error:
            torch.gru(torch.ones(3, 2, 5), torch.ones(1, 2, 6), weights, True, 1, 0, *[False] * 3)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


@each_cell
def test_enable_counts_the_layer(cell):
    module = module_of(cell, 4, 6)
    with enable(only=cell) as log:
        module(torch.randn(3, 2, 4))[0].sum().backward()
    assert log.routed == {cell: 1}
    assert "mm" not in log.fallbacks
