"""Attention, and its gradients."""

from typing import NamedTuple

from tenon import _core
from tenon._core import Handle
from tenon._typing import (
    Array,
    ArrayLike,
    Outputs,
)

__all__ = ["AttentionGradients", "AttentionResult", "attention", "attention_backward"]


class AttentionResult(NamedTuple):
    dst: Array
    lse: Array


class AttentionGradients(NamedTuple):
    grad_q: Array
    grad_k: Array
    grad_v: Array


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    q_lengths: ArrayLike | None = None,
    kv_lengths: ArrayLike | None = None,
    scale: float | None = None,
    causal: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> AttentionResult:
    """`softmax(scale * q @ k.T + mask) @ v` on `[batch, heads, time, dim]`, and each row's `lse`.

    `scale` defaults to `dim ** -0.5`. `k` and `v` may have fewer heads than `q`. Positions past a
    sample's length are never read. A query with no key to attend to gives 0.

    >>> ones = [[[[1.0], [1.0]]]]
    >>> attention(ones, ones, [[[[2.0], [4.0]]]], causal=True).dst.tolist()
    [[[[2.0], [3.0]]]]
    """
    inputs = q, k, v, mask, q_lengths, kv_lengths
    return _core.Attention(inputs, (scale, causal), handle, out, AttentionResult)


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
    scale: float | None = None,
    causal: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> AttentionGradients:
    """The gradients of `attention`, from its arguments and its results.

    >>> x = [[[[1.0], [1.0]]]]
    >>> attention_backward(x, x, x, x, *attention(x, x, x)).grad_v.round(6).tolist()
    [[[[1.0], [1.0]]]]
    """
    inputs = grad_dst, q, k, v, dst, lse, mask, q_lengths, kv_lengths
    return _core.AttentionBackward(inputs, (scale, causal), handle, out, AttentionGradients)
