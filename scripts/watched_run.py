"""A small job on two CPU workers, and a run of it whose processes can be found and signalled."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds
MARK = "GPURUN_WATCHED_RUN"  # Every process of a run inherits this variable, and no other has it.
JOB = """\
data: {train: table.csv, target: y}
model:
  layers: [dense: 32, batch_norm: {activation: tanh}, dropout: 0.2]
train: {epochs: 12, batch_size: 16, optimizer: adam, schedule: cosine}
resources: {device: cpu, workers: 2, threads: 1}
checkpoint: {every: 100 steps}
recovery: {stall_timeout: 1s}
"""


class RunError(Exception):
    """The run did not do what it promises."""


def write_job(folder: Path) -> Path:
    numbers = random.Random(0)
    rows = [(numbers.gauss(0, 1), numbers.gauss(0, 1)) for _ in range(2000)]
    lines = [f"{a:.4f},{b:.4f},{'up' if a * b > 0 else 'down'}\n" for a, b in rows]
    (folder / "table.csv").write_text("a,b,y\n" + "".join(lines))
    (folder / "job.yaml").write_text(JOB)
    return folder / "job.yaml"


def wait_until(condition: Callable[[], object], what: str, patience: float = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise RunError(f"no {what} within {patience:g} s")
        time.sleep(0.005)


def read_proc(pid: int, name: str) -> str:
    """Empty for a process that has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


class WatchedRun:
    """One `gpurun JOB --output FOLDER`. Leaving its `with` kills whatever is left of it."""

    def __init__(self, job: Path, folder: Path, *settings: str) -> None:
        default = Path(__file__).resolve().parents[1] / "build/bin/gpurun"
        words = [os.environ.get("GPURUN_BIN", str(default)), str(job), "--output", str(folder)]
        words += [word for setting in settings for word in ("--set", setting)]
        self.folder = folder
        self.log = folder.with_suffix(".log")
        self.shared_files: set[Path] = set()
        self._seen: set[int] = set()
        variables = {MARK: str(folder), "XDG_CACHE_HOME": str(job.parent / "cache")}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                words, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def __enter__(self) -> "WatchedRun":
        return self

    def __exit__(self, *_: object) -> None:
        for pid in self.processes():
            self.send(pid, signal.SIGKILL)
        self.process.wait(PATIENCE)

    def summary(self) -> dict[str, Any]:
        """Also notes the files in /dev/shm of the workers that it names."""
        try:
            summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_text())
        except FileNotFoundError:
            return {"steps": 0, "restarts": 0, "workers": [], "warnings": []}
        for pid in {worker["pid"] for worker in summary["workers"]} - {None} - self._seen:
            self._seen.add(pid)
            sockets = re.findall(r"GPURUN_AGENT_SOCKET=([^\0]+)", read_proc(pid, "environ"))
            self.shared_files |= {Path(socket).parent for socket in sockets}
            self.shared_files |= set(map(Path, re.findall(r"/dev/shm/\S+", read_proc(pid, "maps"))))
        return summary

    def worker(self, rank: int) -> int:
        return int(self.summary()["workers"][rank]["pid"])

    def has_ended(self) -> bool:
        self.summary()
        return self.process.poll() is not None

    def owns(self, pid: int) -> bool:
        return f"{MARK}={self.folder}" in read_proc(pid, "environ").split("\0")

    def processes(self) -> list[int]:
        pids = (int(entry.name) for entry in Path("/proc").glob("[0-9]*"))
        return [pid for pid in pids if self.owns(pid)]

    def send(self, pid: int, number: signal.Signals) -> bool:
        """Whether it was sent: a number that has passed to another process is left alone."""
        with contextlib.suppress(ProcessLookupError):
            if self.owns(pid):
                os.kill(pid, number)
                return True
        return False

    def leftovers(self) -> list[object]:
        return [*self.processes(), *(path for path in self.shared_files if path.exists())]
