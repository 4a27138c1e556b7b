"""A job is one process, with the knowledge of what its output and its end mean."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "skipped", "failed", "crashed", "hung"]
# How a process ended: its exit status, "hung" at its own timeout, or "cut" when time ran out.
Ending = int | Literal["hung", "cut"]


@dataclass(frozen=True)
class Result:
    name: str
    status: Status
    detail: str = ""  # Why it did not pass, or else the figures that it gave.

    @property
    def is_failure(self) -> bool:
        return self.status not in ("passed", "skipped")


class BadOutputError(Exception):
    """A program succeeded, but did not print what it should have."""


@dataclass
class Job:
    """A command that gives one result, which is a pass if its exit status is 0."""

    name: str
    command: list[str]
    timeout: float  # It has hung after this many seconds without a result.
    env: dict[str, str] = field(default_factory=dict)
    figures: Callable[[str], str] = lambda output: ""  # It may raise BadOutputError.
    essential: bool = False  # Unless it passes, the run stops.
    _lines: list[str] = field(default_factory=list, init=False)

    def arguments(self) -> list[str]:
        return self.command

    def activity(self) -> str:
        """What its process is doing."""
        return self.name

    def size(self) -> int:
        """How many results it has still to give, as far as that is known."""
        return 1

    def is_spent(self) -> bool:
        """Whether its process can tell nothing more, and may be killed."""
        return False

    def read(self, line: str) -> list[Result]:
        """Takes a line of output, and returns the results that it completes."""
        self._lines.append(line)
        return []

    def end(self, ending: Ending) -> tuple[list[Result], list["Job"]]:
        """Returns the last results, and the jobs to run next in its place."""
        if ending == "cut":
            self._take_output()
            return [], [self]
        if ending != 0:
            return [self._failure(self.name, ending)], []
        try:
            return self._succeed(self._take_output())
        except BadOutputError as error:
            return [Result(self.name, "failed", str(error))], []

    def _succeed(self, output: str) -> tuple[list[Result], list["Job"]]:
        return [Result(self.name, "passed", self.figures(output))], []

    def _take_output(self) -> str:
        lines, self._lines = self._lines, []
        return "\n".join(lines).strip()

    def _failure(self, name: str, ending: Ending) -> Result:
        output = "\n".join(self._take_output().splitlines()[-12:])
        if isinstance(ending, str):
            return Result(name, "hung", f"No result in {self.timeout:g} s.\n{output}")
        if ending < 0:
            return Result(name, "crashed", f"Ended by {signal.Signals(-ending).name}.\n{output}")
        return Result(name, "failed", f"Ended with exit status {ending}.\n{output}")


@dataclass
class Listing(Job):
    """A command that lists tests. `plan` turns its output into the jobs that run them."""

    plan: Callable[[str], list[Job]] = lambda output: []

    def _succeed(self, output: str) -> tuple[list[Result], list[Job]]:
        if jobs := self.plan(output):
            return [], jobs
        raise BadOutputError(f"Nothing matches: {' '.join(self.command)}\n{output}")
