"""Matrix products, convolutions and attention, and their gradients."""

from typing import Literal, NamedTuple

from tenon import _core
from tenon._core import Handle
from tenon._typing import Array, ArrayLike, DType, Ints, Outputs


class FilterGradients(NamedTuple):
    grad_weight: Array
    grad_bias: Array | None


class AttentionResult(NamedTuple):
    dst: Array
    lse: Array


class AttentionGradients(NamedTuple):
    grad_q: Array
    grad_k: Array
    grad_v: Array


def matrix_mul(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    addend: ArrayLike | None = None,
    *,
    activation: Literal["none", "relu", "gelu", "gelu_tanh"] = "none",
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """`activation(a @ b + bias + addend)`, for rank 2 or more. `out=addend` works in place.

    `dtype` may be "float32" for 16-bit factors.

    >>> matrix_mul([[1.0, 2.0]], [[3.0], [4.0]], [100.0]).tolist()
    [[111.0]]
    """
    return _core.MatrixMul((a, b, bias, addend), (activation,), handle, out, (dtype,))


def convolution(
    src: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    addend: ArrayLike | None = None,
    *,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    groups: int = 1,
    relu: bool = False,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """Slides `weight`, `[O, C / groups, ...]`, over `src`, `[N, C, ...]`, on one to three axes.

    `padding` is for both sides, or has all the values before and then all those after. `out=addend`
    works in place. `dtype` may be "float32" for 16-bit images.

    >>> convolution([[[1.0, 2.0, 3.0]]], [[[1.0, 10.0]]]).tolist()
    [[[21.0, 32.0]]]
    """
    parameters = stride, padding, dilation, groups, relu
    return _core.Convolution((src, weight, bias, addend), parameters, handle, out, (dtype,))


def convolution_backward_data(
    grad_dst: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    addend: ArrayLike | None = None,
    *,
    shape: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    groups: int = 1,
    dtype: DType | None = None,
    handle: Handle | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `convolution` for `src`, which is also the transposed convolution.

    `shape` is that of `src`. It defaults to that of `addend` or `out`, or else the smallest.

    >>> convolution_backward_data([[[1.0, 2.0]]], [[[1.0, 10.0]]], stride=2).tolist()
    [[[1.0, 10.0, 2.0, 20.0]]]
    """
    inputs, parameters = (grad_dst, weight, bias, addend), (stride, padding, dilation, groups)
    return _core.ConvolutionBackwardData(inputs, parameters, handle, out, ((dtype, shape),))


def convolution_backward_filter(
    grad_dst: ArrayLike,
    src: ArrayLike,
    *,
    weight_addend: ArrayLike | None = None,
    bias_addend: ArrayLike | None = None,
    shape: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    groups: int = 1,
    return_grad_bias: bool = True,
    parameter_dtype: DType | None = None,
    handle: Handle | None = None,
    out: Outputs = None,
) -> FilterGradients:
    """The gradients of `convolution` for `weight`, and for `bias`.

    `shape` is that of `weight`, and defaults to that in `out`. A gradient is added to its addend,
    which it may replace in place, and which then gives its shape and dtype. Without one,
    `grad_bias` can be turned off, and is then None.

    >>> grad, src = [[[1.0, 10.0]]], [[[1.0, 2.0, 3.0]]]
    >>> convolution_backward_filter(grad, src, shape=(1, 1, 2)).grad_weight.tolist()
    [[[21.0, 32.0]]]
    """
    if shape is None:
        shape = getattr(out[0] if isinstance(out, tuple) and out else out, "shape", None)
    inputs = grad_dst, src, weight_addend, bias_addend
    hints = (parameter_dtype, shape), ... if return_grad_bias else None
    parameters = stride, padding, dilation, groups
    return FilterGradients(*_core.ConvolutionBackwardFilter(inputs, parameters, handle, out, hints))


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
    return AttentionResult(*_core.Attention(inputs, (scale, causal), handle, out))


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
    return AttentionGradients(*_core.AttentionBackward(inputs, (scale, causal), handle, out))
