import numpy as np
import pytest

import tenon

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def table(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return torch.tensor([[10.0, 0, 12], [13, 14, -0.0]], device=request.param)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float64"])
def test_results_are_tensors_on_the_same_device(table, dtype):
    x = table.to(getattr(torch, dtype)).T
    index = tenon.nonzero(x, order="by_element")
    torch.testing.assert_close(index, x.nonzero())
    torch.testing.assert_close(tenon.gather_nd(x, index), x[x != 0])
    torch.testing.assert_close(tenon.count_nonzero(x), x.count_nonzero())


def test_lists_scalars_and_dtypes(table):
    assert tenon.nonzero(table[0, 0], index_dtype=torch.int32).dtype == torch.int32
    result = tenon.indexing_set_one_hot(table.bfloat16(), [1, 2], [[0.5], [1]])
    assert (result.dtype, result.tolist()) == (torch.bfloat16, [[10, 0.5, 12], [13, 14, 1]])
    assert tenon.nonzero(table[:0]).shape == (2, 0)


def test_channels_last_stays_channels_last(table):
    image = table.new_ones(2, 3, 5, 7).to(memory_format=torch.channels_last)
    result = tenon.count_nonzero(image, axes=2, keepdims=True)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert (result == 5).all()


def test_lazy_negation_is_honoured(table):
    negated = torch.complex(table, table).conj().imag
    assert negated.is_neg()
    assert tenon.gather_nd(negated, table.new_zeros(2).long()).item() == -10
    assert tenon.gather_nd(negated, [0, 0]).item() == -10
    with pytest.raises(tenon.LayoutError, match="out cannot be written: it is a lazily negated"):
        tenon.gather_nd(table, [0], out=negated[0])


def test_a_gradient_is_never_cut_silently(table):
    weights = table.clone().requires_grad_()
    assert tenon.count_nonzero(weights).item() == 4
    with pytest.raises(tenon.LayoutError, match="src requires grad"):
        tenon.gather_nd(weights, table.new_zeros(1).long())
    with pytest.raises(tenon.LayoutError, match="out cannot be written: it requires grad"):
        tenon.indexing_set_one_hot(table, [0, 0], [[1], [1]], out=weights)
    with torch.no_grad():
        tenon.indexing_set_one_hot(weights, [0, 0], [[1], [1]], out=weights)
    assert weights[:, 0].tolist() == [1, 1]


def test_autograd_notices_a_write_to_a_saved_tensor(table):
    loss = (torch.ones_like(table, requires_grad=True) * table).sum()
    with pytest.raises(tenon.LayoutError):
        tenon.gather_nd(table.clone(), [0], out=table)
    loss.backward(retain_graph=True)
    tenon.indexing_set_one_hot(table, [0, 0], [[1], [1]], out=table)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_like_gives_only_the_library_and_the_device(table):
    result = tenon.arange(3.0, like=table.double().requires_grad_())
    torch.testing.assert_close(result, torch.arange(3.0, device=table.device))


def test_parameters_are_updated_in_place_only_without_grad(table):
    weight = torch.nn.Parameter(table.clone())
    loss = (weight * weight).sum()
    with pytest.raises(tenon.LayoutError, match=r"new_weights\[0\] cannot be written: it requires"):
        tenon.sgd([weight], [table], learning_rate=0.5, in_place=True)
    with pytest.raises(tenon.LayoutError, match=r"weights\[0\] requires grad"):
        tenon.sgd([weight], [table], learning_rate=0.5)
    with torch.no_grad():
        tenon.sgd([weight], [table], learning_rate=0.5, in_place=True)
    assert torch.equal(weight, table / 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_can_be_written(table):
    with torch.inference_mode():
        out = tenon.relayout(table)
        assert torch.equal(tenon.elemwise(out, 2, mode="mul", out=out), 2 * table)


def test_the_first_array_decides_the_type():
    assert isinstance(tenon.gather_nd(torch.ones(2), np.array([1])), torch.Tensor)
    assert isinstance(tenon.gather_nd(np.ones(2), torch.tensor([1])), np.ndarray)
    assert isinstance(tenon.gather_nd([1, 2], torch.tensor([1])), torch.Tensor)


def freed():
    tensor = torch.ones(16)
    view = tensor[8:]
    tensor.untyped_storage().resize_(0)
    return view


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2, dtype=torch.complex64), "src has dtype complex64"),
        (lambda: torch.ones(2, device="meta"), "src cannot be read"),
        (freed, "src cannot be read: it has no memory"),
        (lambda: torch._efficientzerotensor(5)[1:], "src cannot be read"),
        (lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.ones(4))[1:], "no memory"),
        (lambda: torch.ones(2).to_sparse(), "src cannot be read"),
    ],
)
def test_an_unusable_tensor_is_named(make, message):
    with pytest.raises(tenon.LayoutError, match=message):
        tenon.nonzero(make())


def test_a_tensor_without_memory_is_not_written():
    with pytest.raises(tenon.LayoutError, match="out cannot be written: it has no memory"):
        tenon.fill(out=freed())


def test_the_current_stream_and_graph_capture(table):
    if not table.is_cuda:
        pytest.skip("the CPU has no streams")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        index, count = tenon.nonzero(table, order="by_element", capacity=3)
        values = tenon.gather_nd(table, index, bounds="skip")
    table.zero_()[1, 1] = 5
    graph.replay()
    assert (values.tolist(), count.item()) == ([5, 0, 0], 1)
