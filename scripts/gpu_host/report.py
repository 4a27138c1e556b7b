"""The folder of results. It is current at every moment, since the run may be killed."""

import json
import shlex
import textwrap
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from gpu_host.jobs import Job, Result

_LOG_BYTES = 12 << 20  # Once a log is this large, each further process gets only a few lines.
_DETAILED_FAILURES = 5  # For each queue. The later ones get one line each.


class Report:
    def __init__(self, folder: Path, title: str) -> None:
        self._folder = folder
        self._title = title
        self._started = time.monotonic()
        self._results: dict[tuple[str, str], Result] = {}  # By queue and name, in order of arrival.
        self._cut: dict[tuple[str, str], float] = {}
        self._left: dict[str, int] = {}
        self._running: list[str] = []
        self._state: str | None = None
        self._written = 0.0
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("results.jsonl", "failed.log", "passed.log"):
            (folder / name).write_bytes(b"")
        self._write_summary()

    def add(self, queue: str, result: Result, seconds: float) -> None:
        earlier = self._results.get((queue, result.name))
        if not (earlier and earlier.is_failure):  # A pass at a second try does not undo a failure.
            self._results[queue, result.name] = result
        self._cut.pop((queue, result.name), None)
        entry = {"queue": queue, **asdict(result), "seconds": round(seconds, 2)}
        with (self._folder / "results.jsonl").open("a") as file:
            print(json.dumps(entry | {"detail": result.detail[:2000]}), file=file)
        if result.is_failure:
            print(f"{self._seconds():4.0f} s  {queue}: {result.name} {result.status}", flush=True)

    def note_cut(self, queue: str, activity: str, seconds: float) -> None:
        self._cut[queue, activity] = seconds

    def add_log(self, job: Job, log: Path, failed: bool) -> None:
        """Moves the output of a process that has ended into the folder."""
        path = self._folder / ("failed.log" if failed else "passed.log")
        half = 32 << 10 if path.stat().st_size < _LOG_BYTES else 500
        output = log.read_bytes()
        log.unlink()
        if len(output) > 2 * half:
            output = output[:half] + b"\n[The middle is left out.]\n" + output[-half:]
        settings = [f"{name}={value}" for name, value in job.env.items()]
        heading = f"\n#### {job.name}: {shlex.join(settings + job.command)}\n"
        with path.open("ab") as file:
            file.write(heading.encode() + output)

    def publish(self, left: dict[str, int], running: list[str], state: str | None) -> None:
        """`left` counts the results to come in each queue. `state` says how the run ended."""
        changed = (left, running, state) != (self._left, self._running, self._state)
        self._left, self._running, self._state = left, running, state
        if changed or time.monotonic() > self._written + 1:
            self._write_summary()

    def exit_status(self) -> int:
        if any(result.is_failure for result in self._results.values()):
            return 1
        return 3 if any(self._left.values()) else 0

    def overview(self) -> str:
        """The verdict, and the counts for each queue."""
        verdict = {0: "PASSED", 1: "FAILED", 3: "UNFINISHED"}[self.exit_status()]
        if self._state is None:
            verdict = "STILL RUNNING, OR KILLED"
        when = f"The run {self._state or 'was last seen'} after {self._seconds():.0f} s."
        lines = [
            f"{verdict}. {when}",
            self._title,
            "",
            f"{'':22}  passed  failed skipped not run  first failure",
        ]
        for queue, left in self._left.items():
            results = self._of(queue)
            counts = Counter(result.status for result in results)
            failures = [result for result in results if result.is_failure]
            numbers = (counts["passed"], len(failures), counts["skipped"], left)
            first = f"  {failures[0].name} {failures[0].status}" if failures else ""
            lines.append(f"{queue:22}" + "".join(f"{number:8}" for number in numbers) + first)
        return "\n".join(lines)

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _of(self, queue: str) -> list[Result]:
        return [result for (name, _), result in self._results.items() if name == queue]

    def _failures(self) -> list[str]:
        lines = []
        for queue in self._left:
            for number, result in enumerate(each for each in self._of(queue) if each.is_failure):
                lines.append(f"{queue}: {result.name} {result.status}")
                detail = result.detail.splitlines()[: 20 if number < _DETAILED_FAILURES else 0]
                lines += [f"    {line[:300]}" for line in detail]
        return lines

    def _skips(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for (_, name), result in self._results.items():
            if result.status == "skipped":
                reasons.setdefault(result.detail, []).append(name)
        return [f"{len(names)}, such as {names[0]}: {why}" for why, names in reasons.items()]

    def _figures(self, queue: str) -> list[str]:
        results = [each for each in self._of(queue) if each.status == "passed" and each.detail]
        width = max((len(each.name) for each in results), default=0)
        return [
            f"{each.name}\n{textwrap.indent(each.detail, '    ')}"
            if "\n" in each.detail
            else f"{each.name:{width}}  {each.detail}"
            for each in results
        ]

    def _write_summary(self) -> None:
        sections = {
            "Running": self._running,
            "Failures": self._failures(),
            "Cut short": [
                f"{queue}: {name}, after {seconds:.0f} s"
                for (queue, name), seconds in self._cut.items()
                if self._left.get(queue)
            ],
            "Skipped": self._skips(),
            **{queue: self._figures(queue) for queue in self._left},
        }
        parts = ["\n".join([f"== {title}", *lines]) for title, lines in sections.items() if lines]
        draft = self._folder / "summary.new"
        draft.write_text("\n\n".join([self.overview(), *parts]) + "\n")
        draft.replace(self._folder / "summary.txt")
        self._written = time.monotonic()
