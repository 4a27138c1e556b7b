"""What each stage runs, and which stages share the machine."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gpu_host import ROOT
from gpu_host.bundle import DATASET, PACKED, UNPACKED, BundleError, Manifest
from gpu_host.jobs import BadOutputError, Job, Listing
from gpu_host.schedule import Phase, Queue
from gpu_host.shards import Benchmarks, GoogleTests, PlantedFault, SanitizedTests, Shard

STAGES = {
    "build": "builds the tests and benchmarks here, for the later stages to use",
    "smoke": "the GPU, the vendors' libraries, and a few tests",
    "tests": "the CUDA tests, the x86 tests, and oneDNN against the reference",
    "python": "the Python tests that use the GPU",
    "demo": "trains on Fashion-MNIST",
    "bench": "the benchmarks and `examples`, or just the rows that FILTER matches",
    "examples": "the full-size training steps",
    "sanitizer": "the kernels' tests under memcheck, initcheck, racecheck and synccheck",
    "scaling": "the x86 benchmarks on 1, 2, 4 and more threads",
    "compare": "the comparison with the peers, into docs/",
}
DEFAULT_STAGES = ["smoke", "tests", "python", "demo", "bench", "sanitizer", "scaling"]

# The drivers, with those first that tell the most in the least time. "" stands for other tests.
_DRIVERS = ["answers", "", "check", "graph", "refuse", "contract", "laws", "gradient", "threads"]
_DRIVERS += ["hostile"]
_SKIPS_FOR_LIBRARIES = r"could not be loaded|could not import|too old to have"
_SKIPS_FOR_THE_GPU = (
    r"\A\S*(Vendor|Descriptors|Cudnn|Cublas)|\n.*(cuDNN|cuBLAS|NVRTC|no GPU|not built)"
)
# racecheck and synccheck leave the vendors' kernels out. initcheck has to see what they write.
_TOOLS = {
    "memcheck": ["--padding=256"],
    "initcheck": [],
    "racecheck": ["--kernel-name", "kns=tenon"],
    "synccheck": ["--kernel-name", "kns=tenon"],
}
_SCALING_ROWS = (
    "^cpu/(training/(LayerNorm|Elemwise/gelu|AdamW|BatchNorm/NHWC)|growth/(Sort|Scatter)|dense/"
    "(MatrixMul/768_to_3072/forward|Convolution/3x3_at_56/filter|AttentionBackward))/iterations"
)
_SHARED_CORES = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
_BUILD = ROOT / "build/gpu-host"


def _rank(test: str) -> int:
    driver = test.partition(".")[2].partition("/")[0]
    return _DRIVERS.index(driver if driver in _DRIVERS else "")


def _line_with(text: str, output: str) -> str:
    if found := re.search(rf"{text}.*", output):
        return found[0]
    raise BadOutputError(f"It never printed '{text}'.")


def _accuracy(least: float, output: str) -> str:
    line = _line_with("Test accuracy: ", output)
    if float(line.split()[-1].rstrip("%")) < least:
        raise BadOutputError(f"{line}, where at least {least}% is expected.")
    return line


def _profile(output: str) -> str:
    return output[output.index(_line_with("A step takes", output)) :]


@dataclass(frozen=True)
class Plan:
    stages: list[str]
    manifest: Manifest
    cores: int
    rows: str | None  # FILTER.
    rehearsal: bool  # The x86 backend stands in for CUDA, and there is no compute-sanitizer.
    quick: bool  # Each list of tests or rows is cut down to its first few.

    def phases(self) -> list[Phase]:
        """The shares are the seconds that each phase gets in a default run if all need theirs."""
        stages = set(self.stages)
        if "bench" in stages and not self.rows:
            stages.add("examples")

        def chosen(**makers: Callable[[], list[Queue]]) -> list[Queue]:
            return [queue for name, make in makers.items() if name in stages for queue in make()]

        many = max(2, self.cores * 3 // 4)
        timed = chosen(bench=self._bench, examples=self._examples)
        if "bench" in stages and not self.rows:
            timed += self._slow_bench()
        phases = [
            Phase(chosen(build=self._build), 1, 1e6),  # It takes what it needs.
            Phase(chosen(smoke=self._smoke), many, 40),
            Phase(chosen(demo=self._demo, tests=self._tests, python=self._python), many, 210),
            Phase(timed, 1, 110),
            Phase(chosen(sanitizer=self._sanitizer), many, 140),
            Phase(chosen(scaling=self._scaling), 1, 40),
            Phase(chosen(compare=self._compare), 1, 500),
        ]
        return [phase for phase in phases if phase.queues]

    @property
    def _backend(self) -> str:
        return "x86" if self.rehearsal else "cuda"

    @property
    def _device(self) -> str:
        return "cpu" if self.rehearsal else "cuda"

    @property
    def _machine(self) -> str:
        return "cpu" if self.rehearsal else "gpu"

    @property
    def _forbidden_skips(self) -> re.Pattern[str]:
        gpu = [] if self.rehearsal else [_SKIPS_FOR_THE_GPU]
        return re.compile("|".join([_SKIPS_FOR_LIBRARIES, *gpu]))

    def _seconds(self, on_a_gpu_host: float) -> float:
        return on_a_gpu_host * (10 if self.rehearsal else 1)

    def _program(self, name: str) -> str:
        built = {"tenon_gpu_tests": _BUILD / "test", "tenon_bench": _BUILD / "bench"}
        folder = built[name] if "build" in self.stages and name in built else UNPACKED / "bin"
        return str(folder / name)

    def _split(self, shard: Shard, names: list[str], size: int) -> list[Job]:
        names = names[:2] if self.quick else names
        parts = [names[start : start + size] for start in range(0, len(names), size)]
        return [replace(shard, name=f"the shard from {part[0]}", tests=part) for part in parts]

    def _gtests(self, pattern: str, env: dict[str, str], tool: list[str] | None = None) -> Job:
        program = self._program("tenon_gpu_tests")
        env = _SHARED_CORES | env | ({} if self.rehearsal else {"TENON_REQUIRE_GPU": "1"})
        kind = GoogleTests if tool is None else SanitizedTests
        command = [*(tool or []), program]
        shard = kind("", command, self._seconds(90), env, forbidden_skips=self._forbidden_skips)
        return Listing(
            f"listing {pattern}",
            [program, "--gtest_list_tests", f"--gtest_filter={pattern}"],
            self._seconds(30),
            plan=lambda output: self._split(shard, sorted(kind.listed(output), key=_rank), 6),
        )

    def _rows(self, pattern: str, env: dict[str, str]) -> Job:
        command = [self._program("tenon_bench")]
        if self.quick or self.rehearsal:
            env = env | {"TENON_BENCH_RUNS": "1"}
        shard = Benchmarks("", command, self._seconds(40), env)
        return Listing(
            f"listing {pattern}",
            [*command, "--benchmark_list_tests", f"--benchmark_filter={pattern}"],
            self._seconds(30),
            plan=lambda output: self._split(shard, Benchmarks.listed(output), 32),
        )

    def _python_job(self, name: str, arguments: list[str], seconds: float) -> Job:
        return Job(name, [sys.executable, "-m", *arguments], self._seconds(seconds), figures=str)

    def _with_extension(self, jobs: list[Job]) -> list[Job]:
        """Jobs that import the bundle's Python package, or else one that says why they cannot."""
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        if version == self.manifest.python:
            return jobs
        why = (
            f"The bundle is for Python {self.manifest.python}, and this is {version}. "
            f"Make it again with HOST_PYTHON set to a Python {version}."
        )
        return [Job("the Python package", [sys.executable, "-c", f"raise SystemExit({why!r})"], 30)]

    def _build(self) -> list[Queue]:
        if not self.manifest.build_files:
            raise BundleError(
                "The stage `build` needs the headers and libraries that a bundle usually leaves "
                "out. Make one with: scripts/gpu-bundle --with-build-files"
            )
        configure = ["cmake", "--preset", "release", "-B", str(_BUILD), "-DTENON_WITH_CUDA=ON"]
        configure += ["-DTENON_TEST_EMULATOR=OFF", "-DTENON_BUILD_EXAMPLES=OFF"]
        configure += [f"-DCMAKE_PREFIX_PATH={UNPACKED / 'usr'}"]
        architectures = os.environ.get("CUDAARCHS", self.manifest.architectures)
        configure += [f"-DCMAKE_CUDA_ARCHITECTURES={architectures}"]
        build = ["cmake", "--build", str(_BUILD), "--target", "tenon_gpu_tests", "tenon_bench"]
        steps = {"configuring": configure, "compiling": build}
        jobs = [Job(name, each, self._seconds(600), essential=True) for name, each in steps.items()]
        return [Queue("build", jobs)]

    def _smoke(self) -> list[Queue]:
        operators = ("Elemwise", "MatrixMul", "Convolution", "Attention")
        gpu = replace(self._python_job("GPU", ["gpu_host.probe", "gpu"], 30), essential=True)
        jobs = [
            *([] if self.rehearsal else [gpu]),
            Job("processor", ["lscpu"], 30, figures=partial(_line_with, "Model name:")),
            self._python_job("libraries", ["gpu_host.probe", "libraries", self.manifest.cuda], 30),
            *self._with_extension([self._python_job("python -m tenon", ["tenon"], 30)]),
            *(self._gtests(f"{name}.answers/{self._backend}", {}) for name in operators),
            self._gtests("CudaVendors.*:Cuda*Descriptors.*", {}),
        ]
        return [Queue("smoke", jobs)]

    def _tests(self) -> list[Queue]:
        on_gpu = f"*/{self._backend}:Cuda*"
        on_cpu = [self._gtests(f"-{on_gpu}:*/cuda:*/naive", {})]
        command = [self._program("tenon_differential"), "--jobs", "3", "--seconds", "60"]
        command += ["--cases", "3" if self.quick else "1000"]
        differential = Job("oneDNN", command, self._seconds(200), _SHARED_CORES, figures=str)
        return [
            Queue("tests/gpu", [self._gtests(on_gpu, {})], 6),
            Queue("tests/cpu", on_cpu, 2),
            Queue("tests/differential", [differential]),
        ]

    def _python(self) -> list[Queue]:
        command = [sys.executable, "-m", "pytest", "-qq", "--tb=short"]
        command += ["-p", "gpu_host.pytest_progress", "-p", "no:cacheprovider"]
        command += ["-k", "x86 or cpu" if self.rehearsal else "cuda or captured"]
        env = _SHARED_CORES | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TENON_CASES": "25"}
        names = sorted(path.name for path in (ROOT / "python/tests").glob("test_*.py"))
        names.remove("test_torch_op_db.py")  # It takes minutes, and needs PyTorch's test packages.
        if self.rehearsal:
            names.remove("test_cuda.py")  # It needs CuPy, and nothing in it runs on a CPU.
        shard = Shard("", [], self._seconds(90), env, forbidden_skips=self._forbidden_skips)
        jobs: list[Job] = [
            replace(shard, name=name, command=[*command, f"python/tests/{name}"])
            for name in (["test_torch.py"] if self.quick else names)
        ]
        if not self.quick:
            # The tests that need the routes then wait for this job, and do not compile them.
            jobs.insert(0, self._python_job("the routes for PyTorch", ["tenon.torch"], 120))
        return [Queue("python", self._with_extension(jobs), 3)]

    def _demo(self) -> list[Queue]:
        command = [self._program("fashion_resnet"), "--device", self._device, str(PACKED / DATASET)]
        least = 85
        if self.quick:
            command, least = [*command, "--size", "tiny", "--steps", "300"], 20
        figures = partial(_accuracy, least)
        job = Job("Fashion-MNIST", command, self._seconds(200), _SHARED_CORES, figures)
        return [Queue("demo", [job])]

    def _bench(self) -> list[Queue]:
        return [
            Queue("bench", [self._rows(self.rows or f"^{self._machine}/(training|dense)/", {})])
        ]

    def _slow_bench(self) -> list[Queue]:
        """These rows make their data on the host, which takes seconds each."""
        patterns = [f"^{self._machine}/growth/", f"^{self._machine}/[A-Z]"]
        return [Queue("bench/indexing", [self._rows(pattern, {}) for pattern in patterns])]

    def _examples(self) -> list[Queue]:
        options = ["--device", self._device, "--size", "tiny" if self.quick else "full"]
        commands = {
            "ResNet-18": [self._program("fashion_resnet"), *options],
            "GPT-2 124M": [self._program("byte_gpt"), *options, "LICENSE"],
        }
        if self.quick:
            commands["ResNet-18"] += ["--steps", "3", str(PACKED / DATASET)]
        seconds = self._seconds(40)
        jobs = [Job(name, each, seconds, figures=_profile) for name, each in commands.items()]
        return [Queue("examples", jobs)]

    def _sanitizer(self) -> list[Queue]:
        """Small generated cases come first, in every operator, and then all the other cases."""
        env = {"TENON_BARE_MEMORY": "1", "TENON_CASES": "15"}
        check = f"*.check/{self._backend}"
        others = f"{check}:*.answers/{self._backend}:*.refuse/{self._backend}:CudaLimits.*"
        small, large = [], []
        for name, options in _TOOLS.items():
            # Tenon checks the result of every call to the runtime, and expects some to fail.
            tool = ["compute-sanitizer", f"--tool={name}", *options, "--report-api-errors=no"]
            tool += ["--error-exitcode=1", "--print-limit=20", "--show-backtrace=device"]
            tool += [f"--max-connections={4 * self.cores}"]  # Each process takes a port.
            if self.rehearsal:
                tool = []
            jobs = [self._gtests(check, env | {"TENON_CASE": "generated"}, tool)]
            if name == "initcheck" and not self.rehearsal:
                jobs.insert(0, self._planted_fault(tool))
            small.append(Queue(f"{name}/generated", jobs))
            large.append(Queue(f"{name}/all", [self._gtests(others, env, tool)], share=0))
        return small + large

    def _planted_fault(self, tool: list[str]) -> Job:
        test = "BareMemory.LeavesAReadOfTheWorkspaceToTheSanitizer/cuda"
        command = [*tool, self._program("tenon_gpu_tests"), f"--gtest_filter={test}"]
        return PlantedFault(
            "a planted read of unwritten memory", command, 60, report="Uninitialized"
        )

    def _scaling(self) -> list[Queue]:
        between = [2**power for power in range(1, self.cores.bit_length()) if 2**power < self.cores]
        queues = []
        for threads in dict.fromkeys([self.cores, 1, *reversed(between)]):
            env = {"OMP_NUM_THREADS": str(threads), "TENON_BENCH_RUNS": "3"}
            queues.append(Queue(f"scaling/{threads}", [self._rows(_SCALING_ROWS, env)]))
        return queues

    def _compare(self) -> list[Queue]:
        options = ["peers", "--device", self._machine]
        families = ["indexing", "selection", "training", "dense", "generation", "steps"]
        if self.rehearsal:  # The dense peers for the CPU are compiled against oneDNN's headers.
            options, families = (
                [*options, "--rounds=1", "--eager", "--filter=^Softmax"],
                ["training"],
            )
        else:
            options.append("--docs")
        jobs = [self._python_job(name, [*options, "--family", name], 600) for name in families]
        if (cub := UNPACKED / "lib/cub_peers.so").exists():
            jobs = [replace(job, env={"TENON_CUB_PEERS": str(cub)}) for job in jobs]
        return [Queue("compare", self._with_extension(jobs))]
