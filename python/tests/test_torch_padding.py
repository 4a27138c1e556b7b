"""Pad, Unfold and Fold against NumPy and PyTorch, and their routes."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, gradients, torch

import tenon
import tenon.torch

F, aten = torch.nn.functional, torch.ops.aten

NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_any_axes_are_padded_by_any_amounts_as_in_numpy(call, mode):
    x = np.arange(2 * 3 * 1 * 4 * 2, dtype=np.int16).reshape(2, 3, 1, 4, 2)
    before, after = (1, 7, 2, 0, 5), (3, 0, 1, 11, 1)
    expected = np.pad(x, list(zip(before, after, strict=True)), NUMPY_MODES[mode])
    actual = call(tenon.pad, x, before=before, after=after, mode=mode)
    np.testing.assert_array_equal(actual, expected, strict=True)


@each_dtype
@each_layout
@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("amounts", [(2, 1, 3, 0), (-2, 3, 1, -1)], ids=["grown", "cropped"])
def test_pad(call, dtype, layout, mode, amounts):
    draw = Draw(dtype, layout)
    x = draw(2, 3, 5, 7)
    options = {"before": amounts[-2::-2], "after": amounts[::-2], "mode": mode}
    y = call(tenon.pad, x, **options)
    leaf = exact(x)
    expected = F.pad(leaf, amounts, mode)
    check(y, expected, dtype)
    grad = draw(*y.shape)
    check([call(tenon.pad_backward, grad, **options)], gradients(expected, leaf, grad), dtype)


def test_channels_last_stays_so():
    x = Draw("float32", "channels-last")(2, 3, 5, 7)
    for result in (tenon.pad(x, after=(1, 1, 1)), tenon.pad_backward(x, after=1, mode="reflect")):
        assert np.moveaxis(result, 1, -1).flags.c_contiguous


@each_dtype
@each_layout
@pytest.mark.parametrize("geometry", [(3, 1, 1, 1), ((2, 3), (2, 1), (0, 2), (3, 2)), (4, 1, 0, 4)])
def test_unfold_and_fold(call, dtype, layout, geometry):
    draw = Draw(dtype, layout)
    x = draw(2, 3, 9, 13)
    options = dict(zip(("window", "dilation", "padding", "stride"), geometry, strict=True))
    columns = call(tenon.unfold, x, **options)
    check(columns, F.unfold(exact(x), *geometry), dtype)
    grad = draw(*columns.shape)
    folded = call(tenon.fold, grad, output_size=(9, 13), **options)
    check(folded, F.fold(exact(grad), (9, 13), *geometry), dtype)


def test_a_volume_unfolds_into_the_windows_of_numpy(call):
    x = np.arange(2 * 4 * 5 * 6).reshape(1, 2, 4, 5, 6)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3, 2), (2, 3, 4))[:, :, :, ::2, ::3]
    expected = windows.transpose(0, 1, 5, 6, 7, 2, 3, 4).reshape(1, 24, -1)
    actual = call(tenon.unfold, x, window=(2, 3, 2), stride=(1, 2, 3))
    np.testing.assert_array_equal(actual, expected, strict=True)


def padding(mode, axes):
    return lambda x: F.pad(x, (2, 1, -1, 3, 0, 1)[: 2 * axes], mode)


# The operators that must be routed, a function, and the shape of its argument.
CALLS = {
    "constant": (["constant_pad_nd"], lambda x: F.pad(x, (2, -1, 0, 1), value=0.1), (2, 3, 4, 5)),
    **{
        f"{name}{axes}d{'' if batch else '-unbatched'}": (
            [f"{name}_pad{axes}d", f"{name}_pad{axes}d_backward"],
            padding(mode, axes),
            (*batch, 3, *(4, 5, 6)[:axes]),
        )
        for name, mode in (("reflection", "reflect"), ("replication", "replicate"))
        for axes in (1, 2, 3)
        for batch in ((), (2,))
    },
    "unfold": (["im2col", "col2im"], lambda x: F.unfold(x, (3, 2), 1, (1, 0), 2), (2, 3, 6, 5)),
    "unfold-unbatched": (["im2col", "col2im"], lambda x: F.unfold(x, 2, 2), (3, 6, 5)),
    "fold": (["col2im", "im2col"], lambda x: F.fold(x, (3, 4), 2), (2, 8, 6)),
}


@pytest.mark.parametrize(
    ("name", "layout"),
    [(name, "NCHW") for name in CALLS]
    + [(name, "channels-last") for name in CALLS if "unbatched" not in name],
)
def test_a_routed_call_gives_the_values_and_strides_of_pytorch(name, layout):
    routed, function, shape = CALLS[name]

    def result_and_gradient():
        draw = Draw("float32", layout)
        x = torch.from_numpy(draw(*shape)).requires_grad_()
        y = function(x)
        return y, *torch.autograd.grad(y, x, torch.from_numpy(draw(*y.shape)))

    expected = result_and_gradient()
    with tenon.torch.enable() as log:
        actual = result_and_gradient()
    assert set(routed) <= set(log.routed) - set(log.fallbacks)
    torch.testing.assert_close(actual, expected, check_stride=True)


def test_out_overloads_are_routed():
    x = torch.arange(24.0).view(1, 2, 3, 4)
    geometry = [2, 2], [1, 1], [0, 0], [1, 1]

    def results():
        y = aten.reflection_pad2d(x, [1] * 4, out=torch.empty(0))
        columns = aten.im2col(x, *geometry, out=torch.empty(0))
        return (
            aten.constant_pad_nd(x, [1, 2], 3, out=torch.empty(0)),
            aten.replication_pad2d_backward(y, x, [1] * 4, grad_input=torch.empty(0)),
            aten.col2im(columns, [3, 4], *geometry, out=torch.empty(0)),
        )

    expected = results()
    with tenon.torch.enable() as log:
        torch.testing.assert_close(results(), expected, check_stride=True)
    names = "reflection_pad2d im2col constant_pad_nd replication_pad2d_backward col2im"
    assert set(names.split()) <= set(log.routed)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: F.pad(x, (4, 0), "reflect"),
        lambda x: F.pad(x, (-2, -2), "replicate"),
        lambda x: F.pad(x.bool(), (1, 1), "replicate"),
        lambda x: F.pad(x.to(torch.uint8), (1, 1), value=300),
        lambda x: F.unfold(x.long(), 2),
        lambda x: aten.reflection_pad1d_backward(x, x, [1, 1]),
        lambda x: aten.im2col(x, [2, 2], [1, 1], [0, 0, 0, 0], [1, 1]),
    ],
)
def test_what_pytorch_refuses_is_still_refused(mistake):
    with tenon.torch.enable(), pytest.raises((RuntimeError, NotImplementedError)):
        mistake(torch.ones(2, 3, 4))
