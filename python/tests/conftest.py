import inspect
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from nesting import map_arrays

import tenon

settings.register_profile(
    "tenon",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TENON_CASES", "100")),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("tenon")


@pytest.fixture(scope="session", params=["naive", "x86", "cuda"])
def call(request):
    """call(function, *arrays, **parameters) on one backend, from and to NumPy. A GPU gets copies,
    with the same order and direction of axes in memory."""
    try:
        handle = getattr(tenon.Handle, request.param)()
    except tenon.UnsupportedError as error:
        pytest.skip(str(error))
    if request.param != "cuda":
        return lambda function, *arrays, **options: function(*arrays, **options, handle=handle)
    cupy = pytest.importorskip("cupy")

    def upload(array):
        order = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
        flips = (*(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides), ...)
        forwards = cupy.asarray(array[flips].transpose(order))
        return forwards.transpose(np.argsort(order).tolist())[flips]

    def on_gpu(function, *arrays, **options):
        if "like" in inspect.signature(function).parameters:
            options["like"] = np.zeros(())
        arrays, options = map_arrays(upload, (arrays, options), np.ndarray)
        result = function(*arrays, **options, handle=handle)
        tenon.sync()
        return map_arrays(cupy.ndarray.get, result, cupy.ndarray)

    return on_gpu
