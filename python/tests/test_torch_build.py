"""The first use of the routes, which compiles them, on machines that make that awkward.

A real build takes a minute, so most of these use a stand-in for the compiler. It notes each link,
and gives the shim that the real one has built for the other tests.
"""

import os
import subprocess
import sys

import pytest
from against_torch import torch

from tenon.torch._build import built_shim

USE = """
import torch, tenon.torch
with tenon.torch.install(always=True) as routes:
    torch.ones(2, 2) @ torch.ones(2, 2)
print(routes.routed["mm"], "routed")
"""


class Machine:
    def __init__(self, folder):
        self.cache, self.links = folder / "home/.cache/tenon", folder / "links"
        compiler = folder / "the compiler"
        compiler.write_text(
            f"""#!/bin/bash
            cat >/dev/null
            if [[ $* == *-shared* ]]; then echo >>'{self.links}'; sleep 1; fi
            cp '{built_shim()}' "${{@: -1}}"
            """
        )
        compiler.chmod(0o755)
        self.environment = {k: v for k, v in os.environ.items() if k != "XDG_CACHE_HOME"}
        self.environment |= {"HOME": str(folder / "home"), "CXX": f"'{compiler}'"}

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [sys.executable, *arguments],
            env=self.environment | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, **environment):
        return self.start(*arguments, **environment).communicate(timeout=120)[0]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_processes_that_start_together_build_once_and_later_ones_need_no_compiler(machine):
    outputs = [p.communicate(timeout=120)[0] for p in [machine.start("-c", USE) for _ in range(3)]]
    assert all(output.endswith("1 routed\n") for output in outputs), outputs
    assert sum("is compiling its routes" in output for output in outputs) == 1
    assert machine.links.read_text() == "\n"
    report = machine.run("-m", "tenon.torch", CXX="no-such-compiler")
    assert f"of PyTorch {torch.__version__}, in {machine.cache}" in report


def test_a_home_that_cannot_be_written(machine):
    output = machine.run("-c", USE, HOME=os.devnull)
    assert "set XDG_CACHE_HOME to a writable folder" in output
    assert output.endswith("1 routed\n")


def test_a_cache_with_another_version_and_a_damaged_file(machine):
    machine.cache.mkdir(parents=True)
    other = machine.cache / "routes-0.0.1-torch-2.0.0-0123456789abcdef.so"
    for path in (other, machine.cache / built_shim().name):
        path.write_text("This is no library.")
    assert machine.run("-c", USE).endswith("1 routed\n")
    assert other.read_text() == "This is no library."


def test_without_a_compiler_install_says_what_is_needed_and_enable_warns(machine):
    program = """
import torch, tenon.torch
with tenon.torch.enable() as log:
    print((torch.ones(2) @ torch.ones(2)).item(), dict(log.routed), flush=True)
tenon.torch.install()
"""
    output = machine.run("-c", program, CXX="no-such-compiler")
    assert "RuntimeWarning: PyTorch's own kernels will run." in output
    assert "2.0 {}" in output
    assert "BuildError" in output.splitlines()[-1]
    assert "apt install g++" in output.splitlines()[-1]


def test_a_compiler_that_fails_is_quoted_and_leaves_no_library(machine):
    output = machine.run("-m", "tenon.torch", CXX="sh -c 'echo no space left >&2; exit 3'")
    assert "ended with status 3" in output
    assert "\nno space left" in output
    assert not list(machine.cache.rglob("*.so"))
