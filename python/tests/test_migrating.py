"""The recipes in the guide to migrating."""

import re
from pathlib import Path

import numpy as np
import pytest

GUIDE = Path(__file__).parents[2] / "docs/migrating.md"


@pytest.mark.parametrize("name", ["warp_affine", "warp_perspective"])
def test_the_warps_of_megdnn(name):
    """Linear interpolation is exact on a ramp, so these two ramps give back each point."""
    recipes = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1], recipes)
    ramps = np.indices((20, 30), np.float32)[None, ::-1]
    is_affine = name == "warp_affine"
    matrix = np.float32([[1.5, 0.25, 3], [-0.5, 2, 6], [0, 0, 1] if is_affine else [0.01, 0.02, 1]])
    y, x = np.indices((4, 7))
    points = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
    warped = recipes[name](ramps, matrix[None, : 2 if is_affine else 3], (4, 7))
    np.testing.assert_allclose(warped[0], points[:2] / points[2], 1e-5)
