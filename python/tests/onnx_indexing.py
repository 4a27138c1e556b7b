"""ONNX's indexing and selection operators in terms of Tenon's. Their results are exact."""

import numpy as np

import tenon


def direct(function):
    return lambda call, *inputs, **attributes: call(function, *inputs, **attributes)


def compress(call, data, condition, axis=None):
    """ONNX's condition may be short, and lies along one axis."""
    data = data.ravel() if axis is None else data
    axis = (axis or 0) % data.ndim
    mask = np.zeros(data.shape[axis], bool)
    mask[: len(condition)] = condition
    taken = call(tenon.cond_take, data, mask.reshape(-1, *[1] * (data.ndim - 1 - axis)))
    return taken.reshape(*data.shape[:axis], -1, *data.shape[axis + 1 :])


def top_k(call, x, k, axis=-1, largest=1, sorted=1):
    return call(tenon.top_k, x, k=k.item(), axis=axis, largest=largest)


def extreme(function):
    def run(call, x, axis=0, keepdims=1, select_last_index=0):
        index = call(
            function, np.flip(x, axis) if select_last_index else x, axis=axis, keepdims=keepdims
        )
        return x.shape[axis] - 1 - index if select_last_index else index

    return run


def unique(call, x, sorted=1):
    values, inverse, counts = call(tenon.unique, x)
    positions = np.arange(x.size)
    first = call(tenon.scatter, np.full(len(values), x.size), inverse, positions, reduction="min")
    if sorted:
        return values, first, inverse, counts
    order = call(tenon.sort, first).index
    return values[order], first[order], call(tenon.sort, order).index[inverse], counts[order]


COUNTERPARTS = {
    "ArgMax": extreme(tenon.argmax),
    "ArgMin": extreme(tenon.argmin),
    "Compress": compress,
    "CumSum": lambda call, x, axis, **flags: call(tenon.cumsum, x, axis=axis.item(), **flags),
    "Gather": direct(tenon.gather),
    "GatherElements": direct(tenon.gather_elements),
    "GatherND": direct(tenon.gather_nd),
    "NonZero": direct(tenon.nonzero),
    "Scatter": direct(tenon.scatter_elements),  # Its old name.
    "ScatterElements": direct(tenon.scatter_elements),
    "ScatterND": direct(tenon.scatter_nd),
    "TopK": top_k,
    "Unique": unique,
}


def exclusion(case):
    if case.op == "Unique" and "axis" in case.attributes:
        return "Unique flattens its input"
    return None
