"""A pytest plugin that marks the start and the end of each test as GoogleTest does, at once."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

_MARKS = {"failed": "[  FAILED  ]", "skipped": "[  SKIPPED ]", "passed": "[       OK ]"}
_outcomes: set[str] = set()  # Of the set-up, the call and the tear-down of the current test.


def pytest_runtest_logstart(nodeid: str) -> None:
    _outcomes.clear()
    print(f"\n[ RUN      ] {nodeid}", flush=True)


def pytest_runtest_logreport(report: "pytest.TestReport | pytest.CollectReport") -> None:
    _outcomes.add(report.outcome)
    if isinstance(report.longrepr, tuple):  # Where it was skipped, and why.
        print(f"\n{report.longrepr[2]}", flush=True)
    elif report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def pytest_runtest_logfinish(nodeid: str) -> None:
    mark = next(mark for outcome, mark in _MARKS.items() if outcome in _outcomes)
    print(f"\n{mark} {nodeid}", flush=True)


def pytest_collectreport(report: "pytest.CollectReport") -> None:
    """A file that is skipped whole, or cannot be imported, counts as a test."""
    if not report.passed:
        pytest_runtest_logstart(report.nodeid)
        pytest_runtest_logreport(report)
        pytest_runtest_logfinish(report.nodeid)


def pytest_sessionfinish(session: "pytest.Session", exitstatus: int) -> None:
    """Every file is run with one filter, so it is no error if some have no test that matches."""
    if exitstatus == 5:
        session.exitstatus = 0


def pytest_report_teststatus() -> tuple[str, str, str]:
    """Leaves out pytest's own marks and its repeat of each failure at the end."""
    return "", "", ""
