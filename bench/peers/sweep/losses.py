"""Specs of the logistic loss, and of the loss that includes its last layer."""

from typing import Any

import torch
from torch.nn import functional

import tenon
from peers import spellings
from peers.sweep.case import Case, spec
from peers.sweep.draw import Draw


@spec("BinaryCrossEntropy", "BinaryCrossEntropyBackward")
def binary_cross_entropy(d: Draw) -> Case:
    logits = d.normal(d.one_of(d.matrix(), (d.size,)), d.float_dtype())
    inputs = [logits, d.mask(logits.shape, 0.2).to(logits.dtype)]
    if not d.is_backward:
        loss = functional.binary_cross_entropy_with_logits
        return Case(tenon.binary_cross_entropy, inputs, {}, loss, is_fused=True)

    def pytorch(grad: Any, x: Any, targets: Any) -> Any:
        return x.sigmoid().sub_(targets).mul_(grad)

    function, options = tenon.binary_cross_entropy_backward, {"reduction": "sum"}
    return Case(function, [torch.tensor(0.5), *inputs], options, pytorch, is_fused=True)


@spec("LinearCrossEntropy", is_dense=True)
def linear_cross_entropy(d: Draw) -> Case:
    rows, classes = d.at_most(8_000_000).with_batch(min(d.one_of(1000, 8192, 32000), d.size // 4))
    dim = d.one_of(64, 256, 512)
    weight = d.normal((classes, dim)).mul_(0.05)
    inputs = [d.normal((rows, dim)), weight, d.integers(classes, (rows,))]
    return Case(tenon.linear_cross_entropy, inputs, {"return_grad": True}, spellings.linear_loss)
