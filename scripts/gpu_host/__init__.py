"""What scripts/gpu-bundle and scripts/gpu-run do in Python. It needs only the standard library."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
