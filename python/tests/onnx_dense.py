"""ONNX's products, convolutions and attention in terms of Tenon's."""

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


def grouped_matmul(call, x, weights, groups, bias=None, transB=0):
    """ONNX names a group for each row, so the rows are sorted by it first."""
    ordered, order = call(tenon.sort, groups.ravel())
    offsets = call(tenon.search_sorted, ordered, np.arange(len(weights) + 1, dtype=groups.dtype))
    rows = call(tenon.gather, x, order // max(groups.shape[1], 1))
    weights = weights.swapaxes(1, 2) if transB else weights
    products = call(tenon.grouped_matrix_mul, rows, weights, offsets, bias)
    return call(tenon.scatter, products, order, products).reshape(*groups.shape, weights.shape[2])


def _by_heads(x, heads):
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _like(model, x):
    return x if model.ndim == 4 else x.swapaxes(1, 2).reshape(*model.shape[:2], -1)


def rotary_embedding(call, x, cos, sin, positions=None, interleaved=0, num_heads=None, **_):
    if positions is None:
        positions = np.arange(cos[..., 0].size).reshape(cos.shape[:2])
        cos, sin = (table.reshape(positions.size, -1) for table in (cos, sin))
    turned = call(tenon.rope, _by_heads(x, num_heads), cos, sin, positions, interleaved=interleaved)
    return _like(x, turned)


def attention(call, x, k, v, mask=None, past_k=None, past_v=None, lengths=None, **given):
    q = _by_heads(x, given.get("q_num_heads"))
    k, v = (_by_heads(each, given.get("kv_num_heads")) for each in (k, v))
    left, right = (given.get(f"{side}_window_size", -1) for side in ("left", "right"))
    options = {
        "scale": given.get("scale"),
        "causal": given.get("is_causal", 0),
        "softcap": given.get("softcap") or None,
        "window_left": None if left < 0 else left,
        "window_right": None if right < 0 else right,
        "alignment": "top_left" if lengths is None else "bottom_right",
    }
    if past_k is not None:
        k, v = (call(tenon.concat, pair, axis=2) for pair in ([past_k, k], [past_v, v]))
    if mask is not None:
        mask = np.where(mask, 0, -np.inf).astype(q.dtype) if mask.dtype == bool else mask
        beyond = np.full((*mask.shape[:-1], k.shape[2] - mask.shape[-1]), -np.inf, q.dtype)
        mask = np.concatenate([mask, beyond], -1)
    # ONNX puts the first query after the past keys, so that many rows go in front of it.
    past = 0 if past_k is None else past_k.shape[2]
    in_front = [(0, 0), (0, 0), (past, 0), (0, 0)]
    if mask is not None and mask.ndim > 1 and mask.shape[-2] > 1:
        mask = np.pad(mask, in_front[-mask.ndim :])
    result = call(tenon.attention, np.pad(q, in_front), k, v, mask, kv_lengths=lengths, **options)
    return _like(x, result[0][:, :, past:]), k, v


COUNTERPARTS = {
    "Attention": attention,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "GroupedMatMul": grouped_matmul,
    "MatMul": matmul,
    "RotaryEmbedding": rotary_embedding,
}


def exclusion(_case):
    return None
