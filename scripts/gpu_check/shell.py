"""Runs a check's commands under its time limit, and keeps all that they print."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts.gpu_check.outcome import Failure

GRACE_SECONDS = 4


@dataclass
class Done:
    code: int
    output: str  # Both streams, less what went to the file given as `stdout`.

    def require_success(self, name: str) -> None:
        if self.code == 0:
            return
        how = f"exited with {self.code}" if self.code > 0 else f"died of signal {-self.code}"
        lines = [line for line in self.output.splitlines() if line.strip()]
        # An indented line only continues a message.
        last = [line for line in lines if not line[0].isspace()][-1:]
        raise Failure(": ".join([f"{name} {how}", *last]))


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends the process's group. One that is stuck in the driver is not waited for for ever."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)


class Shell:
    """One check's folder, log and time limit. The limit covers all of its commands."""

    def __init__(self, folder: Path, log: Path, seconds: float, variables: Mapping[str, str]):
        self.folder = folder
        self._log = log
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._variables = variables

    def note(self, text: str) -> None:
        with self._log.open("a", encoding="utf-8") as log:
            print(text, file=log)

    def run(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        stdout: Path | None = None,
    ) -> Done:
        words, variables = [str(word) for word in command], variables or {}
        self.note("$ " + shlex.join([*map("=".join, variables.items()), *words]))
        start = self._log.stat().st_size
        # Output goes straight to the log, so that it is there even if this process is killed.
        with self._log.open("ab") as log, (stdout or self._log).open("ab") as results:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env={**os.environ, **self._variables, **variables},
                stdin=subprocess.DEVNULL,
                stdout=results,
                stderr=log,
                start_new_session=True,
            )
        try:
            code = process.wait(max(0, self._deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            raise Failure(f"stopped at its time limit of {self._seconds:.3g} s") from None
        finally:
            if process.returncode is None:
                stop(process)
        output = self._log.read_bytes()[start:].decode(errors="replace")
        if stdout:
            self.note(stdout.read_text("utf-8", errors="replace"))
        return Done(code, output)
