"""Tenon under PyTorch: `enable` routes ATen operators to it, and the fused operators have autograd.

It needs PyTorch, which the rest of Tenon does not.
"""

from tenon.torch._fused import add_layer_norm, add_rms_norm, cross_entropy
from tenon.torch._routing import OPERATORS, Log, enable

__all__ = ["OPERATORS", "Log", "add_layer_norm", "add_rms_norm", "cross_entropy", "enable"]
