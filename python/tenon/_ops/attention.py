"""Attention, its gradients, and rotary embeddings."""

from typing import Any, Literal, NamedTuple, TypeAlias

from tenon import _core
from tenon._core import Handle
from tenon._hints import asking
from tenon._typing import (
    Array,
    ArrayLike,
    Outputs,
    ScalarLike,
)

__all__ = [
    "AllAttentionGradients",
    "AttentionGradients",
    "AttentionResult",
    "attention",
    "attention_backward",
    "rope",
]

Alignment: TypeAlias = Literal["top_left", "bottom_right"]


class AttentionResult(NamedTuple):
    dst: Array
    lse: Array


class AttentionGradients(NamedTuple):
    grad_q: Array
    grad_k: Array
    grad_v: Array


class AllAttentionGradients(NamedTuple):
    grad_q: Array
    grad_k: Array
    grad_v: Array
    grad_mask: Array | None
    grad_sinks: Array | None


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    q_lengths: ArrayLike | None = None,
    kv_lengths: ArrayLike | None = None,
    q_offsets: ArrayLike | None = None,
    kv_offsets: ArrayLike | None = None,
    alibi_slopes: ArrayLike | None = None,
    sinks: ArrayLike | None = None,
    scale: float | None = None,
    causal: bool = False,
    alignment: Alignment = "top_left",
    window_left: int | None = None,
    window_right: int | None = None,
    softcap: float | None = None,
    dropout: float = 0,
    seed: int = 0,
    offset: ScalarLike | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> AttentionResult:
    """`softmax(scale * q @ k.T + mask) @ v` on `[batch, heads, time, dim]`, and each row's `lse`.

    `scale` defaults to `dim ** -0.5`. `k` and `v` may have fewer heads than `q`. Positions past a
    sample's length are never read. A query with no key to attend to gives 0.

    With `q_offsets`, a batch of 1 holds packed documents. For a KV cache, "bottom_right" puts the
    last query on the last valid key. A query at p sees keys from `p - window_left` to
    `p + window_right`. `dropout` draws from `seed` and `offset`, as the function `dropout` does.
    The manual's page for Attention gives the formula with `softcap`, `alibi_slopes` and `sinks`.

    >>> ones = [[[[1.0], [1.0]]]]
    >>> attention(ones, ones, [[[[2.0], [4.0]]]], causal=True).dst.tolist()
    [[[[2.0], [3.0]]]]
    """
    options = mask, q_lengths, kv_lengths, q_offsets, kv_offsets, alibi_slopes, sinks, offset
    parameters = scale, causal, alignment, window_left, window_right, softcap, dropout, seed
    return _core.Attention((q, k, v, *options), parameters, handle, out, AttentionResult)


def attention_backward(
    grad_dst: ArrayLike,
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    dst: ArrayLike,
    lse: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    q_lengths: ArrayLike | None = None,
    kv_lengths: ArrayLike | None = None,
    q_offsets: ArrayLike | None = None,
    kv_offsets: ArrayLike | None = None,
    alibi_slopes: ArrayLike | None = None,
    sinks: ArrayLike | None = None,
    scale: float | None = None,
    causal: bool = False,
    alignment: Alignment = "top_left",
    window_left: int | None = None,
    window_right: int | None = None,
    softcap: float | None = None,
    dropout: float = 0,
    seed: int = 0,
    offset: ScalarLike | None = None,
    return_grad_mask: bool = False,
    return_grad_sinks: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> Any:
    """The gradients of `attention`, from its arguments and its results.

    It returns AttentionGradients, or AllAttentionGradients if either flag asks for more.

    >>> x = [[[[1.0], [1.0]]]]
    >>> attention_backward(x, x, x, x, *attention(x, x, x)).grad_v.round(6).tolist()
    [[[[1.0], [1.0]]]]
    """
    options = mask, q_lengths, kv_lengths, q_offsets, kv_offsets, alibi_slopes, sinks, offset
    parameters = scale, causal, alignment, window_left, window_right, softcap, dropout, seed
    inputs = grad_dst, q, k, v, dst, lse, *options
    returns = AllAttentionGradients if return_grad_mask or return_grad_sinks else AttentionGradients
    hints = asking(grad_mask=return_grad_mask, grad_sinks=return_grad_sinks)
    return _core.AttentionBackward(inputs, parameters, handle, out, returns, hints=hints)


def rope(
    src: ArrayLike,
    cos: ArrayLike,
    sin: ArrayLike,
    positions: ArrayLike | None = None,
    *,
    interleaved: bool = False,
    inverse: bool = False,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Rotary embedding of `[batch, heads, time, dim]`, by tables of `[positions, pairs]`.

    Pair i is dimensions `i` and `pairs + i`, or with `interleaved` `2 * i` and `2 * i + 1`. The
    rest are copied. `positions` broadcasts to `[batch, time]`. `inverse` gives the gradient, and
    `out=src` works in place.

    >>> rope([[[[1.0, 2.0, 3.0]]]], [[0.0]], [[1.0]]).tolist()
    [[[[-2.0, 1.0, 3.0]]]]
    """
    return _core.Rope((src, cos, sin, positions), (interleaved, inverse), handle, out)
