"""Specs of quantization. Scales are powers of two, so that f32 and f64 give the same levels."""

from dataclasses import dataclass
from typing import Any

import torch

import tenon
from peers.sweep.case import Case, Peer, aten, spec
from peers.sweep.draw import Draw


@dataclass
class Scaled:
    """A tensor with a scale for all of it, for each position along an axis, or for blocks."""

    x: Any
    scale: Any
    axis: int | None = None
    block_size: int = 0

    @property
    def options(self) -> dict[str, int]:
        return {} if self.axis is None else {"axis": self.axis, "block_size": self.block_size}

    def beside(self, x: Any, scale: Any) -> tuple[Any, Any]:
        """Views of the two that broadcast."""
        if self.block_size:
            return x.unflatten(1, (-1, self.block_size)), scale.unsqueeze(2)
        return x, scale if self.axis is None else scale.view(-1, *[1] * (x.dim() - 1 - self.axis))


def _scaled(d: Draw, dtype: Any, may_have_blocks: bool) -> Scaled:
    def scales(*shape: int) -> Any:
        return (d.integers(3, shape) - 6).float().exp2()

    kind = d.one_of(
        "tensor", "tensor", "channels", "rows", "columns", *["blocks"] * may_have_blocks
    )
    if kind == "tensor":
        return Scaled(d.activation(dtype), scales())
    if kind == "blocks":
        rows, width = d.with_batch(d.one_of(256, 768, 2048))
        block_size = d.one_of(16, 32, 128)
        return Scaled(
            d.normal((rows, width), dtype), scales(rows, width // block_size), 1, block_size
        )
    x = d.images(dtype) if kind == "channels" else d.normal(d.matrix(), dtype)
    axis = 0 if kind == "rows" else 1
    return Scaled(x, scales(x.shape[axis]), axis)


@spec("Quantize")
def quantize(d: Draw) -> Case:
    given = _scaled(d, d.float_dtype(), may_have_blocks=True)
    zero = torch.zeros_like(given.scale, dtype=torch.int8)

    def pytorch(x: Any, scale: Any, _zero: Any) -> Any:
        return torch.div(*given.beside(x, scale)).round_().clamp_(-128, 127).char()

    case = Case(tenon.quantize, [given.x, given.scale, zero], given.options, pytorch, is_fused=True)
    if given.x.dtype == torch.float32 and given.axis is None:
        case.also(lambda x, scale, _: torch.quantize_per_tensor(x, scale.item(), 0, torch.qint8))
    return case


@spec("Dequantize")
def dequantize(d: Draw) -> Case:
    given = _scaled(d, torch.float32, may_have_blocks=True)
    levels = given.x.mul(30).clamp_(-128, 127).char()
    inputs = [levels, given.scale.to(d.float_dtype())]
    return Case(
        tenon.dequantize, inputs, given.options, lambda *both: torch.mul(*given.beside(*both))
    )


@spec("FakeQuantize")
def fake_quantize(d: Draw) -> Case:
    given = _scaled(d, d.float_dtype(), may_have_blocks=False)

    def pytorch(x: Any, scale: Any, zero: Any) -> Any:
        if given.axis is None:
            return torch.fake_quantize_per_tensor_affine(x, scale.float(), zero, -128, 127)
        return torch.fake_quantize_per_channel_affine(x, scale.float(), zero, given.axis, -128, 127)

    inputs = [given.x, given.scale, torch.ones_like(given.scale, dtype=torch.int32)]
    return Case(tenon.fake_quantize, inputs, given.options, pytorch)


@spec("FakeQuantizeBackward")
def fake_quantize_backward(d: Draw) -> Case:
    given = _scaled(d, torch.float32, may_have_blocks=False)
    scale = given.scale.view(-1)

    def pytorch(*inputs: Any) -> Any:
        if given.axis is None:
            return aten._fake_quantize_learnable_per_tensor_affine_backward(*inputs, -64, 63)
        return aten._fake_quantize_learnable_per_channel_affine_backward(
            *inputs, given.axis, -64, 63
        )

    inputs = [d.like(given.x), given.x, scale, torch.zeros_like(scale)]
    options = {**given.options, "lowest": -64, "highest": 63, "return_grad_zero_point": True}
    in_f32 = Peer(
        "PyTorch", pytorch, lambda *tensors: [x.float() for x in tensors]
    )  # It has no f64.
    return Case(tenon.fake_quantize_backward, inputs, options, in_f32)
