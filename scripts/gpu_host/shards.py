"""A shard is a job that runs a few tests, or rows of a benchmark, and gives a result for each.

A CUDA error can spoil all that its process does later. So a shard that knows its tests stops at
its first failure, crash or hang, and the rest of them go to a new process.
"""

import re
from dataclasses import dataclass, field, replace

from gpu_host.jobs import Ending, Job, Result, Status

# GoogleTest prints these around each test, and pytest_progress.py makes pytest do the same.
_START = re.compile(r"\[ RUN      \] (.+)")
_VERDICTS: dict[str, Status] = {
    "[       OK ]": "passed",
    "[  SKIPPED ]": "skipped",
    "[  FAILED  ]": "failed",
}
# compute-sanitizer starts each of its lines like this. Only its banner and totals are no report.
_SANITIZER_REPORT = re.compile(r"^========= (?!COMPUTE-SANITIZER|\w+ SUMMARY)\S", re.MULTILINE)


@dataclass
class Shard(Job):
    """A program that marks the start and the end of each test, and chooses its tests itself."""

    tests: list[str] = field(default_factory=list)  # Those still to run, if they are known.
    # A skip is a failure if this matches the test's name, a line break, and the reason.
    forbidden_skips: re.Pattern[str] | None = None
    _current: str | None = field(default=None, init=False)
    _results: list[Result] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._is_listed = bool(self.tests)

    def activity(self) -> str:
        return self._current or self.name

    def size(self) -> int:
        return len(self.tests) or 1

    def is_spent(self) -> bool:
        return self._is_listed and self._has_failed()

    def read(self, line: str) -> list[Result]:
        if self.is_spent():
            return []
        if start := _START.search(line):
            self._current, self._lines = start[1], []
            return []
        for mark, status in _VERDICTS.items():
            if mark in line and self._current:
                return self._conclude(self._judge(self._current, status, self._take_output()))
        return super().read(line)

    def end(self, ending: Ending) -> tuple[list[Result], list[Job]]:
        if ending == "cut":
            return [], [] if self._is_listed and not self.tests else [replace(self)]
        results = []
        if self._current:
            results = self._conclude(self._failure(self._current, ending))
        elif not self._has_failed() and (ending != 0 or self.tests):
            if self.tests:
                self._lines.append(f"It never ran: {' '.join(self.tests)}")
            return [self._failure(self.name, ending)], []
        return results, [replace(self)] if self.tests else []

    def _has_failed(self) -> bool:
        return any(result.is_failure for result in self._results)

    def _judge(self, name: str, status: Status, output: str) -> Result:
        if status != "skipped":
            return Result(name, status, "" if status == "passed" else output)
        reason = re.sub(r"\A.*: Skipped\n", "", output)
        if self.forbidden_skips and self.forbidden_skips.search(f"{name}\n{reason}"):
            return Result(name, "failed", f"It must not be skipped here: {reason}")
        return Result(name, status, reason)

    def _conclude(self, result: Result) -> list[Result]:
        self._current = None
        self._results.append(result)
        self.tests = [test for test in self.tests if test != result.name]
        return [result]


class GoogleTests(Shard):
    @staticmethod
    def listed(output: str) -> list[str]:
        """The names in the output of --gtest_list_tests."""
        names, suite = [], ""
        for line in output.splitlines():
            if found := re.match(r"(\S+\.)(\s+#|$)", line):
                suite = found[1]
            elif line.startswith("  "):
                names.append(suite + line.split()[0])
        return [name for name in names if "DISABLED_" not in name]

    def arguments(self) -> list[str]:
        chosen = ":".join(self.tests)
        return [*self.command, "--gtest_color=no", f"--gtest_filter={chosen}"]


class SanitizedTests(GoogleTests):
    """Under compute-sanitizer, a test also fails if the tool reports anything while it runs."""

    def _judge(self, name: str, status: Status, output: str) -> Result:
        if report := _SANITIZER_REPORT.search(output):
            return Result(name, "failed", output[report.start() :])
        return super()._judge(name, status, output)


@dataclass
class PlantedFault(Job):
    """A fault made on purpose. It passes if compute-sanitizer's output holds `report`."""

    report: str = ""

    def end(self, ending: Ending) -> tuple[list[Result], list[Job]]:
        if isinstance(ending, str):
            return super().end(ending)
        output = self._take_output()
        if self.report in output:
            return [Result(self.name, "passed")], []
        return [Result(self.name, "failed", f"The tool did not say '{self.report}'.\n{output}")], []


class Benchmarks(Shard):
    """Rows of tenon_bench, which runs them in the order listed, and prints a line as each ends."""

    @staticmethod
    def listed(output: str) -> list[str]:
        """The names in the output of --benchmark_list_tests."""
        rows = re.findall(r"^(?:cpu|gpu|tiny)/\S+$", output, re.MULTILINE)
        return [row.partition("/iterations:")[0] for row in rows]

    def arguments(self) -> list[str]:
        rows = "|".join(re.sub(r"([\[.()*+?^$|{\\])", r"\\\1", row) for row in self.tests)
        chosen = f"--benchmark_filter=^({rows})(/iterations:|$)"
        self._current = self.tests[0]
        return [*self.command, "--benchmark_color=false", chosen]

    def read(self, line: str) -> list[Result]:
        row = re.match(r"(\S+?)(?:/iterations:\S+)? +(.*)", line)
        if not row or row[1] != self._current:
            return Job.read(self, line)
        self._lines = []
        if "ERROR OCCURRED" in row[2]:
            return self._conclude(Result(row[1], "failed", row[2]))
        # After the time come the host's time and the number of iterations, which say nothing here.
        words = row[2].split()
        results = self._conclude(Result(row[1], "passed", " ".join(words[:2] + words[5:])))
        self._current = self.tests[0] if self.tests else None
        return results
