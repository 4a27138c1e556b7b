"""Runs jobs side by side, within their timeouts and the deadline of the run."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path

from gpu_host.jobs import Ending, Job, Result
from gpu_host.process import Process
from gpu_host.report import Report

_POLL_SECONDS = 0.02


@dataclass
class Queue:
    """Jobs that start in order. The summary has a line for each queue."""

    name: str
    jobs: list[Job]
    # Of its phase's processes, relative to the other queues that have jobs left. With 0 it gets
    # only those that no other queue has a use for.
    share: float = 1


@dataclass
class Phase:
    """Queues that may run at the same time. Phases run one after another."""

    queues: list[Queue]
    processes: int
    share: float  # Of the time that is left, relative to the later phases.


@dataclass
class _Running:
    queue: Queue
    job: Job
    process: Process
    since: float  # When it started, or gave its latest result.
    failed: bool = False


class _EssentialJobError(Exception):
    pass


class Scheduler:
    def __init__(self, phases: list[Phase], report: Report, scratch: Path) -> None:
        self._phases = phases
        self._report = report
        self._logs = (scratch / f"{number}.log" for number in itertools.count())
        self._running: list[_Running] = []

    def run(self, deadline: float) -> None:
        """Gives each phase its share, and then any spare time to those that were cut short."""
        state = "was interrupted"
        try:
            for number, phase in enumerate(self._phases):
                share = phase.share / sum(later.share for later in self._phases[number:])
                now = time.monotonic()
                self._run_phase(phase, now + share * (deadline - now))
            for phase in self._phases:
                self._run_phase(phase, deadline)
            state = "ended"
        except _EssentialJobError as error:
            state = f"stopped for want of '{error}'"
        finally:
            for each in self._running:
                each.process.kill()
                each.queue.jobs.insert(0, each.job)
                self._report.note_cut(each.queue.name, each.job.activity(), self._idle(each))
                self._report.add_log(each.job, each.process.log, each.failed)
            self._running.clear()
            self._publish(state)

    def _run_phase(self, phase: Phase, deadline: float) -> None:
        while self._running or (self._waiting(phase) and time.monotonic() < deadline):
            while len(self._running) < phase.processes and time.monotonic() < deadline:
                if not (waiting := self._waiting(phase)):
                    break
                self._start(min(waiting, key=self._load), deadline)
            self._publish(None)
            time.sleep(_POLL_SECONDS)
            for each in list(self._running):
                self._watch(each, deadline)

    @staticmethod
    def _waiting(phase: Phase) -> list[Queue]:
        return [queue for queue in phase.queues if queue.jobs]

    @staticmethod
    def _idle(each: _Running) -> float:
        return time.monotonic() - each.since

    def _load(self, queue: Queue) -> tuple[bool, float]:
        processes = sum(each.queue is queue for each in self._running)
        return queue.share == 0, processes / (queue.share or 1)

    def _start(self, queue: Queue, deadline: float) -> None:
        job, now = queue.jobs.pop(0), time.monotonic()
        process = Process(job.arguments(), job.env, next(self._logs), deadline - now + 5)
        self._running.append(_Running(queue, job, process, now))

    def _watch(self, each: _Running, deadline: float) -> None:
        ending: Ending | None = each.process.status()
        for line in each.process.new_lines():
            self._record(each, each.job.read(line))
        if ending is None and each.job.is_spent():
            ending = 1
        elif ending is None and self._idle(each) > each.job.timeout:
            ending = "hung"
        elif ending is None and time.monotonic() > deadline:
            ending = "cut"
            self._report.note_cut(each.queue.name, each.job.activity(), self._idle(each))
        if ending is None:
            return
        each.process.kill()
        self._running.remove(each)
        results, next_jobs = each.job.end(ending)
        self._record(each, results)
        each.queue.jobs[:0] = next_jobs
        self._report.add_log(each.job, each.process.log, each.failed)
        if each.job.essential and (each.failed or ending == "cut"):
            raise _EssentialJobError(each.job.name)

    def _record(self, each: _Running, results: list[Result]) -> None:
        for result in results:
            self._report.add(each.queue.name, result, self._idle(each))
            each.failed |= result.is_failure
            each.since = time.monotonic()

    def _publish(self, state: str | None) -> None:
        queues = (queue for phase in self._phases for queue in phase.queues)
        left = {queue.name: sum(job.size() for job in queue.jobs) for queue in queues}
        for each in self._running:
            left[each.queue.name] += each.job.size()
        running = [f"{each.queue.name}: {each.job.activity()}" for each in self._running]
        self._report.publish(left, running, state)
