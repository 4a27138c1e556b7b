"""The Python layer on the CPU: arguments, `out=`, handles, errors and threads."""

import array
import doctest
import pickle
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest

import tenon

TABLE = np.array([[10, 11, 12], [13, 14, 15]], np.float32)


@pytest.mark.parametrize("name", [n for n in tenon.__all__ if n.islower() and n[0] != "_"])
def test_docstring_example(name):
    if name != "sync":
        (example,) = doctest.DocTestFinder().find(getattr(tenon, name))
        failed, attempted = doctest.DocTestRunner().run(example)
        assert attempted > failed == 0


def test_results_have_names_and_count_only_when_bounded():
    x = np.array([[0, 5], [7, 9]], np.float32)
    assert tenon.cond_take(x, x, return_index=True)._fields == ("values", "index")
    assert tenon.cond_take(x, x, capacity=1)._fields == ("values", "count")
    assert tenon.cond_take(x, x, capacity=1, return_index=True).index.tolist() == [1]
    assert tenon.unique(x)._fields == ("values", "inverse", "counts")
    assert tenon.unique(x, capacity=1).count == 4
    assert tenon.dense_to_csr(x)._fields == ("indptr", "indices", "values")
    assert tenon.dense_to_csr(x, capacity=1, index_dtype="int32").indptr.tolist() == [0, 1, 1]


def test_out_follows_the_results_that_were_asked_for():
    values, count = np.zeros(2, np.int64), np.zeros((), np.int64)
    tenon.cond_take([4, 5, 6], [1, 0, 1], capacity=2, out=(values, count))
    assert (values.tolist(), count) == ([4, 6], 2)
    with pytest.raises(tenon.LayoutError, match="a tuple of 2"):
        tenon.cond_take([4], [1], capacity=2, out=(values, values, count))


def test_cumsum_widens_by_dtype_or_out():
    x = np.array([200, 100], np.uint8)
    assert tenon.cumsum(x).tolist() == [200, 44]
    assert tenon.cumsum(x, dtype="int32").tolist() == [200, 300]
    assert tenon.cumsum(x, out=np.zeros(2, np.int64)).tolist() == [200, 300]
    with pytest.raises(tenon.LayoutError, match="dst cannot be f32 for src u8"):
        tenon.cumsum(x, dtype="float32")
    with pytest.raises(tenon.LayoutError, match="does not have the dtype that was asked for"):
        tenon.cumsum(x, dtype="int32", out=np.zeros(2, np.int64))
    with pytest.raises(tenon.LayoutError, match="must be one of"):
        tenon.cumsum(x, dtype=True)


def test_lists_take_the_dtype_of_their_partner():
    half = np.zeros(2, np.float16)
    assert tenon.scatter(half, [1], [2]).tolist() == [0, 2]
    assert tenon.csr_mat_mul([0, 1], [1], [2], half[:, None] + 3).tolist() == [[6]]
    assert tenon.csr_mat_mul([0, 1], [0], [2], [[1.5]]).tolist() == [[3]]


def test_inputs_by_name_lists_scalars_and_buffers():
    assert tenon.gather_nd(index=[[1, -1]], src=TABLE).tolist() == [15]
    assert tenon.nonzero(7).shape == (0, 1)
    assert tenon.nonzero(np.float32(0)).shape == (0, 0)
    assert tenon.count_nonzero(array.array("f", [0, 1, 2])) == 2
    assert tenon.indexing_one_hot(np.zeros((0, 5)), []).shape == (0, 1)


def test_a_list_takes_the_dtype_of_its_partner():
    result = tenon.indexing_set_one_hot(TABLE, [0, 2], [[0.5], [7]])
    assert (result.dtype, result.tolist()) == (np.float32, [[0.5, 11, 12], [13, 14, 7]])
    with pytest.raises(tenon.LayoutError, match="sub cannot be read: its values do not fit uint8"):
        tenon.indexing_set_one_hot(TABLE.astype(np.uint8), [0, 2], [[300], [7]])


def test_bfloat16():
    x = np.array([0, -0.0, 1.5], ml_dtypes.bfloat16)
    assert tenon.nonzero(x).tolist() == [[2]]
    result = tenon.gather_nd(x, [[2]])
    assert (result.dtype, result.tolist()) == (x.dtype, [1.5])


def test_other_dlpack_producers_give_numpy():
    class Foreign:
        __dlpack__, __dlpack_device__ = TABLE.__dlpack__, TABLE.__dlpack_device__

    assert tenon.gather_nd(Foreign(), [1]).tolist() == [13, 14, 15]
    Foreign.__dlpack_device__ = lambda self: (2, 0)
    with pytest.raises(
        tenon.LayoutError, match="src cannot be read: on a GPU, only PyTorch and CuPy"
    ):
        tenon.gather_nd(Foreign(), [1])


def test_a_bounded_result_is_a_named_tuple():
    result = tenon.nonzero([1, 0, 1, 1], capacity=2)
    assert (result.index.tolist(), result.count.tolist()) == ([[0, 2]], 3)


def test_channels_last_stays_channels_last():
    image = np.ones((2, 5, 7, 3), np.float32).transpose(0, 3, 1, 2)
    index, sub = np.zeros((2, 5, 7), np.int32), np.zeros((2, 1, 5, 7), np.float32)
    result = tenon.indexing_set_one_hot(image, index, sub, axis=1)
    assert result.strides == image.strides
    assert result.sum(axis=(0, 2, 3)).tolist() == [0, 70, 70]


def test_out_is_written_in_place_whatever_its_strides():
    base = np.zeros(7, np.float32)
    out = base[::-3]
    assert tenon.gather_nd(TABLE, [1], out=out) is out
    assert base.tolist() == [15, 0, 0, 14, 0, 0, 13]

    index = np.zeros((1, 3), np.int64)
    result = tenon.nonzero([0, 1], capacity=3, out=(index, None))
    assert result.index is index
    assert (index.tolist(), result.count) == ([[1, -1, -1]], 1)


def test_a_bad_index_leaves_in_place_data_as_it_was():
    data = TABLE.copy()
    with pytest.raises(IndexError, match=r"index\[1\] = 3") as caught:
        tenon.indexing_set_one_hot(data, [1, 3], [[0], [0]], out=data)
    assert type(pickle.loads(pickle.dumps(caught.value))) is tenon.IndexError
    assert data.tolist() == TABLE.tolist()


def misaligned():
    return np.zeros(13, np.uint8)[1:].view(np.float32)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(3, np.float64), r"dst f64\[3\] must be f32\[3\]"),
        (np.zeros(4, np.float32), r"dst f32\[4\] must be f32\[3\]"),
        (np.zeros(3, ">f4"), "out has dtype >f4"),
        (np.frombuffer(bytes(12), np.float32), "out cannot be written: it is read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (3,), (0,)), "not distinct"),
        (misaligned(), "not aligned"),
        ([0.0, 0.0, 0.0], "out cannot be written: it must be a NumPy, PyTorch or CuPy array"),
        (TABLE[0], "overlaps src"),
        ((None, None), "out must be an array, or a tuple of 1"),
    ],
)
def test_an_unsuitable_out_raises(out, message):
    with pytest.raises(tenon.LayoutError, match=message):
        tenon.gather_nd(TABLE, [1], out=out)


@pytest.mark.parametrize(
    ("src", "message"),
    [
        (np.zeros(2, np.complex64), "src has dtype complex64, which is not one of bool, uint8"),
        (np.zeros(2, np.uint32), "src has dtype uint32"),
        (np.zeros(2, "datetime64[s]"), r"src has dtype datetime64\[s\]"),
        (["a"], "src has dtype <U1"),
        ([2**63], "src has dtype uint64"),
        (object(), "src has dtype object"),
        ([[1], [2, 3]], "src cannot be read"),
        (np.zeros(2, "i1, f4")["f1"], "src cannot be read"),
        (np.ma.array([1, 2], mask=[0, 1]), "src cannot be read: its mask would be ignored"),
        (np.zeros((1,) * 9), "src: rank 9 exceeds the limit of 8"),
        (None, "src is None"),
    ],
)
def test_an_unusable_input_is_named(src, message):
    with pytest.raises(ValueError, match=f"NonZero: {message}"):
        tenon.nonzero(src)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"order": "F"},
            tenon.LayoutError,
            "order = 'F' must be one of 'by_dimension', 'by_element'",
        ),
        ({"index_dtype": np.float32}, tenon.LayoutError, "index_dtype = f32 must be i32 or i64"),
        ({"capacity": 2**63}, tenon.LayoutError, "capacity = 9223372036854775808 is out of range"),
        ({"capacity": 1.5}, TypeError, "capacity = 1.5 must be an integer"),
        ({"capacity": 2**50}, MemoryError, None),
        ({"out": np.zeros((2, 6), np.int64)}, tenon.LayoutError, "out needs capacity"),
        ({"handle": "x86"}, TypeError, "handle must be a tenon.Handle"),
    ],
)
def test_a_bad_parameter_is_named(options, error, message):
    with pytest.raises(error, match=message):
        tenon.nonzero(TABLE, **options)


def test_axes_and_flags_take_numpy_values():
    assert tenon.count_nonzero(TABLE, axes=np.int32(0), keepdims=np.True_).shape == (1, 3)
    assert tenon.count_nonzero(TABLE, axes=np.array([1])).tolist() == [3, 3]
    with pytest.raises(TypeError, match="keepdims = 'no' must be True or False"):
        tenon.count_nonzero(TABLE, keepdims="no")
    with pytest.raises(tenon.LayoutError, match="names too many axes"):
        tenon.count_nonzero(TABLE, axes=range(10**12))


def test_handles():
    handle = tenon.Handle.x86(threads=3, max_isa="sse4", require_tuned=True)
    assert repr(handle) == "<tenon.Handle x86 (sse4, 3 threads)>"
    assert tenon.count_nonzero(TABLE, handle=handle) == 6
    with pytest.raises(tenon.UnsupportedError, match="require_tuned"):
        tenon.count_nonzero(TABLE, handle=tenon.Handle.x86(max_isa="baseline", require_tuned=True))
    with pytest.raises(tenon.UnsupportedError, match="Handle::cuda"):
        tenon.Handle.cuda(device=99)


def test_arguments_are_released():
    x, out = TABLE.copy(), np.zeros(3, np.float32)
    before = sys.getrefcount(x), sys.getrefcount(out)
    tenon.gather_nd(x, [1], out=out)
    tenon.nonzero(x)
    with pytest.raises(IndexError):
        tenon.gather_nd(x, np.array([9]), out=out)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before


def test_a_large_result_is_reused_only_once_nothing_refers_to_it():
    rows = np.arange(2 << 20, dtype=np.int64).reshape(2, -1)
    first = tenon.gather_nd(rows, [0])
    address, view = first.ctypes.data, first[-3:]
    del first
    second = tenon.gather_nd(rows, [1])
    assert view.tolist() == rows[0, -3:].tolist()
    del view
    third = tenon.gather_nd(rows, [1])
    assert third.ctypes.data == address
    assert third.flags.writeable
    assert (third == second).all()


def test_the_gil_is_released():
    """With switching off, this thread can run again only if the call lets go of the GIL."""
    work = np.broadcast_to(np.float32(1), (1 << 24,))
    finished = threading.Event()

    def count():
        tenon.count_nonzero(work, handle=tenon.Handle.naive())
        finished.set()

    thread = threading.Thread(target=count)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        ran_meanwhile = not finished.is_set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert ran_meanwhile


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def test_daemon_threads_do_not_abort_the_exit():
    code = """
import threading, numpy, tenon
running = threading.Barrier(3)
def work(function):
    running.wait()
    while True:
        function(numpy.ones(4096))
for function in (tenon.nonzero, tenon.count_nonzero):
    threading.Thread(target=work, args=[function], daemon=True).start()
running.wait()
tenon.nonzero(numpy.ones(1 << 20))
"""
    assert python("-c", code).stderr == ""


def test_only_numpy_is_imported():
    code = "import sys, tenon; tenon.nonzero([1]); print({'torch', 'cupy'} & set(sys.modules))"
    result = python("-c", code)
    assert (result.stdout, result.stderr) == ("set()\n", "")


def test_main_describes_the_build():
    report = python("-m", "tenon").stdout
    for part in (
        f"tenon {tenon.__version__}",
        "instruction set",
        "cuda",
        "Highway",
        np.__version__,
    ):
        assert part in report
