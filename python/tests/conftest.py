import os

import pytest
from hypothesis import HealthCheck, settings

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
    """call(function, *arrays, **parameters) on one backend, from and to NumPy."""
    try:
        handle = getattr(tenon.Handle, request.param)()
    except tenon.UnsupportedError as error:
        pytest.skip(str(error))
    if request.param != "cuda":
        return lambda function, *arrays, **options: function(*arrays, **options, handle=handle)
    cupy = pytest.importorskip("cupy")

    def on_gpu(function, *arrays, **options):
        result = function(*map(cupy.asarray, arrays), **options, handle=handle)
        tenon.sync()
        return (
            type(result)(*(x.get() for x in result)) if isinstance(result, tuple) else result.get()
        )

    return on_gpu
