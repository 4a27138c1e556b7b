"""Calls too large for the machine."""

import subprocess
import sys
import textwrap

import pytest

SCRIPT = """
import resource
import numpy as np
import tenon

def huge(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)

tenon.softmax(np.ones((1000, 1000), np.float32))  # Starts the threads.
with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in CALLS:
    try:
        eval("tenon." + call)
    except (MemoryError, tenon.LayoutError) as error:
        assert str(error), call
    else:
        raise SystemExit(call + " was not refused")
    assert tenon.argmax([1, 3, 2]) == 1
"""
CALLS = """
    fill(2**40, 1.0)
    arange(2**61)
    nonzero(huge(2**40))
    gather(huge(2, 2**20), huge(2**20, dtype=np.int64))
    bincount([0], bins=2**40)
    sort(huge(2**40))
    unique(huge(2**40))
    csr_to_dense([0, 0], np.zeros(0, int), np.zeros(0), columns=2**40)
    concat([huge(2**60, dtype=np.int8)] * 9)
    elemwise(huge(2**20, 1), huge(2**20), mode="add")
    layer_norm(huge(2**20, 2**20))
    pooling(huge(1, 1, 2, 2), mode="average", output_size=2**20)
    matrix_mul(huge(2**20, 1), huge(1, 2**20))
    convolution(huge(1, 1, 2, 2), huge(1, 1, 1, 1), padding=2**20)
    attention(huge(1, 1, 2**34, 64), huge(1, 1, 2, 64), huge(1, 1, 2, 64))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_impossible_size_is_refused_under_a_memory_cap():
    calls = textwrap.dedent(CALLS).strip().splitlines()
    # A call that started on its elements would run for hours.
    subprocess.run([sys.executable, "-c", f"CALLS = {calls}\n{SCRIPT}"], check=True, timeout=300)
