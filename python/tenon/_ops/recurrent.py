"""Recurrent layers and their gradients."""

from typing import NamedTuple

from tenon import _core
from tenon._core import Handle
from tenon._hints import asking
from tenon._typing import Array, ArrayLike, Outputs

__all__ = [
    "GruGradients",
    "GruResult",
    "LstmGradients",
    "LstmResult",
    "gru",
    "gru_backward",
    "lstm",
    "lstm_backward",
]


class LstmResult(NamedTuple):
    dst: Array
    final_h: Array
    final_c: Array
    saved: Array | None


class LstmGradients(NamedTuple):
    grad_src: Array | None
    grad_weight_ih: Array
    grad_weight_hh: Array
    grad_bias_ih: Array | None
    grad_bias_hh: Array | None
    grad_initial_h: Array | None
    grad_initial_c: Array | None


class GruResult(NamedTuple):
    dst: Array
    final_h: Array
    saved: Array | None


class GruGradients(NamedTuple):
    grad_src: Array | None
    grad_weight_ih: Array
    grad_weight_hh: Array
    grad_bias_ih: Array | None
    grad_bias_hh: Array | None
    grad_initial_h: Array | None


def lstm(
    src: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike | None = None,
    bias_hh: ArrayLike | None = None,
    initial_h: ArrayLike | None = None,
    initial_c: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    reverse: bool = False,
    return_saved: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> LstmResult:
    """One LSTM layer over `[time, batch, inputs]`, with its final state.

    The weights and biases are PyTorch's, stacked along a first axis of 1 or 2 directions. The
    second direction goes backwards from each sequence's own end, and `reverse` swaps the two. The
    states are `[directions, batch, hidden]`. Past a sequence's length, `dst` is 0. `return_saved`
    asks for what `lstm_backward` needs.

    >>> weight = [[[0.0], [0.0], [0.0], [0.0]]]
    >>> lstm([[[1.0]], [[1.0]]], weight, weight, initial_c=[[[8.0]]]).final_c.tolist()
    [[[2.0]]]
    """
    inputs = src, weight_ih, weight_hh, bias_ih, bias_hh, initial_h, initial_c, lengths
    return _core.Lstm(inputs, (reverse,), handle, out, LstmResult, hints=asking(saved=return_saved))


def lstm_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    saved: ArrayLike,
    initial_h: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    grad_final_h: ArrayLike | None = None,
    grad_final_c: ArrayLike | None = None,
    reverse: bool = False,
    return_grad_src: bool = True,
    return_grad_bias: bool = True,
    return_grad_initial: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> LstmGradients:
    """The gradients of `lstm`, from its arguments and its `saved`.

    >>> x, weight = [[[1.0]]], [[[0.0], [0.0], [0.0], [0.0]]]
    >>> saved = lstm(x, weight, weight, return_saved=True).saved
    >>> lstm_backward(x, x, weight, weight, saved).grad_bias_ih.tolist()
    [[0.0, 0.0, 0.25, 0.0]]
    """
    options = initial_h, lengths, grad_final_h, grad_final_c
    inputs = grad_dst, src, weight_ih, weight_hh, saved, *options
    hints = asking(
        grad_src=return_grad_src,
        grad_bias_ih=return_grad_bias,
        grad_bias_hh=return_grad_bias,
        grad_initial_h=return_grad_initial,
        grad_initial_c=return_grad_initial,
    )
    return _core.LstmBackward(inputs, (reverse,), handle, out, LstmGradients, hints=hints)


def gru(
    src: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike | None = None,
    bias_hh: ArrayLike | None = None,
    initial_h: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    reverse: bool = False,
    return_saved: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> GruResult:
    """One GRU layer in PyTorch's form. Its arguments are as those of `lstm`.

    >>> weight = [[[0.0], [0.0], [0.0]]]
    >>> gru([[[1.0]], [[1.0]]], weight, weight, initial_h=[[[8.0]]]).dst.tolist()
    [[[4.0]], [[2.0]]]
    """
    inputs = src, weight_ih, weight_hh, bias_ih, bias_hh, initial_h, lengths
    return _core.Gru(inputs, (reverse,), handle, out, GruResult, hints=asking(saved=return_saved))


def gru_backward(
    grad_dst: ArrayLike,
    src: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    saved: ArrayLike,
    initial_h: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    grad_final_h: ArrayLike | None = None,
    reverse: bool = False,
    return_grad_src: bool = True,
    return_grad_bias: bool = True,
    return_grad_initial: bool = False,
    handle: Handle | None = None,
    out: Outputs = None,
) -> GruGradients:
    """The gradients of `gru`, from its arguments and its `saved`.

    >>> x, weight = [[[1.0]]], [[[0.0], [0.0], [0.0]]]
    >>> saved = gru(x, weight, weight, return_saved=True).saved
    >>> gru_backward(x, x, weight, weight, saved).grad_bias_hh.tolist()
    [[0.0, 0.0, 0.25]]
    """
    inputs = grad_dst, src, weight_ih, weight_hh, saved, initial_h, lengths, grad_final_h
    hints = asking(
        grad_src=return_grad_src,
        grad_bias_ih=return_grad_bias,
        grad_bias_hh=return_grad_bias,
        grad_initial_h=return_grad_initial,
    )
    return _core.GruBackward(inputs, (reverse,), handle, out, GruGradients, hints=hints)
