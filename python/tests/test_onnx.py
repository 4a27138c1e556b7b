"""ONNX's own node tests, from the installed package, for each operator that has a counterpart."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import tenon


def gather_elements(call, data, indices, axis=0):
    """IndexingOneHot is GatherElements with one index along the axis, so pick them in turn."""
    picks = [indices.take(i, axis) for i in range(indices.shape[axis])]
    return np.concatenate([call(tenon.indexing_one_hot, data, p, axis=axis) for p in picks], axis)


def scatter_elements(call, data, indices, updates, axis=0):
    for i in range(indices.shape[axis]):
        index, sub = indices.take(i, axis), updates.take([i], axis)
        data = call(tenon.indexing_set_one_hot, data, index, sub, axis=axis)
    return data


COUNTERPARTS = {
    "NonZero": lambda call, x: call(tenon.nonzero, x),
    "GatherND": lambda call, *inputs, **attributes: call(tenon.gather_nd, *inputs, **attributes),
    "GatherElements": gather_elements,
    "ScatterElements": scatter_elements,
}

REDUCES = "IndexingSetOneHot assigns; it has no reduction"
EXCLUDED = {
    "test_scatter_elements_mean": REDUCES,
    "test_scatter_elements_mean_integer": REDUCES,
    "test_scatter_elements_with_duplicate_indices": REDUCES,
    "test_scatter_elements_with_reduction_max": REDUCES,
    "test_scatter_elements_with_reduction_min": REDUCES,
    "test_scatter_elements_with_reduction_mul": REDUCES,
}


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
    if name in EXCLUDED:
        pytest.skip(f"{name}: {EXCLUDED[name]}")
    (node,) = CASES[name].model.graph.node
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    assert CASES[name].data_sets
    for inputs, (expected,) in CASES[name].data_sets:
        actual = COUNTERPARTS[node.op_type](call, *inputs, **attributes)
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_every_counterpart_runs_and_every_exclusion_exists():
    running = {case.model.graph.node[0].op_type for n, case in CASES.items() if n not in EXCLUDED}
    assert running == set(COUNTERPARTS)
    assert set(EXCLUDED) <= set(CASES)
