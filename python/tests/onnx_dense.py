"""ONNX's products and convolutions in terms of Tenon's."""

import numpy as np

import tenon


def matmul(call, a, b):
    """A vector is a matrix of one row or column, and that axis is dropped again."""
    product = call(tenon.matrix_mul, np.atleast_2d(a), b[:, None] if b.ndim == 1 else b)
    return product.squeeze(tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1))


def gemm(call, a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    if a.ndim == 1:
        return gemm(call, a[None], b, c, alpha, beta, 0, transB)[0]
    a, b = a.swapaxes(-1, -2) if transA else a, b.T if transB else b
    if c is not None:
        c = np.broadcast_to(call(tenon.elemwise, c, beta, mode="mul"), (*a.shape[:-1], b.shape[1]))
    return call(tenon.matrix_mul, call(tenon.elemwise, a, alpha, mode="mul"), b, None, c)


def _split(totals, auto_pad):
    """An odd one goes after with SAME_UPPER, and else before."""
    smaller = np.asarray(totals) // 2
    sides = smaller, totals - smaller
    return np.concatenate(sides if auto_pad == "SAME_UPPER" else sides[::-1])


def _geometry(x, w, strides, dilations):
    strides = np.array(strides or [1] * (x.ndim - 2))
    reach = (np.array(w.shape[2:]) - 1) * (dilations or 1) + 1
    return np.array(x.shape[2:]), strides, reach


def conv(call, x, w, b=None, *, strides=None, dilations=None, group=1, pads=None, **more):
    if (auto_pad := more.get("auto_pad", "")).startswith("SAME"):
        extents, steps, reach = _geometry(x, w, strides, dilations)
        pads = _split(np.maximum((extents - 1) // steps * steps + reach - extents, 0), auto_pad)
        pads = pads.tolist()
    options = {"stride": strides, "padding": pads, "dilation": dilations, "groups": group}
    return call(tenon.convolution, x, w, b, **options)


def conv_transpose(call, x, w, b=None, *, strides=None, dilations=None, group=1, **more):
    extents, steps, reach = _geometry(x, w, strides, dilations)
    whole = (extents - 1) * steps + reach + more.get("output_padding", 0)
    auto_pad = more.get("auto_pad", "")
    wanted = more.get("output_shape", extents * steps if auto_pad.startswith("SAME") else None)
    if wanted is None:
        pads = np.array(more.get("pads", [0] * 2 * len(extents)))
        wanted = whole - pads.reshape(2, -1).sum(0)
    else:
        pads = _split(np.maximum(whole - wanted, 0), auto_pad)
    shape = len(x), w.shape[1] * group, *map(int, wanted)
    options = {"stride": strides, "padding": pads.tolist(), "dilation": dilations, "groups": group}
    return call(tenon.convolution_backward_data, x, w, b, shape=shape, **options)


COUNTERPARTS = {"MatMul": matmul, "Gemm": gemm, "Conv": conv, "ConvTranspose": conv_transpose}


def exclusion(_case):
    return None
