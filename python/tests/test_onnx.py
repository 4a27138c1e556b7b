"""ONNX's own node tests, from the installed package, for each operator that has a counterpart."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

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
    (node,) = case.model.graph.node
    attributes = attributes_of(node)
    if attributes.get("reduction") == "mean":
        return "scatters have no mean"
    if node.op_type == "Unique" and "axis" in attributes:
        return "Unique flattens its input"
    if case.data_sets[0][0][0].dtype == np.uint64:
        return "there is no uint64"
    return None


def attributes_of(node):
    values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Those of other operators overflow on purpose.
        cases = load_model_tests(kind="node")
    return {
        case.name: case
        for case in cases
        if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in COUNTERPARTS
    }


CASES = node_tests()


@pytest.mark.parametrize("name", sorted(CASES))
def test_node(call, name):
    if reason := exclusion(CASES[name]):
        pytest.skip(reason)
    (node,) = CASES[name].model.graph.node
    assert CASES[name].data_sets
    for inputs, outputs in CASES[name].data_sets:
        results = COUNTERPARTS[node.op_type](call, *map(np.asarray, inputs), **attributes_of(node))
        results = results if isinstance(results, tuple) else (results,)
        for actual, expected in zip(results[: len(outputs)], outputs, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_every_counterpart_runs_and_few_tests_are_excluded():
    running = [case for case in CASES.values() if not exclusion(case)]
    assert {case.model.graph.node[0].op_type for case in running} == set(COUNTERPARTS)
    assert len(running) > 0.85 * len(CASES)
