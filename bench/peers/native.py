"""Compiles the C++ parts of the comparison, for this processor."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path


def load(name: str, *libraries: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        built, source = Path(directory, "peers.so"), Path(__file__).with_name(name)
        flags = ["-O2", "-std=c++20", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *flags, source, *libraries, "-o", built], check=True)
        return ctypes.CDLL(str(built))
