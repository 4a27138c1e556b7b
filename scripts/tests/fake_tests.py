"""Stands in for a GoogleTest program. Each test does what its name says.

usage: fake_tests.py TEST... [GoogleTest's options]
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def run(name: str, spoiled: bool) -> str:
    if "Hangs" in name:
        child = subprocess.Popen(["sleep", "600"])
        Path(os.environ["FAKE_FOLDER"], "child").write_text(str(child.pid))
        child.wait()
    if "Crashes" in name:
        os.kill(os.getpid(), signal.SIGKILL)
    if "Exits" in name:
        sys.exit(0)
    if "Slow" in name:
        time.sleep(0.5)
    if "Races" in name:
        print("========= Error: Race reported between Write access at kernel")
    if "Skips" in name:
        why = "libcudnn.so.9 could not be loaded" if "Vendor" in name else "this needs two GPUs"
        print(f"test.cpp:1: Skipped\n{why}")
        return "[  SKIPPED ]"
    if spoiled or "Sticky" in name:
        print("an illegal memory access was encountered")
        return "[  FAILED  ]"
    return "[       OK ]"


def main() -> int:
    names = [word for word in sys.argv[1:] if not word.startswith("--")]
    if "--gtest_list_tests" in sys.argv:
        print("Running main() from gtest_main.cc")
        for name in names:
            print(name.replace(".", ".\n  ") + "  # GetParam() = cuda")
        return 0
    chosen = sys.argv[-1].removeprefix("--gtest_filter=").split(":")
    spoiled = False
    print("========= COMPUTE-SANITIZER")
    for name in (name for name in names if name in chosen):
        print(f"[ RUN      ] {name}", flush=True)
        mark = run(name, spoiled)
        spoiled |= "FAILED" in mark
        print(f"{mark} {name} (0 ms)", flush=True)
    return int(spoiled or any("AtExit" in name for name in chosen))


if __name__ == "__main__":
    sys.exit(main())
