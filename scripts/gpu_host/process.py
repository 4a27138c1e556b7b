"""A child process that can be watched without waiting for it."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from gpu_host import ROOT


class Process:
    """Runs a command in the root of the repository, with all its output going to `log`."""

    def __init__(self, command: list[str], env: dict[str, str], log: Path, seconds: float) -> None:
        self.log = log
        self._read_bytes = 0
        # `timeout` ends the command after `seconds` even if this program has been killed by then.
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                ["timeout", "--signal=KILL", f"{seconds:.1f}", *command],
                cwd=ROOT,
                env=os.environ | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def status(self) -> int | None:
        """The exit status, minus the number of a fatal signal, or None while it runs."""
        return self._child.poll()

    def new_lines(self) -> list[str]:
        """The whole lines since the last call, and after the end an unfinished one too."""
        ended = self._child.returncode is not None
        with self.log.open("rb") as log:
            log.seek(self._read_bytes)
            data = log.read()
        if not ended:
            data = data[: data.rfind(b"\n") + 1]
        self._read_bytes += len(data)
        return data.decode(errors="replace").splitlines()

    def kill(self) -> None:
        """Kills it and its children. One that is stuck in the GPU's driver is not waited for."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
