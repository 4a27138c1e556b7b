"""Tenon against NumPy and SciPy, over random shapes, dtypes and strided views."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tenon

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
dtypes = st.sampled_from(DTYPES).map(np.dtype)
index_dtypes = st.sampled_from(["int32", "int64"]).map(np.dtype)


def shapes(min_dims=0, min_side=0):
    small = hnp.array_shapes(min_dims=min_dims, max_dims=5, min_side=min_side, max_side=4)
    return small | hnp.array_shapes(min_dims=max(min_dims, 1), max_dims=2, max_side=150)


@st.composite
def views(draw, values):
    """The same values, through a permuted, stepped and perhaps reversed or read-only view."""
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in order]
    base = np.empty(
        [values.shape[a] * abs(s) for a, s in zip(order, steps, strict=True)], values.dtype
    )
    view = base[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = values
    view.flags.writeable = draw(st.booleans())
    return view


@st.composite
def arrays(draw, shape, dtype=None):
    """Random bits, so NaN and denormals too, with zeros of both signs; sometimes broadcast."""
    dtype = draw(dtypes) if dtype is None else dtype
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    own = [n if draw(st.integers(0, 9)) else min(n, 1) for n in shape]
    size = int(np.prod(own))
    values = rng.integers(0, 2 if dtype.kind == "b" else 256, size * dtype.itemsize, np.uint8).view(
        dtype
    )
    zero = rng.random(size) < draw(st.sampled_from([0, 0.5, 0.98, 1]))
    values[zero] = rng.choice([0.0, -0.0], zero.sum())
    view = draw(views(values.reshape(own)))
    return view if view.shape == tuple(shape) else np.broadcast_to(view, shape)


@st.composite
def indices(draw, shape, extents):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    extents = np.asarray(extents, np.int64)
    return draw(views(np.asarray(rng.integers(-extents, extents, shape), draw(index_dtypes))))


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


@given(x=shapes().flatmap(arrays), dtype=index_dtypes, capacity=st.integers(0, 300))
def test_nonzero(call, x, dtype, capacity):
    expected = np.argwhere(x).astype(dtype)
    assert_same(call(tenon.nonzero, x, index_dtype=dtype.name), expected.T)

    index, count = call(
        tenon.nonzero, x, index_dtype=dtype, order="by_element", capacity=capacity, fill_value=-7
    )
    padded = np.full((capacity, x.ndim), -7, dtype)
    padded[: len(expected)] = expected[:capacity]
    assert_same(index, padded)
    assert_same(count, np.int64(len(expected)))


@given(x=shapes().flatmap(arrays), keepdims=st.booleans(), data=st.data())
def test_count_nonzero(call, x, keepdims, data):
    axes = data.draw(st.none() | hnp.valid_tuple_axes(x.ndim))
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        expected = np.sum(x != 0, axes, np.int64, keepdims=keepdims)
    assert_same(call(tenon.count_nonzero, x, axes=axes, keepdims=keepdims), expected)


@given(
    lengths=st.lists(st.integers(0, 40), min_size=1, max_size=60),
    columns=st.integers(1, 50),
    axis=st.sampled_from([None, 0, 1, -1, -2]),
    data=st.data(),
)
def test_csr_nnz(call, lengths, columns, axis, data):
    indptr = np.cumsum([0, *lengths], dtype=data.draw(index_dtypes))
    stored = data.draw(indices((indptr[-1],), columns)) % columns
    matrix = scipy.sparse.csr_matrix(
        (np.zeros(len(stored)), stored, indptr), (len(lengths), columns)
    )
    first = data.draw(st.integers(0, len(lengths) - 1))
    expected = np.atleast_1d(matrix[first:].getnnz(axis)).astype(np.int64)
    arguments = data.draw(views(indptr[first:])), data.draw(views(stored))
    assert_same(call(tenon.csr_nnz, *arguments, axis=axis, columns=columns), expected)


@given(x=shapes(min_side=1).flatmap(arrays), data=st.data())
def test_gather_nd(call, x, data):
    batch = data.draw(st.integers(0, x.ndim))
    arity = data.draw(st.integers(0, x.ndim - batch))
    lookups = x.shape[:batch] + data.draw(hnp.array_shapes(min_dims=0, max_dims=2, min_side=0))
    index = data.draw(indices((*lookups, arity), x.shape[batch : batch + arity]))
    key = (*np.indices(lookups)[:batch], *np.moveaxis(index, -1, 0))
    expected = x[None][(np.zeros(lookups, int), *key)]
    assert_same(call(tenon.gather_nd, x, index, batch_dims=batch), expected)


@st.composite
def picks(draw):
    x = draw(shapes(min_dims=1, min_side=1).flatmap(arrays))
    axis = draw(st.integers(-x.ndim, x.ndim - 1))
    return x, draw(indices(tuple(np.delete(x.shape, axis)), x.shape[axis])), axis


@given(pick=picks())
def test_indexing_one_hot(call, pick):
    x, index, axis = pick
    expected = np.take_along_axis(x, np.expand_dims(index, axis), axis)
    assert_same(call(tenon.indexing_one_hot, x, index, axis=axis), expected)


@given(pick=picks(), data=st.data())
def test_indexing_set_one_hot(call, pick, data):
    x, index, axis = pick
    sub = data.draw(arrays(np.expand_dims(index, axis).shape, x.dtype))
    expected = x.copy()
    np.put_along_axis(expected, np.expand_dims(index, axis), sub, axis)
    assert_same(call(tenon.indexing_set_one_hot, x, index, sub, axis=axis), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("shape", [(254, 33101), (255, 33101), (40, 3, 70001), (131101, 64, 1)])
def test_a_large_set_is_right_or_not_done_at_all(shape, dtype):
    rng = np.random.default_rng(1)
    axis = len(shape) - 2
    x = rng.integers(0, 100, shape, np.uint8).astype(dtype)
    index = rng.integers(-shape[axis], shape[axis], np.delete(shape, axis))
    sub = np.expand_dims(rng.integers(100, 200, index.shape).astype(dtype), axis)
    expected = x.copy()
    np.put_along_axis(expected, np.expand_dims(index, axis), sub, axis)
    out = tenon.indexing_set_one_hot(x, index, sub, axis=axis)
    assert_same(out, expected)
    index.flat[-1] = shape[axis]
    with pytest.raises(IndexError):
        tenon.indexing_set_one_hot(x, index, sub, axis=axis, out=out)
    assert_same(out, x)


@given(
    extent=st.integers(0, 5), values=st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-6, 6))
)
def test_an_index_is_bad_exactly_when_numpy_says_so(call, extent, values):
    x, index = np.arange(extent), np.array(values, np.int64)
    if all(-extent <= value < extent for value in values):
        assert_same(call(tenon.gather_nd, x, index[:, None]), x[index])
        return
    first = next(i for i, value in enumerate(values) if not -extent <= value < extent)
    with pytest.raises(IndexError, match=rf"index\[{first}, 0\] = {values[first]} is out of range"):
        call(tenon.gather_nd, x, index[:, None])


def whole_numbers(data, shape, dtype):
    """Small, so that the order of summing does not matter."""
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    return data.draw(views(np.asarray(rng.integers(0, 3, shape), dtype)))


def axes_of(x):
    return st.integers(-x.ndim, x.ndim - 1)


@given(x=shapes(min_dims=1, min_side=1).flatmap(arrays), data=st.data())
def test_gather_and_gather_elements(call, x, data):
    axis = data.draw(axes_of(x))
    lookups = data.draw(hnp.array_shapes(min_dims=0, max_dims=2, min_side=0))
    index = data.draw(indices(lookups, x.shape[axis]))
    assert_same(call(tenon.gather, x, index, axis=axis), np.take(x, index, axis))
    index = data.draw(indices(x.take([0, 0, 0], axis).shape, x.shape[axis]))
    expected = np.take_along_axis(x, index, axis)
    assert_same(call(tenon.gather_elements, x, index, axis=axis), expected)


UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@given(
    shape=shapes(min_dims=1, min_side=1),
    dtype=dtypes,
    reduction=st.sampled_from(list(UFUNCS)),
    data=st.data(),
)
def test_scatters(call, shape, dtype, reduction, data):
    x = whole_numbers(data, shape, dtype)
    index = data.draw(indices((data.draw(st.integers(0, 9)),), shape[0]))
    updates = whole_numbers(data, (len(index), *shape[1:]), dtype)
    expected = x.copy()
    UFUNCS[reduction].at(expected, index, updates)
    everywhere = np.broadcast_to(index.reshape(-1, *[1] * (x.ndim - 1)), updates.shape)
    for function, where in (
        (tenon.scatter, index),
        (tenon.scatter_nd, index[:, None]),
        (tenon.scatter_elements, everywhere),
    ):
        assert_same(call(function, x, where, updates, reduction=reduction), expected)


@given(x=shapes().flatmap(arrays), data=st.data())
def test_cond_take(call, x, data):
    mask = data.draw(arrays(x.shape[data.draw(st.integers(0, x.ndim)) :]))
    index = np.flatnonzero(np.broadcast_to(mask, x.shape))
    result = call(tenon.cond_take, x, mask, return_index=True)
    assert_same(result.values, x.ravel()[index])
    assert_same(result.index, index)


@given(x=shapes(min_dims=1).flatmap(arrays), data=st.data())
def test_sort_and_top_k(call, x, data):
    axis = data.draw(axes_of(x))
    with np.errstate(invalid="ignore"):  # NumPy sorts float16 NaNs by their bits.
        keys = x.astype(np.float32) if x.dtype == np.float16 else x
    index = np.argsort(keys, axis, kind="stable")
    result = call(tenon.sort, x, axis=axis)
    assert_same(result.index, index)
    assert_same(result.values, np.take_along_axis(x, index, axis))

    k = data.draw(st.integers(0, x.shape[axis]))
    backwards = np.argsort(np.flip(keys, axis), axis, kind="stable")
    largest = (x.shape[axis] - 1 - np.flip(backwards, axis)).take(np.arange(k), axis)
    assert_same(call(tenon.top_k, x, k=k, axis=axis).index, largest)


@given(x=shapes(min_dims=1, min_side=1).flatmap(arrays), keepdims=st.booleans(), data=st.data())
def test_argmax_and_argmin(call, x, keepdims, data):
    options = {"axis": data.draw(axes_of(x)), "keepdims": keepdims}
    assert_same(call(tenon.argmax, x, **options), np.argmax(x, **options))
    assert_same(call(tenon.argmin, x, **options), np.argmin(x, **options))


@given(shape=shapes(min_dims=1), dtype=dtypes, data=st.data())
def test_cumsum(call, shape, dtype, data):
    x = whole_numbers(data, shape, dtype)
    axis = data.draw(axes_of(x))
    expected = np.cumsum(x, axis, np.int64 if dtype.kind == "b" else dtype)
    assert_same(call(tenon.cumsum, x, axis=axis), expected)


@given(shape=shapes(), dtype=dtypes, data=st.data())
def test_unique_and_bincount(call, shape, dtype, data):
    x = whole_numbers(data, shape, dtype)
    expected = np.unique(x.ravel(), return_inverse=True, return_counts=True)
    for actual, wanted in zip(call(tenon.unique, x), expected, strict=True):
        assert_same(actual, wanted)
    index, weights = x.astype(np.int32), whole_numbers(data, shape, np.float64)
    assert_same(call(tenon.bincount, index, bins=4), np.bincount(index.ravel(), minlength=4))
    sums = np.bincount(index.ravel(), weights.ravel(), 4).astype(np.float64)
    assert_same(call(tenon.bincount, index, weights, bins=4), sums)


@given(shape=hnp.array_shapes(min_dims=2, max_dims=2, max_side=40), data=st.data())
def test_csr(call, shape, data):
    x = whole_numbers(data, shape, np.float32)
    matrix = scipy.sparse.csr_matrix(x)
    csr = call(tenon.dense_to_csr, x, index_dtype="int32")
    for actual, wanted in zip(csr, (matrix.indptr, matrix.indices, matrix.data), strict=True):
        assert_same(actual, wanted)
    assert_same(call(tenon.csr_to_dense, *csr, columns=shape[1]), x)
    assert_same(call(tenon.csr_mat_mul, *csr, x.T), x @ x.T)
    assert_same(call(tenon.csr_mat_mul, *csr, x, transpose=True, columns=shape[1]), x.T @ x)
