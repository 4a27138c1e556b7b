"""Real tensors past 2^31 and 2^32 elements, and a soak. `scripts/test load` runs them, in 20 GB."""

import ctypes
import resource
from pathlib import Path

import numpy as np
import pytest

import tenon

WIDTH = 4096
PERIOD = 251  # Rows repeat at a prime distance, so that a wrapped offset finds other values.
TUNED = tenon.Handle.x86(require_tuned=True)
NAIVE = tenon.Handle.naive()


@pytest.fixture(params=[31, 32], ids=lambda power: f"2^{power}")
def rows(request):
    return 2**request.param // WIDTH + 3


def table(rows, dtype=np.float16):
    block = np.random.default_rng(0).integers(0, 9, (PERIOD, WIDTH)).astype(dtype)
    whole = np.empty((rows, WIDTH), dtype)
    for start in range(0, rows, PERIOD):
        whole[start : start + PERIOD] = block[: rows - start]
    return whole


def samples(rows):
    """The rows at each end, and those where the offsets in bytes or elements reach 2^31 or 2^32."""
    edges = [2**power // WIDTH + side for power in (29, 30, 31, 32) for side in (-1, 0)]
    return [0, *(row for row in edges if row < rows), rows - 1]


def first(result):
    return result[0] if isinstance(result, tuple) else result


def images(x, channels):
    return x.reshape(len(x), channels, 16, -1)


def channels_last(x):
    return x.reshape(len(x), 16, 16, 16).transpose(0, 3, 1, 2)


def per_channel(value):
    return np.full(16, value, np.float32)


def box_in_each(count):
    return np.column_stack([np.arange(count), np.tile([2, 2, 6, 6], (count, 1))]).astype(np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


# Each treats the rows independently, so a few of them can go to the reference.
BY_ROWS = {
    "count_nonzero": lambda x, **h: tenon.count_nonzero(x, axes=1, **h),
    "gather": lambda x, **h: tenon.gather(x, [WIDTH - 1, 0], axis=1, **h),
    "indexing_one_hot": lambda x, **h: tenon.indexing_one_hot(x, np.full(len(x), -1), **h),
    "scatter": lambda x, **h: tenon.scatter(x, [-1], x[:, :1].copy(), axis=1, out=x, **h),
    "top_k": lambda x, **h: tenon.top_k(x, k=2, **h).index,
    "argmax": tenon.argmax,
    "cumsum": lambda x, **h: tenon.cumsum(x, out=x, **h),
    "elemwise": lambda x, **h: tenon.elemwise(x, 3, mode="mul", out=x, **h),
    "relayout": lambda x, **h: tenon.relayout(x.T, dtype="uint8", row_major=True, **h).T,
    "reduce": lambda x, **h: tenon.reduce(x, axes=1, mode="mean", **h),
    "softmax": lambda x, **h: tenon.softmax(x, out=x, **h),
    "cross_entropy": lambda x, **h: tenon.cross_entropy(
        x, np.full(len(x), 7), reduction="none", **h
    ),
    "layer_norm": lambda x, **h: tenon.layer_norm(x, out=(x, None, None), **h),
    "group_norm": lambda x, **h: tenon.group_norm(images(x, 16), groups=4, **h),
    "batch_norm": lambda x, **h: tenon.batch_norm(
        channels_last(x),
        running_mean=per_channel(1),
        running_var=per_channel(2),
        training=False,
        **h,
    ),
    "pooling": lambda x, **h: tenon.pooling(images(x, 4), window=2, **h),
    "pooling channels-last": lambda x, **h: tenon.pooling(channels_last(x), window=2, **h),
    "sgd": lambda x, **h: tenon.sgd(
        [x], [x.copy()], learning_rate=0.25, in_place=True, **h
    ).new_weights[0],
    "cumprod": lambda x, **h: tenon.cumprod(images(x, 64), out=images(x, 64), **h),
    "variance": lambda x, **h: tenon.variance(x, axes=1, **h),
    "pad": lambda x, **h: tenon.pad(x, before=[0, 1], after=[0, 2], mode="reflect", **h),
    "unfold": lambda x, **h: tenon.unfold(images(x, 4), window=2, stride=4, **h),
    "resize": lambda x, **h: tenon.resize(images(x, 4), mode="linear", size=(8, 32), **h),
    "grid_sample": lambda x, **h: tenon.grid_sample(
        channels_last(x), np.full((len(x), 2, 2, 2), 0.5, np.float16), **h
    ),
    "roi_align": lambda x, **h: tenon.roi_align(
        channels_last(x), box_in_each(len(x)), output_size=2, **h
    ),
    "quantize": lambda x, **h: tenon.quantize(x, np.full(WIDTH, 0.5, np.float32), **h),
    "segment_reduce": lambda x, **h: tenon.segment_reduce(
        x.reshape(-1, 64), np.arange(len(x) + 1) * 64, **h
    ),
    "moe_combine": lambda x, **h: tenon.moe_combine(
        x.reshape(-1, 512), np.arange(8 * len(x)).reshape(-1, 8), **h
    ),
}
DENSE_BY_ROWS = {
    "grouped_matrix_mul": lambda x, **h: tenon.grouped_matrix_mul(
        x, ones(2, WIDTH, 4), np.array([0, 1, len(x)]), **h
    ),
    "matrix_mul": lambda x, **h: tenon.matrix_mul(x, ones(WIDTH, 4), **h),
    "convolution": lambda x, **h: tenon.convolution(
        channels_last(x), ones(2, 16, 3, 3), stride=4, **h
    ),
    "attention": lambda x, **h: tenon.attention(
        x.reshape(len(x), 1, 4, -1)[:, :, :1, :64], *[x.reshape(len(x), 1, 64, 64)] * 2, **h
    ),
}


@pytest.mark.parametrize("name", BY_ROWS | DENSE_BY_ROWS)
def test_rows_match_the_reference(name, rows):
    call = (BY_ROWS | DENSE_BY_ROWS)[name]
    x = table(rows, np.float32 if name in DENSE_BY_ROWS else np.float16)
    want = first(call(x[samples(rows)], handle=NAIVE))
    got = first(call(x, handle=TUNED))[samples(rows)]
    np.testing.assert_allclose(got, want, rtol=2**-10, atol=2**-24)  # One rounding of float16.


def test_one_line_through_all_elements(rows):
    x = np.zeros(rows * WIDTH, np.uint8)
    places = [5, 2**31 - 1, x.size - 2]
    x[places] = [1, 2, 3]
    assert tenon.nonzero(x, handle=TUNED).tolist() == [places]
    assert tenon.cond_take(x, x, return_index=True, handle=TUNED).index.tolist() == places
    assert tenon.argmax(x, handle=TUNED) == places[-1]
    if x.size < 2**32 - 1:
        assert tenon.top_k(x, k=3, handle=TUNED).index.tolist() == places[::-1]
    else:
        with pytest.raises(tenon.UnsupportedError, match=r"the axis has 2\^32 - 1 elements"):
            tenon.top_k(x, k=3, handle=TUNED)
    assert tenon.reduce(x, handle=TUNED) == 6
    sums = tenon.cumsum(x, dtype="uint8", out=x, handle=TUNED)
    assert sums[-3:].tolist() == [3, 6, 6]


def test_sparse_round_trip(rows):
    x = np.zeros((rows, WIDTH), np.uint8)
    x[samples(rows), -1] = 7
    csr = tenon.dense_to_csr(x, handle=TUNED)
    assert np.flatnonzero(np.diff(csr.indptr)).tolist() == samples(rows)
    assert np.array_equal(tenon.csr_to_dense(*csr, columns=WIDTH, handle=TUNED), x)


def test_statistics_over_all_rows(rows):
    x = table(rows)
    block = x[:PERIOD].astype(np.float64)
    times = np.bincount(np.arange(rows) % PERIOD)
    norm = tenon.grad_norm([x], handle=TUNED).norm
    np.testing.assert_allclose(norm, np.sqrt(times @ (block**2).sum(1)), rtol=1e-6)
    mean = tenon.batch_norm(x, out=(x, None, None), handle=TUNED).mean
    np.testing.assert_allclose(mean, times @ block / rows, rtol=1e-6)


def test_random_numbers_do_not_repeat(rows):
    x = tenon.random((rows, WIDTH), seed=1, dtype="float16", handle=TUNED)[samples(rows)]
    assert len({row.tobytes() for row in x}) == len(x)
    np.testing.assert_allclose(x.mean(1, dtype=np.float64), 0.5, atol=0.02)


class Mallinfo(ctypes.Structure):
    _fields_ = (
        ("other", 8 * ctypes.c_size_t),
        ("fordblks", ctypes.c_size_t),
        ("keepcost", ctypes.c_size_t),
    )


def megabytes_in_use():
    """Resident memory, less malloc's free lists, which take 60,000 rounds to level off."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return (resident - mallinfo().fordblks) / 1e6


def test_memory_stays_flat_over_ever_new_shapes():
    random = np.random.default_rng(0)

    def work(rounds):
        for _ in range(rounds):
            n, c, o, side = random.integers(3, 40, 4)
            y = tenon.convolution(ones(2, c, side, n), ones(o, c, 3, 3))
            tenon.convolution_backward_filter(y, ones(2, c, side, n), shape=(o, c, 3, 3))
            tenon.sort(tenon.softmax(tenon.matrix_mul(ones(n, c), ones(c, o))))
            with pytest.raises(tenon.IndexError):
                tenon.gather(y, [2])
        return megabytes_in_use()

    warm = work(20000)  # Fills the bounded caches of plans.
    after = work(30000)
    print(f"{warm:.1f} MB, then {after:.1f} MB")
    assert after < warm + 3
