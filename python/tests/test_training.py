"""The Python layer of the training operators: lists, numbers, hints and updates in place."""

import sys

import numpy as np
import pytest

import tenon

X = np.array([[1, 3], [2, 6]], np.float32)
STATISTICS = tenon.layer_norm(X, handle=tenon.Handle.naive())[1:]


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def test_functions_without_inputs(call):
    assert call(tenon.fill, 2, 2**62 + 1).tolist() == [2**62 + 1] * 2
    assert [call(tenon.fill, (), x).dtype for x in (True, 1, 1.0)] == [bool, np.int64, np.float32]
    assert call(tenon.arange, np.int8(3)).tolist() == [0, 1, 2]
    assert call(tenon.random, (2, 3), seed=1, dtype=np.float16).dtype == np.float16


def test_out_gives_the_shape_and_the_dtype():
    assert tenon.fill(value=3, out=zeros(2, dtype=np.int8)).tolist() == [3, 3]
    assert tenon.arange(2, out=zeros(2)).tolist() == [0, 1]
    assert tenon.relayout(X.T, out=zeros(2, 2, dtype=np.uint8)).tolist() == [[1, 2], [3, 6]]
    assert tenon.random(seed=0, low=1e300, high=2e300, out=zeros(2, dtype=float)).min() >= 1e300
    grad = tenon.pooling_backward([[[2.0]]], mode="average", out=zeros(1, 1, 2, dtype=float))
    assert grad.tolist() == [[[1, 1]]]


def test_random_numbers_follow_from_seed_and_offset(call):
    first = call(tenon.random, 4096, seed=2**64 - 1, offset=1)
    assert (first == call(tenon.random, 4096, seed=2**64 - 1, offset=np.array(1))).all()
    assert (first != call(tenon.random, 4096, seed=2**64 - 1, offset=2)).mean() > 0.99
    assert abs(first.mean() - 0.5) < 0.02
    normal = call(tenon.random, 4096, seed=0, distribution="normal", mean=3, std=2)
    np.testing.assert_allclose([normal.mean(), normal.std()], [3, 2], atol=0.1)


def test_numbers_are_constants_of_elemwise(call):
    half = np.array([2048], np.float16)
    assert call(tenon.elemwise, half, 2049, mode="less").tolist() == [True]  # It is not rounded.
    assert call(tenon.elemwise, X, np.float64(2), np.int8(3), mode="clamp").dtype == np.float32
    assert call(tenon.elemwise, np.array([2**62]), 1, mode="add").tolist() == [2**62 + 1]
    assert call(tenon.elemwise, X > 2, np.True_, mode="equal").tolist() == (X > 2).tolist()
    assert call(tenon.elemwise, X > 2, 1, 0, mode="where", dtype="int8").dtype == np.int8


def test_lists_and_a_first_number_take_the_dtype_of_the_arrays(call):
    assert call(tenon.elemwise, 1, X, mode="sub").tolist() == [[0, -2], [-1, -5]]
    assert call(tenon.elemwise, [True, False], [7, 8], X, mode="where").tolist() == [[7, 3], [7, 6]]
    assert call(tenon.layer_norm, X, [1, 2], [0, 1], eps=0).dst.tolist() == [[-1, 3], [-1, 3]]
    assert call(tenon.reduce, X, 100).tolist() == 112


@pytest.mark.parametrize("number", [lambda x: x, lambda x: np.array(x)[()], np.array])
def test_numbers_become_scalars_on_the_device(call, number):
    scalars = {"learning_rate": number(0.5), "loss_scale": number(4.0), "clip": number(2.0)}
    (moved,) = call(tenon.sgd, [X], [X], **scalars, skip=number(False)).new_weights
    assert moved.tolist() == (0.75 * X).tolist()
    new = call(tenon.adamw, [X], [X], [X], [X], **scalars, skip=number(True), step=number(7))
    assert (new.new_weights[0].tolist(), new.new_step) == (X.tolist(), 7)


def test_a_number_of_any_type_takes_the_dtype_of_its_input(call):
    assert (
        call(tenon.adamw, [X], [X], [X], [X], learning_rate=1, step=np.uint8(1), skip=0).new_step
        == 2
    )


def test_results_have_names():
    assert tenon.layer_norm(X)._fields == ("dst", "mean", "rstd")
    assert tenon.rms_norm(X, residual=X, return_sum=True)._fields == ("dst", "rstd", "sum")
    running = {"running_mean": X[0], "running_var": X[1]}
    assert tenon.batch_norm(X, **running)._fields[3:] == ("new_running_mean", "new_running_var")
    assert len(tenon.batch_norm(X, **running, training=False)) == 3
    assert tenon.pooling(X[None], return_index=True, index_dtype="int32").index.dtype == np.int32
    assert tenon.sgd([X], [X], learning_rate=1).new_momenta == []
    assert tenon.sgd([X], [X], learning_rate=1, copy_dtype="float16").copies[0].dtype == np.float16


def test_parameter_gradients_can_be_left_out_widened_and_accumulated(call):
    half = X.astype(np.float16)
    inputs = half, half, *STATISTICS
    _, weight, bias = call(tenon.layer_norm_backward, *inputs, return_grad_weight=False)
    assert (weight, bias.dtype, bias.tolist()) == (None, np.float16, [3, 9])
    assert call(tenon.layer_norm_backward, *inputs, parameter_dtype="float32")[2].dtype == "float32"
    assert call(tenon.layer_norm_backward, *inputs, bias_addend=X[0]).grad_bias.tolist() == [4, 12]


def test_out_lines_up_with_the_results():
    rstd, total = zeros(2, 1), zeros(2, 2)
    assert tenon.rms_norm(X, out=(None, rstd)).rstd is rstd
    assert tenon.rms_norm(X, residual=X, return_sum=True, out=(None, None, total)).sum is total
    assert total.tolist() == (2 * X).tolist()
    assert tenon.cross_entropy(total, [0, 1], return_grad=True, out=(None, total))[1] is total
    loss = zeros()
    assert tenon.cross_entropy(X, [0, 1], out=loss) is loss


def test_optimisers_update_in_place():
    weights, momenta, variances, copies = [X.copy()], [zeros(2, 2)], [zeros(2, 2)], [X.astype("f2")]
    step = zeros(dtype=np.int64)
    lists, options = (weights, [X], momenta, variances), {"learning_rate": 1, "weight_decay": 0}
    out = None, None, None, None, copies
    tenon.adamw(*lists, step=step, **options, copy_dtype="float16", in_place=True, out=out)
    np.testing.assert_allclose([*weights, *copies], [X - 1] * 2, atol=1e-5)
    assert (step, momenta[0].all(), variances[0].all()) == (1, True, True)
    assert tenon.adamw(*lists, step=1, **options, in_place=True).new_step == 2

    weights = (X.copy(),)
    assert tenon.sgd(weights, [X], learning_rate=1, in_place=True).new_weights[0] is weights[0]
    tenon.sgd(weights, [X], learning_rate=1, out=list(weights))
    assert weights[0].tolist() == (-X).tolist()


def test_running_statistics_change_only_when_asked():
    running = {"running_mean": zeros(2), "running_var": zeros(2)}
    tenon.batch_norm(X, **running)
    tenon.batch_norm(X, **running, training=False, update_running=True)
    assert not np.any(list(running.values()))
    tenon.batch_norm(X, **running, momentum=1, update_running=True)
    np.testing.assert_allclose(list(running.values()), [[1.5, 4.5], [0.5, 4.5]], rtol=1e-6)


def test_long_lists(call):
    parts = [np.full(i % 3, i, np.float32) for i in range(300)]
    assert call(tenon.concat, parts).tolist() == np.concatenate(parts).tolist()
    new = call(tenon.sgd, parts, parts, learning_rate=2)
    assert [w.tolist() for w in new.new_weights] == [(-part).tolist() for part in parts]


def test_lists_are_released():
    x = X.copy()
    before = sys.getrefcount(x)
    tenon.sgd([x], [X], learning_rate=1, in_place=True)
    with pytest.raises(tenon.LayoutError):
        tenon.concat([x] * 40 + [None])
    assert sys.getrefcount(x) == before


def sgd(weights, grads, **options):
    return tenon.sgd(weights, grads, **{"learning_rate": 1, **options})


def without_bias(**options):
    return tenon.layer_norm_backward(X, X, *STATISTICS, return_grad_bias=False, **options)


REFUSED = {
    "src must be a list of arrays, not (numpy.)?ndarray": lambda: tenon.concat(X),
    r"grads\[1\] is None": lambda: tenon.grad_norm([X, None]),
    r"src\[1\] has dtype complex64": lambda: tenon.concat([X, X.astype("c8")]),
    "grads must hold 2 tensors": lambda: sgd([X, X], [X]),
    "new_weights must hold 1 tensors, not 2": lambda: sgd([X], [X], out=[X.copy(), X.copy()]),
    "out must be a list, or a tuple of 2": lambda: sgd([X], [X], in_place=True, out=(None,)),
    r"out\[0\] must be None": lambda: sgd([X], [X], in_place=True, out=[X.copy()]),
    r"new_weights\[0\] cannot be written": lambda: sgd([[1.0]], [[1.0]], in_place=True),
    "learning_rate is None": lambda: sgd([X], [X], learning_rate=None),
    "out must be an array, or a tuple of 3": lambda: tenon.layer_norm(X, out=(None,) * 4),
    "grad_bias, which was not asked for": lambda: without_bias(out=(None, None, zeros(2))),
    "does not have the shape that was asked for": lambda: tenon.fill(3, out=zeros(2)),
    "shape or out must give": lambda: tenon.pooling_backward(X[None], mode="average"),
    "grad_loss needs return_grad": lambda: tenon.cross_entropy(X, [0, 0], 2),
    "update_running needs running_mean": lambda: tenon.batch_norm(X, update_running=True),
    "seed = -1 is out of range": lambda: tenon.dropout(X, seed=-1),
    "b = 0.5 must be an integer": lambda: tenon.elemwise([1], 0.5, mode="add"),
    "mode add needs b": lambda: tenon.elemwise(X, mode="add"),
    "mode = 'plus' must be one of": lambda: tenon.elemwise(X, X, mode="plus"),
}
MISTYPED = {
    "eps = 'small' must be a number": lambda: tenon.layer_norm(X, eps="small"),
    r"value = \[1\] must be a number": lambda: tenon.fill(1, [1]),
    "shape = 1.5 must be an integer": lambda: tenon.fill((2, 1.5)),
    "window = 2.0 must be an integer": lambda: tenon.pooling(X[None], window=2.0),
    "offset = 0.5 must be an integer": lambda: tenon.random(seed=0, offset=0.5),
    "skip = 2 must be True or False": lambda: sgd([X], [X], skip=2),
}


@pytest.mark.parametrize("message", [*REFUSED, *MISTYPED])
def test_bad_input_is_named(message):
    with pytest.raises(tenon.LayoutError if message in REFUSED else TypeError, match=message):
        (REFUSED | MISTYPED)[message]()
