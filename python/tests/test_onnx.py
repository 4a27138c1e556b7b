"""ONNX's own node tests, from the installed package, for each operator that has a counterpart."""

import warnings

import numpy as np
import onnx
import onnx_dense
import onnx_indexing
import onnx_padding
import onnx_quantization
import onnx_recurrent
import onnx_resize
import onnx_sequences
import onnx_training
import onnx_warp
import pytest
from onnx.backend.test.loader import load_model_tests

FAMILIES = [
    onnx_dense,
    onnx_indexing,
    onnx_padding,
    onnx_quantization,
    onnx_recurrent,
    onnx_resize,
    onnx_sequences,
    onnx_training,
    onnx_warp,
]
FAMILY_OF = {op: family for family in FAMILIES for op in family.COUNTERPARTS}
# These have few node tests, and many are of what Tenon leaves out: levels that do not have 8 bits,
# peepholes, ONNX's other form of the GRU, and volumes. All their other tests must run.
LEAST_RUN = {onnx_quantization: 6, onnx_recurrent: 10, onnx_warp: 20}
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, np.generic):
        return np.asarray(value)
    return value.decode() if isinstance(value, bytes) else value


class Case:
    def __init__(self, case):
        (node,) = case.model.graph.node
        ((inputs, outputs),) = case.data_sets
        given = map(plain, inputs)
        self.name, self.op, self.family = case.name, node.op_type, FAMILY_OF[node.op_type]
        self.inputs = [next(given) if name else None for name in node.input]
        # Attention's fourth output is the scores, which Tenon never stores.
        names = node.output[: 3 if self.op == "Attention" else None]
        self.places = [place for place, name in enumerate(names) if name]
        self.outputs = [plain(output) for output in outputs[: len(self.places)]]
        self.attributes = {
            a.name: plain(onnx.helper.get_attribute_value(a)) for a in node.attribute
        }
        self.tolerance = {"rtol": case.rtol, "atol": case.atol}
        if self.op == "Attention" and self.outputs[0].dtype.name == "bfloat16":
            self.tolerance["rtol"] = (
                2**-6
            )  # As in ONNX's own runner: its reference rounds each step.

    def exclusion(self):
        for array in self.inputs + self.outputs:
            if array is not None and array.dtype.name not in DTYPES:
                return f"there is no {'string' if array.dtype == object else array.dtype}"
        return self.family.exclusion(self)


def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Those of other operators overflow on purpose.
        cases = load_model_tests(kind="node")
    return {
        case.name: Case(case)
        for case in cases
        if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in FAMILY_OF
    }


CASES = node_tests()


@pytest.mark.parametrize("name", sorted(CASES))
def test_node(call, name):
    case = CASES[name]
    if reason := case.exclusion():
        pytest.skip(reason)
    results = case.family.COUNTERPARTS[case.op](call, *case.inputs, **case.attributes)
    results = results if isinstance(results, tuple) else (results,)
    for actual, expected in zip([results[i] for i in case.places], case.outputs, strict=True):
        if case.family is onnx_indexing or "float" not in expected.dtype.name:
            np.testing.assert_array_equal(actual, expected, strict=True)
            continue
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), **case.tolerance)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_every_counterpart_runs_and_few_tests_are_excluded(family):
    cases = [case for case in CASES.values() if case.family is family]
    assert {case.op for case in cases if not case.exclusion()} == set(family.COUNTERPARTS)
    cases = [case for case in cases if case.op != "Cast"]  # Mostly of types under 16 bits.
    assert sum(not case.exclusion() for case in cases) >= LEAST_RUN.get(family, 0.85 * len(cases))
