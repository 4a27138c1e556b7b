"""The Python layer on a GPU: with CuPy, or with its stand-in over the emulator."""

import gc
import subprocess
import sys
from typing import Any

import numpy as np
import pytest

import tenon

cupy = pytest.importorskip("cupy")


@pytest.fixture
def table():
    yield cupy.asarray(np.array([[10, 0, 12], [13, 14, 0]], np.float32))
    tenon.sync()


def test_results_are_cupy_arrays(table):
    index = tenon.nonzero(table.transpose([1, 0]))
    assert isinstance(index, cupy.ndarray)
    assert index.tolist() == [[0, 0, 1, 2], [0, 1, 1, 0]]


def test_lists_go_to_the_device(table):
    assert tenon.indexing_set_one_hot(table, [1, 2], [[1], [2]], out=table) is table
    assert table.tolist() == [[10, 1, 12], [13, 14, 2]]


def test_hints_and_several_results(table):
    values, index = tenon.cond_take(table, [1, 0, 1], return_index=True)
    assert (values.tolist(), index.tolist()) == ([10, 12, 13, 0], [0, 2, 3, 5])
    assert tenon.csr_mat_mul([0, 1], [1], [2], table).tolist() == [[26, 28, 0]]


def test_like_or_out_chooses_the_gpu(table):
    assert isinstance(tenon.arange(3, like=table), cupy.ndarray)
    assert tenon.fill(value=2, out=table).tolist() == [[2] * 3] * 2
    with pytest.raises(tenon.LayoutError, match="without like or out, the result is on the CPU"):
        tenon.arange(3, handle=tenon.Handle.cuda())


def test_numbers_are_placed_on_the_stream_of_the_call(table):
    with cupy.cuda.Stream():
        tenon.sgd([table], [tenon.relayout(table)], learning_rate=0.5, in_place=True)
        assert table.tolist() == [[5, 0, 6], [6.5, 7, 0]]


def test_the_order_of_axes_is_kept(table):
    transposed = table.transpose([1, 0])
    result = tenon.indexing_set_one_hot(transposed, [0, 0, 0], [[1], [2], [3]])
    assert (result.strides, result.tolist()) == (transposed.strides, [[1, 13], [2, 14], [3, 0]])


def test_calls_run_on_the_current_stream(table):
    with cupy.cuda.Stream():
        assert tenon.count_nonzero(table, axes=0).tolist() == [2, 1, 1]


@pytest.mark.parametrize("name", [lambda stream: stream, lambda stream: stream.ptr])
def test_a_handle_can_name_another_stream(table, name):
    stream = cupy.cuda.Stream()
    result = tenon.gather_nd(table, [1, 1], handle=tenon.Handle.cuda(stream=name(stream)))
    with stream:
        assert result.tolist() == 14
    STREAMS.append(stream)


STREAMS = []  # A stream named by its address must outlive the program's use of Tenon.


@pytest.mark.parametrize("named", [False, True])
def test_a_stream_that_was_made_current_by_use_stays_so(table: Any, named: bool) -> None:
    before = cupy.cuda.get_current_stream()
    handle = tenon.Handle.cuda(stream=cupy.cuda.Stream()) if named else None
    stream = cupy.cuda.Stream().use()
    try:
        tenon.gather_nd(table, [1, 1], handle=handle)
        assert cupy.cuda.get_current_stream() is stream
        with pytest.raises(tenon.LayoutError, match="cannot be read"):
            tenon.gather_nd(table, [[1], [1, 1]], handle=handle)
        assert cupy.cuda.get_current_stream() is stream
        assert tenon.count_nonzero(table, axes=0).tolist() == [2, 1, 1]
    finally:
        before.use()


def test_a_named_stream_may_be_on_another_device_than_the_current_one() -> None:
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("this needs two GPUs")
    with cupy.cuda.Device(1):
        values, stream = cupy.asarray([5, 6, 7]), cupy.cuda.Stream()
    result = tenon.gather_nd(values, [2], handle=tenon.Handle.cuda(1, stream))
    assert cupy.cuda.Device().id == 0
    with cupy.cuda.Device(1), stream:
        assert result.tolist() == 7


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_reversed_arrays_are_read_and_written(dtype: str) -> None:
    values = np.arange(24).astype(dtype).reshape(2, 3, 4)
    for key in (np.s_[::-1], np.s_[:, ::-2, ::-1], np.s_[:0:-1]):
        assert tenon.relayout(cupy.asarray(values)[key]).tolist() == values[key].tolist()
    out = cupy.asarray(np.zeros_like(values))
    tenon.relayout(cupy.asarray(values), out=out[::-1, :, ::-1])
    assert out.tolist() == values[::-1, :, ::-1].tolist()


def test_running_out_of_memory_names_the_result_and_its_size(table: Any) -> None:
    with pytest.raises(MemoryError) as raised:
        tenon.fill(2**40, 0, dtype="float32", like=table)
    assert raised.value.__notes__ == [f"Fill was allocating {2**42} bytes on cuda:0 for dst"]
    assert tenon.count_nonzero(table).tolist() == 4


def test_mixed_devices_are_named(table):
    with pytest.raises(tenon.LayoutError, match="index is on the CPU, but src is on cuda:0"):
        tenon.gather_nd(table, np.array([0]))
    with pytest.raises(tenon.LayoutError, match=r"src\[1\] is on the CPU, but src\[0\] is on cuda"):
        tenon.concat([table, table.get()])
    with pytest.raises(tenon.LayoutError, match="out is on the CPU, but src is on cuda:0"):
        tenon.count_nonzero(table, out=np.zeros((), np.int64))
    with pytest.raises(tenon.LayoutError, match="src is on cuda:0, but handle is naive"):
        tenon.nonzero(table, handle=tenon.Handle.naive())
    with pytest.raises(tenon.LayoutError, match="src is on the CPU, but handle is cuda"):
        tenon.nonzero(np.ones(1), handle=tenon.Handle.cuda())


def test_sync_raises_a_pending_error_once_even_after_its_handle_is_gone(table):
    with cupy.cuda.Stream():
        tenon.gather_nd(table, [5], handle=tenon.Handle.cuda(allow_tf32=True))
    gc.collect()
    with pytest.raises(tenon.IndexError, match=r"index\[0\] = 5"):
        tenon.sync()
    tenon.sync()


def test_errors_on_two_streams_are_both_raised(table):
    for position in (5, 6):
        with cupy.cuda.Stream():
            try:
                tenon.gather_nd(table, [position])
            except IndexError:
                pytest.skip("the first error came before the second call was made")
    for position in (5, 6):
        with pytest.raises(IndexError, match=f"= {position} is out of range"):
            tenon.sync()


def test_the_next_call_raises_it_and_the_one_after_works(table):
    assert tenon.gather_nd(table, [5]).tolist() == [0, 0, 0]
    with pytest.raises(IndexError, match=r"GatherND: index\[0\] = 5"):
        tenon.nonzero([1])
    assert tenon.gather_nd(table, [1]).tolist() == [13, 14, 0]


def test_an_error_in_the_last_call_is_reported_at_exit():
    code = "import cupy, tenon; tenon.gather_nd(cupy.asarray([1]), [5])"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert "index[0] = 5 is out of range" in result.stderr
    assert "leaked" not in result.stderr
