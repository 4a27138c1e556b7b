"""Tenon under PyTorch: `install` routes its operators to Tenon, and some fused ones are added.

It needs PyTorch, which the rest of Tenon does not.
"""

from tenon.torch._build import BuildError
from tenon.torch._enable import Log, enable
from tenon.torch._fused import add_layer_norm, add_rms_norm, cross_entropy
from tenon.torch._install import Routes, install
from tenon.torch._operators import OPERATORS, RANDOM_OPERATORS

__all__ = [
    "OPERATORS",
    "RANDOM_OPERATORS",
    "BuildError",
    "Log",
    "Routes",
    "add_layer_norm",
    "add_rms_norm",
    "cross_entropy",
    "enable",
    "install",
]
