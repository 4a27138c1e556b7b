"""The models of the C++ examples in PyTorch, with their parameters in the same order."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Module: Any = nn.Module


def _conv_norm(channels: int, filters: int, window: int, stride: int) -> Any:
    convolution = nn.Conv2d(channels, filters, window, stride, window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))


class _ResidualBlock(Module):  # type: ignore[misc]
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = 1 if channels == width else 2
        self.first = _conv_norm(channels, width, 3, stride)
        self.second = _conv_norm(width, width, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else _conv_norm(channels, width, 1, stride)

    def forward(self, x: Any) -> Any:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ResNet(Module):  # type: ignore[misc]
    def __init__(self, channels: int, classes: int, widths: list[int], shrinks_first: bool) -> None:
        """`widths` has one for each block."""
        super().__init__()
        self.stem = _conv_norm(channels, widths[0], *((7, 2) if shrinks_first else (3, 1)))
        self.pool = nn.MaxPool2d(3, 2, 1) if shrinks_first else nn.Identity()
        self.blocks = nn.Sequential(*map(_ResidualBlock, widths[:1] + widths, widths))
        self.classifier = nn.Linear(widths[-1], classes)

    def forward(self, pixels: Any) -> Any:
        x = self.pool(self.stem(pixels / 64 - 1).relu_())
        return self.classifier(self.blocks(x).mean((2, 3)))


class _GptBlock(Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm = nn.LayerNorm(width)
        self.to_qkv, self.from_heads = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.second_norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Any) -> Any:
        qkv = self.to_qkv(self.first_norm(x)).unflatten(2, (3 * self.heads, -1)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(*qkv.chunk(3, 1), is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.second_norm(x)), approximate="tanh"))


class Gpt(Module):  # type: ignore[misc]
    def __init__(
        self, vocabulary: int, positions: int, width: int, heads: int, blocks: int
    ) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.positions = nn.Parameter(0.02 * torch.randn(positions, width))
        self.blocks = nn.Sequential(*(_GptBlock(width, heads) for _ in range(blocks)))
        self.last_norm = nn.LayerNorm(width)

    def forward(self, tokens: Any) -> Any:
        x = functional.embedding(tokens, self.words) + self.positions[: tokens.shape[1]]
        return functional.linear(self.last_norm(self.blocks(x)), self.words).flatten(0, 1)


class _DecoderBlock(Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, kv_heads: int, hidden: int, experts: int) -> None:
        super().__init__()
        self.heads, self.dim = (heads, kv_heads, kv_heads), width // heads
        self.first_norm = nn.LayerNorm(width)
        self.to_qkv = nn.Linear(width, sum(self.heads) * self.dim)
        self.from_heads, self.second_norm = nn.Linear(width, width), nn.LayerNorm(width)
        shapes = (experts, width), (experts, width, 2 * hidden), (experts, hidden, width)
        self.experts = nn.ParameterList(torch.zeros(shape) for shape in shapes)

    def forward(self, x: Any, positions: Any, visible: Any) -> Any:
        qkv = self.to_qkv(self.first_norm(x)).unflatten(1, (-1, self.dim)).transpose(0, 1)
        q, k, v = qkv[None].split(self.heads, 1)
        angles = positions[:, None] * 1e-4 ** (torch.arange(0, self.dim, 2).double() / self.dim)
        turns = torch.polar(torch.ones_like(angles), angles).cfloat()
        turned = (torch.complex(*each.chunk(2, -1)) * turns for each in (q, k))
        q, k = (torch.cat([each.real, each.imag], -1) for each in turned)
        attended = functional.scaled_dot_product_attention(q, k, v, visible, enable_gqa=True)
        x = x + self.from_heads(attended[0].transpose(0, 1).flatten(1))

        normed, (router, ups, downs) = self.second_norm(x), self.experts
        logits, chosen = (normed @ router.T).topk(2)
        for expert, (up, down) in enumerate(zip(ups, downs, strict=True)):
            tokens, choices = torch.where(chosen == expert)
            gate, value = (normed[tokens] @ up).chunk(2, 1)
            rows = (functional.silu(gate) * value) @ down
            x = x.index_add(0, tokens, rows * logits.softmax(1)[tokens, choices, None])
        return x


class Decoder(Module):  # type: ignore[misc]
    """It takes the tokens of packed documents together with their offsets."""

    def __init__(self, window: int, width: int, *sizes: int, blocks: int) -> None:
        super().__init__()
        self.window = window
        self.words = nn.Parameter(torch.zeros(256, width))
        self.blocks = nn.ModuleList(_DecoderBlock(width, *sizes) for _ in range(blocks))
        self.last_norm = nn.LayerNorm(width)

    def forward(self, batch: tuple[Any, Any]) -> Any:
        tokens, offsets = batch
        places = torch.arange(len(tokens))
        positions = places - offsets[:-1].repeat_interleave(offsets.diff())
        distances = places[:, None] - places
        visible = (distances >= 0) & (distances <= positions.clamp(max=self.window)[:, None])
        x = functional.embedding(tokens, self.words)
        for block in self.blocks:
            x = block(x, positions, visible)
        return functional.linear(self.last_norm(x), self.words)


def stepper(model: Any, forward: Any = None) -> Callable[[Any, Any, float], Any]:
    """One step of the example's optimiser, from inputs, labels and the rate to the loss.

    `forward(inputs, labels)` replaces the plain way to the loss.
    """
    reads_text = isinstance(getattr(model, "module", model), Gpt | Decoder)
    parameters = list(model.parameters())
    groups = [
        {
            "params": [p for p in parameters if p.dim() > 1],
            "weight_decay": 0.1 if reads_text else 5e-4,
        },
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    if reads_text:
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
    else:
        optimizer = torch.optim.SGD(groups, momentum=0.9, fused=True)

    def step(inputs: Any, labels: Any, rate: float) -> Any:
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        loss = (
            forward(inputs, labels) if forward else functional.cross_entropy(model(inputs), labels)
        )
        loss.backward()
        if reads_text:
            nn.utils.clip_grad_norm_(parameters, 1, foreach=True)
        optimizer.step()
        return loss.detach()

    return step
