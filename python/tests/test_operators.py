"""Operators as values: schemas, creation by name, queries and pins."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tenon
from tenon import Layout

X = np.float32([[3, 1, 2], [0, 5, 4]])


def test_schemas_spell_values_as_python_does():
    schemas = {schema.name: schema for schema in tenon.operators()}
    nonzero = schemas["NonZero"]
    assert (nonzero.family, nonzero.has_dynamic_outputs) == ("indexing", True)
    assert [x.default for x in nonzero.parameters] == ["int64", "by_dimension", None, -1]
    assert "bfloat16" in nonzero.parameters[0].choices
    assert schemas["Reduce"].parameters[1].default is None
    assert schemas["Softmax"].outputs[0] == tenon.TensorSchema("dst", "required", "src")
    assert schemas["Softmax"].backward == ("SoftmaxBackward",)


@pytest.mark.parametrize("schema", tenon.operators(), ids=lambda schema: schema.name)
def test_every_operator_can_be_made_again_from_its_text(schema):
    op = tenon.create_operator(schema.name)
    assert op.kernels()
    assert eval(repr(op), {"tenon": tenon, "inf": np.inf}).parameters == op.parameters


def test_a_call_takes_inputs_by_position_or_name_and_hints():
    norm = tenon.create_operator("LayerNorm", eps=0)
    result = norm(X, residual=X, hints={"sum": True})
    assert result._fields == ("dst", "mean", "rstd", "sum")
    assert np.array_equal(result.dst, tenon.layer_norm(X, residual=X, eps=0).dst)
    assert np.array_equal(result.sum, 2 * X)
    assert norm(X)._fields == norm(X, hints={"sum": None})._fields == ("dst", "mean", "rstd")
    assert pickle.loads(pickle.dumps(result)).sum.tolist() == result.sum.tolist()
    filled = tenon.create_operator("Fill", value=2)(hints={"dst": Layout((2,), "int8")})
    assert (filled.dtype, filled.tolist()) == (np.int8, [2, 2])
    assert tenon.create_operator("NonZero")(X[1]).index.tolist() == [[1, 2]]
    assert tenon.create_operator("Concat")([X, X]).shape == (4, 3)


def test_out_may_be_the_first_outputs_or_an_earlier_result():
    norm = tenon.create_operator("LayerNorm")
    first = norm(X)
    assert norm(X, out=first).rstd is first.rstd
    assert norm(X, out=first.dst).dst is first.dst
    assert norm(X, out=first[:2]).mean is first.mean


def test_an_operator_does_not_change():
    axes = [0]
    total = tenon.create_operator("Reduce", axes=axes)
    axes[0] = total.parameters["axes"][0] = 1
    assert total(X).shape == (3,)
    with pytest.raises(AttributeError):
        total.pinned_kernel = "naive"


def test_deduction_needs_no_memory():
    huge = Layout((1 << 20, 64, 512, 512), "bf16", (64 << 18, 1, 64 << 9, 64))
    pooled = tenon.create_operator("Pooling", window=2).deduce_layout(huge)
    assert pooled == Layout((1 << 20, 64, 256, 256), "bfloat16", (64 << 16, 1, 64 << 8, 64))
    assert tenon.create_operator("Softmax").deduce_layout(X) == Layout((2, 3), str(X.dtype))
    step = tenon.create_operator("Sgd").deduce_layout([X, Layout((7,))], [X, Layout((7,))], [], 0.1)
    assert [x.shape for x in step.new_weights] == [(2, 3), (7,)]


def test_a_parameter_that_changes_between_calls_is_read_again():
    axes = [0]
    assert tenon.reduce(X, axes=axes).shape == (3,)
    axes[0] = 1
    assert tenon.reduce(X, axes=axes).shape == (2,)
    assert [tenon.reduce(X, axes=axis).shape for axis in (0, 0, 1)] == [(3,), (3,), (2,)]


def test_explain_and_pins():
    softmax = tenon.create_operator("Softmax", handle=tenon.Handle.x86())
    choice = softmax.explain(Layout((4, 9), strides=(18, 2)))
    position = softmax.kernels().index("x86.lines")
    assert (choice.kernel, choice.candidates[position].repacked) == ("x86.lines", ("src",))
    assert str(choice).splitlines()[position].startswith("x86.lines: runs")
    product = tenon.create_operator("MatrixMul", handle=tenon.Handle.x86())
    square = np.ones((64, 64), np.float32)
    assert "over 8 rows" in product.explain(square, square).candidates[0].declined

    naive = softmax.pinned("naive")
    assert (naive.explain(X).kernel, softmax.pinned_kernel) == ("naive", None)
    assert np.array_equal(naive(X), tenon.softmax(X, handle=tenon.Handle.naive()))
    with pytest.raises(tenon.UnsupportedError, match="no kernel can run"):
        product.pinned("x86.thin")(square, square)
    with pytest.raises(tenon.UnsupportedError, match="no kernel 'fast'"):
        softmax.pinned("fast")


def test_a_workspace_limit_passes_over_the_kernels_that_need_more() -> None:
    attend = tenon.create_operator("Attention", handle=tenon.Handle.x86())
    x = np.linspace(-1, 1, 256, dtype=np.float32).reshape(1, 1, 32, 8)
    choice = attend.explain(x, x, x)
    (needed,) = [each.workspace_bytes for each in choice.candidates if each.name == choice.kernel]
    assert attend.with_workspace_limit(needed).explain(x, x, x).kernel == choice.kernel

    limited = attend.with_workspace_limit(needed - 1)
    assert (limited.explain(x, x, x).kernel, attend.workspace_limit) == ("naive", None)
    assert repr(limited).endswith(f".with_workspace_limit({needed - 1})")
    assert np.array_equal(limited(x, x, x).dst, attend.pinned("naive")(x, x, x).dst)
    with pytest.raises(tenon.UnsupportedError, match="more workspace than the limit"):
        limited.pinned(str(choice.kernel))(x, x, x)
    with pytest.raises(tenon.LayoutError, match="-1 is not a number of bytes"):
        attend.with_workspace_limit(-1)


MISTAKES = {
    "did you mean 'TopK'": lambda: tenon.create_operator("top_k"),
    "no parameter 'dim'; it has axis": lambda: tenon.create_operator("Sort", dim=0),
    "bounds = 'clip' must be one of": lambda: tenon.create_operator("Gather", bounds="clip"),
    "no input 'x'": lambda: tenon.create_operator("Sort")(x=X),
    "no output 'sum'": lambda: tenon.create_operator("Sort")(X, hints={"sum": None}),
    "src is given twice": lambda: tenon.create_operator("Sort")(X, src=X),
    "index is None": lambda: tenon.create_operator("Gather")(X),
    "it has 1 inputs, not 2": lambda: tenon.create_operator("Sort")(X, X),
    "src: ": lambda: tenon.explain("Sort", Layout((-1,))),
    r"a ValuesAndIndex with several results; use one, such as \.values": lambda: tenon.reduce(
        tenon.sort(np.float32([3, 1, 2]))
    ),
    r"such as \.dst": lambda: tenon.elemwise(X, tenon.layer_norm(X), mode="add"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises(tenon.LayoutError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("boolean", "bool"), ("u8", "uint8"), ("i8", "int8"), ("i64", "int64"), ("f16", "float16")],
)
def test_dtypes_may_have_tenons_own_names(ours, theirs):
    assert tenon.relayout(X, dtype=ours).dtype == theirs


def test_bf16_is_bfloat16():
    assert tenon.fill(2, 1.5, dtype="bf16").dtype == tenon.fill(2, 1.5, dtype="bfloat16").dtype


def test_the_report_keeps_names_and_values_apart():
    code = "from tenon import __main__ as m; m._libraries = lambda: {'c' * 20: '1.0'}; m.main()"
    report = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "c 1.0" in report.stdout
