"""The routes for torchvision's operators, alone and in a detector."""

import copy
import subprocess
import sys

import pytest
from against_torch import torch

from tenon.torch import install

torchvision = pytest.importorskip("torchvision")
ops = torchvision.ops


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def random_boxes(count, side):
    """Some of them reach outside the image."""
    corners = torch.rand(count, 2) * side - 0.1 * side
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * side / 2], 1)


def with_gradients(function, *inputs):
    result = function(*inputs)
    weights = torch.linspace(-1, 1, result.numel(), dtype=result.dtype).view(result.shape)
    return result, *torch.autograd.grad(result, inputs, weights)


def check_routed(names, function, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    expected = with_gradients(function, *inputs)
    with install(only=names, always=True) as routes:
        actual = with_gradients(function, *inputs)
    assert routes.routed == dict.fromkeys(names, 1)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert actual[0].stride() == expected[0].stride()


each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
each_format = pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])


@each_dtype
@each_format
@pytest.mark.parametrize(
    ("name", "options"),
    [("roi_align", {}), ("roi_align", {"sampling_ratio": 2, "aligned": True}), ("roi_pool", {})],
)
def test_regions(name, options, dtype, order):
    image = torch.randn(2, 19, 23, 30, dtype=dtype).contiguous(memory_format=order)
    boxes = [random_boxes(count, 56).to(dtype) for count in (9, 4)]
    function = getattr(ops, name)
    names = [name, f"_{name}_backward"]
    check_routed(names, lambda x: function(x, boxes, (5, 7), 0.5, **options), image)


@each_dtype
@each_format
@pytest.mark.parametrize("masked", [False, True])
def test_deformable_convolution(masked, dtype, order):
    shapes = [(2, 12, 9, 11), (2, 36, 5, 8), (10, 6, 3, 2), (10,), (2, 18, 5, 8)][: 4 + masked]
    image, *others = (torch.randn(shape, dtype=dtype) for shape in shapes)

    def convolve(x, offset, weight, bias, mask=None):
        return ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 3), mask)

    names = ["deform_conv2d", "_deform_conv2d_backward"]
    check_routed(names, convolve, image.contiguous(memory_format=order), *others)


@each_dtype
@pytest.mark.parametrize("count", [0, 1, 700])
def test_nms(count, dtype):
    boxes, scores = random_boxes(count, 100).to(dtype), torch.rand(count, dtype=dtype)
    expected = ops.nms(boxes, scores, 0.4)
    with install(only="nms", always=True) as routes:
        actual = ops.nms(boxes, scores, 0.4)
    assert routes.routed == {"nms": 1}
    assert torch.equal(actual, expected)


def test_a_bad_call_gets_the_error_of_torchvision():
    with install(always=True) as routes, pytest.raises(RuntimeError, match="4 elements"):
        ops.nms(torch.ones(3, 5), torch.ones(3), 0.5)
    assert routes.declined["nms"] == 1


def test_torchvision_may_be_imported_after_the_routes():
    code = """
import torch, tenon.torch
routes = tenon.torch.install(always=True)
import torchvision
kept = torchvision.ops.nms(torch.tensor([[0., 0, 2, 2]] * 2), torch.ones(2), 0.5)
print(kept, routes.routed["nms"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "tensor([0]) 1\n", done.stderr


def test_a_detector_trains_as_it_does_in_stock_pytorch():
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    sizes = {"min_size": 96, "rpn_post_nms_top_n_train": 100, "box_batch_size_per_image": 32}
    # Proposals are ranked, so in f32 a difference in rounding could lead to other boxes.
    model = detection.FasterRCNN(backbone, num_classes=5, **sizes).double()
    images = list(torch.rand(2, 3, 96, 96, dtype=torch.float64))
    boxes = [random_boxes(4, 60).double() + 6 for _ in images]
    targets = [{"boxes": each, "labels": torch.arange(1, 5)} for each in boxes]

    def losses(net):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(net.parameters(), lr=2e-3)
        for _ in range(3):
            parts = torch.stack(list(net(images, targets).values()))
            parts.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            yield parts.detach()

    expected = torch.stack(list(losses(copy.deepcopy(model))))
    with install() as routes:
        actual = torch.stack(list(losses(model)))
    assert all(routes.routed[name] for name in ("nms", "roi_align", "_roi_align_backward"))
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0)
    assert actual[-1].sum() < actual[0].sum()
