"""The options of the language and recommender operators, against PyTorch."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, exact, gradients, torch

import tenon

functional = torch.nn.functional


@each_dtype
@pytest.mark.parametrize("tokens", [40, 700])
def test_attention_with_every_option(call, dtype, tokens):
    draw = Draw(dtype)
    q, grad = draw(1, 4, tokens, 16), draw(1, 4, tokens, 16)
    k, v, mask, sinks = (
        draw(1, 2, tokens, 16),
        draw(1, 2, tokens, 16),
        draw(tokens, tokens),
        draw(4),
    )
    offsets, slopes = np.array([0, 3, tokens // 3, tokens]), np.float32([0.5, 0.1, 0.01, 0])
    options = {"q_offsets": offsets, "alibi_slopes": slopes, "sinks": sinks, "softcap": 2}
    options |= {"window_left": tokens // 5, "window_right": 2}

    leaves = exact([q, k, v, mask, sinks])
    places = torch.arange(tokens)
    behind = places[:, None] - places
    document = torch.bucketize(places, torch.tensor(offsets), right=True)
    seen = (document[:, None] == document) & (behind >= -2) & (behind <= tokens // 5)
    keys, values = (x.repeat_interleave(2, 1) for x in leaves[1:3])
    scores = 2 * (leaves[0] @ keys.mT / 4 / 2).tanh() + leaves[3]
    scores = (scores - exact(slopes)[:, None, None] * behind.abs()).where(seen, -torch.inf)
    with_sink = torch.cat([scores, leaves[4][:, None, None].expand(1, 4, tokens, 1)], -1)
    expected = with_sink.softmax(-1)[..., :-1] @ values

    dst, lse = call(tenon.attention, q, k, v, mask, **options)
    check([dst, lse], [expected, with_sink.logsumexp(-1)], dtype)
    wanted = {"return_grad_mask": True, "return_grad_sinks": True}
    found = call(tenon.attention_backward, grad, q, k, v, dst, lse, mask, **options, **wanted)
    found, exactly = list(found), list(gradients(expected, leaves, grad))
    assert not found[3][~seen.numpy()].any()
    found[3], exactly[3] = found[3][seen.numpy()], exactly[3][seen]
    check(found, exactly, dtype, from_rounded=True)


def test_attention_drops_its_share_and_draws_afresh(call):
    zeros, identity = np.zeros((2, 2, 128, 8), np.float32), np.eye(128, dtype=np.float32)
    values = np.tile(identity, (2, 2, 1, 1))
    first, second = (
        call(tenon.attention, zeros, zeros, values, dropout=0.25, seed=7, offset=step)[0] * 128
        for step in (0, 1)
    )
    np.testing.assert_allclose(first[first != 0], 4 / 3, rtol=1e-5)
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.01)
    for one, other in ((first, second), (first[0], first[1]), (first[:, 0], first[:, 1])):
        assert np.mean((one == 0) & (other == 0)) == pytest.approx(0.25**2, abs=0.01)


@each_dtype
@pytest.mark.parametrize("is_soft", [False, True])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_class_weights_and_soft_labels(call, dtype, is_soft, smoothing):
    draw = Draw(dtype)
    logits, weight = draw(6, 21, 9), draw(21, positive=True)
    labels = draw(6, 21, 9, positive=True) if is_soft else draw.rng.integers(21, size=(6, 9))
    x = exact(logits)
    expected = functional.cross_entropy(
        x, exact(labels), exact(weight).detach(), label_smoothing=smoothing
    )
    options = {"axis": 1, "weight": weight, "label_smoothing": smoothing, "return_grad": True}
    found = call(tenon.cross_entropy, logits, labels, **options)
    check(found, [expected, *torch.autograd.grad(expected, x)], dtype)


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize("method", ["SGD", "Adagrad", "SparseAdam"])
def test_sparse_optimizers_follow_pytorch(call, method):
    draw = Draw("float32")
    table = draw(50, 19)
    parameter = exact(table)
    optimizer = getattr(torch.optim, method)([parameter], lr=0.1)
    state = [np.zeros_like(table) for _ in range(["SGD", "Adagrad", "SparseAdam"].index(method))]
    function = getattr(tenon, f"sparse_{method.removeprefix('Sparse').lower()}")
    for step in range(4):
        index, rows = draw.rng.integers(50, size=(3, 11)), draw(3, 11, 19)
        optimizer.zero_grad()
        functional.embedding(exact(index), parameter, sparse=True).backward(exact(rows))
        optimizer.step()
        counting = {"step": step} if method == "SparseAdam" else {}
        result = call(function, table, *state, index, rows, learning_rate=0.1, **counting)
        table, *state = result[: 1 + len(state)] if state else [result]
    check(table, parameter, "float32")


def test_a_layer_of_experts_is_routed_with_its_gradients():
    def layer():
        torch.manual_seed(0)
        rows = torch.randn(48, 32, requires_grad=True)
        weights = torch.randn(4, 16, 32, requires_grad=True)
        result = torch._grouped_mm(rows, weights.mT, torch.tensor([8, 8, 20, 48]).int())
        return result, *torch.autograd.grad(result, [rows, weights], torch.randn_like(result))

    expected = layer()
    with tenon.torch.install(always=True) as routes:
        found = layer()
        assert routes.routed["_grouped_mm"] == 3
    torch.testing.assert_close(found, expected)
