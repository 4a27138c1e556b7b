"""Says what the host has, and fails if it lacks something.

usage: python3 -m gpu_host.probe gpu | libraries CUDA_MAJOR_VERSION
"""

import ctypes
import subprocess
import sys
from pathlib import Path


def show_gpu() -> None:
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError as error:
        raise SystemExit(f"There is no NVIDIA driver: {error}") from None
    if status != 0:
        raise SystemExit(f"The NVIDIA driver has no usable GPU: cuInit gave error {status}")
    fields = "name,compute_cap,memory.total,driver_version"
    subprocess.run(["nvidia-smi", f"--query-gpu={fields}", "--format=csv"], check=True)


def show_libraries(cuda: str) -> None:
    """Loads what Tenon and cuDNN load on first use, and prints the files that were found."""
    names = [f"lib{name}.so.{cuda}" for name in ("cudart", "nvrtc", "cublasLt")]
    names += ["libcudnn_graph.so.9", "libcudnn.so.9"]
    missing = []
    for name in names:
        try:
            ctypes.CDLL(name)
        except OSError as error:
            missing.append(str(error))
    mapped = {
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    }
    print(*sorted(path for path in mapped if Path(path).name.startswith(tuple(names))), sep="\n")
    if missing:
        raise SystemExit("\n".join(["Not in Python's wheels or on the loader's path:", *missing]))
    print("cuDNN", ctypes.CDLL("libcudnn.so.9").cudnnGetVersion())


if __name__ == "__main__":
    show_gpu() if sys.argv[1] == "gpu" else show_libraries(sys.argv[2])
