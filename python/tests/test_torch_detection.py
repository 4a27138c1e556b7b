"""Nms and RoiPool against torchvision."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, gradients, torch

import tenon

ops = pytest.importorskip("torchvision.ops")


def random_boxes(count, field, side, dtype="float32"):
    rng = np.random.default_rng(count)
    corners = rng.uniform(-side / 4, field, (count, 2))
    return np.hstack([corners, corners + rng.uniform(-1, side, (count, 2))]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("threshold", [0, 0.1, 0.3, 0.5])
@pytest.mark.parametrize("digits", [0, 6], ids=["tied", "distinct"])
def test_nms(call, dtype, threshold, digits):
    boxes = random_boxes(300, 30, 12, dtype).round(digits)
    scores = Draw(dtype)(300).round(digits)
    expected = ops.nms(torch.tensor(boxes), torch.tensor(scores), threshold)
    check(call(tenon.nms, boxes, scores, iou_threshold=threshold), expected, dtype)


def test_nms_by_class_in_the_bounded_form(call):
    boxes, scores = random_boxes(200, 30, 20).round(), Draw("float32")(200)
    classes = np.arange(200) % 3
    expected = ops.batched_nms(*map(torch.tensor, (boxes, scores, classes)), 0.5).tolist()
    index, count = call(tenon.nms, boxes, scores, classes, capacity=200, fill_value=-2)
    assert index.tolist() == expected + [-2] * (200 - count)


@each_dtype
@each_layout
@pytest.mark.parametrize(("size", "scale"), [((7, 7), 0.25), ((2, 3), 0.3)])
def test_roi_pool(call, dtype, layout, size, scale):
    draw = Draw(dtype, layout)
    x = draw(2, 5, 33, 40)
    boxes = np.hstack([np.float32(np.arange(40) % 2)[:, None], random_boxes(40, 150, 140)])
    # The edges of the bins depend on the dtype, so torchvision too works in f32.
    leaf = torch.tensor(x.astype(np.float32), requires_grad=True)
    expected = torch.ops.torchvision.roi_pool(leaf, torch.tensor(boxes), scale, *size)
    options = {"output_size": size, "spatial_scale": scale, "return_index": True}
    y, index = call(tenon.roi_pool, x, boxes, **options)
    check((y, index), expected, dtype)
    grad = draw(*y.shape)
    actual = call(tenon.roi_pool_backward, grad, boxes, index, shape=x.shape)
    check([actual], gradients(expected[0].double(), leaf, grad), dtype)
