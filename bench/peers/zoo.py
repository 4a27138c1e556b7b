"""Other people's models, unmodified, at sizes whose training step takes about a second.

Each function gives a model with random weights, and a function from that model to a loss on one
fixed batch. They import their libraries themselves, so that a process loads only the one it needs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Task = tuple[Any, Callable[[Any], Any]]


def _language_task(kind: str, **sizes: int) -> Task:
    import transformers

    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=16000,
        hidden_size=512,
        num_attention_heads=8,
        num_key_value_heads=4,
        **sizes,
    )
    tokens = torch.randint(16000, (4, 256))
    model = transformers.AutoModelForCausalLM.from_config(config)
    return model, lambda net: net(input_ids=tokens, labels=tokens, use_cache=False).loss


def decoder() -> Task:
    return _language_task("llama", intermediate_size=1376, num_hidden_layers=4)


def experts() -> Task:
    return _language_task("mixtral", intermediate_size=1024, num_hidden_layers=2)


def _classifying(model: Any, batch: int) -> Task:
    images, labels = torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))
    return model, lambda net: functional.cross_entropy(net(images), labels)


def residual_network() -> Task:
    import torchvision

    return _classifying(torchvision.models.resnet18(), 16)


def convnext() -> Task:
    import timm

    return _classifying(timm.create_model("convnext_nano"), 8)


def vision_transformer() -> Task:
    import timm

    return _classifying(timm.create_model("vit_small_patch16_224"), 8)


def segmentation() -> Task:
    import torchvision

    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    images, labels = torch.randn(4, 3, 320, 320), torch.randint(21, (4, 320, 320))
    return model, lambda net: functional.cross_entropy(net(images)["out"], labels)


def detector() -> Task:
    import torchvision

    side = 256
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None, min_size=side, box_batch_size_per_image=128
    )
    images = list(torch.rand(2, 3, side, side))
    corners, extents = torch.rand(2, 2, 8, 2) * (side / 2 - 8)
    boxes = torch.cat([corners, corners + extents + 16], -1)
    targets = [{"boxes": each, "labels": torch.randint(1, 91, (8,))} for each in boxes]
    return model, lambda net: sum(net(images, targets).values())


class _SpeechRecognizer(nn.Module):  # type: ignore[misc]
    """In the manner of Deep Speech 2: convolutions over a spectrogram, and then GRUs."""

    def __init__(self, bands: int, width: int, letters: int) -> None:
        super().__init__()
        self.front = nn.Sequential(
            *(nn.Conv2d(1, 32, (21, 11), (2, 2), (10, 5)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20)),
            *(nn.Conv2d(32, 32, (11, 5), (2, 1), (5, 2)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20)),
        )
        self.recurrent = nn.GRU(32 * bands // 4, width, num_layers=3, bidirectional=True)
        self.letters = nn.Linear(2 * width, letters)

    def forward(self, spectrograms: Any) -> Any:
        frames = self.front(spectrograms).flatten(1, 2).permute(2, 0, 1)
        return self.letters(self.recurrent(frames)[0]).log_softmax(-1)


def speech() -> Task:
    batch, bands, frames, letters = 8, 80, 400, 29
    spectrograms, texts = (
        torch.randn(batch, 1, bands, frames),
        torch.randint(1, letters, (batch, 60)),
    )
    lengths = torch.randint(frames // 3, frames // 2, (batch,)), torch.randint(30, 60, (batch,))
    model = _SpeechRecognizer(bands, 384, letters)
    return model, lambda net: functional.ctc_loss(net(spectrograms), texts, *lengths)


def graph_attention() -> Task:
    if not hasattr(torch.jit, "script"):  # PyG still calls it when it is imported.
        torch.jit.script = lambda function: function
    import torch_geometric

    nodes = 30_000
    model = torch_geometric.nn.GAT(128, 64, num_layers=3, out_channels=40, heads=4)
    features, edges = torch.randn(nodes, 128), torch.randint(nodes, (2, 12 * nodes))
    labels = torch.randint(40, (nodes,))
    return model, lambda net: functional.cross_entropy(net(features, edges), labels)


class _Recommender(nn.Module):  # type: ignore[misc]
    """In the manner of DLRM: bags of embeddings, their products in pairs, and a perceptron."""

    def __init__(self, tables: int, rows: int, width: int) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(rows, width, mode="mean") for _ in range(tables))
        self.bottom = nn.Sequential(nn.Linear(13, 256), nn.ReLU(), nn.Linear(256, width), nn.ReLU())
        inputs = width + (tables + 1) ** 2
        self.top = nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, numbers: Any, categories: Any) -> Any:
        dense = self.bottom(numbers)
        looked_up = (bag(each) for bag, each in zip(self.bags, categories, strict=True))
        features = torch.stack([dense, *looked_up], 1)
        return self.top(torch.cat([dense, (features @ features.mT).flatten(1)], 1))[:, 0]


def recommender() -> Task:
    tables, rows, batch = 8, 100_000, 8192
    numbers, categories = torch.randn(batch, 13), torch.randint(rows, (tables, batch, 30))
    clicks = torch.randint(2, (batch,)).float()
    loss = functional.binary_cross_entropy_with_logits
    return _Recommender(tables, rows, 64), lambda net: loss(net(numbers, categories), clicks)


MODELS = {
    "Llama": decoder,
    "Mixtral": experts,
    "ResNet-18": residual_network,
    "ConvNeXt": convnext,
    "ViT-S": vision_transformer,
    "DeepLabV3 on MobileNet": segmentation,
    "Faster R-CNN": detector,
    "Speech recognizer": speech,
    "Graph attention": graph_attention,
    "Recommender": recommender,
}
