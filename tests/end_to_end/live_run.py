"""Starts a run that does not end by itself, and finds its processes and shared-memory files."""

import contextlib
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 60  # seconds
ENDLESS = "train.epochs=1000000"


def wait_until(condition, what, pause=0.01):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"no {what} within {PATIENCE} s"
        time.sleep(pause)
    return result


def status_of(pid):
    """A process's state letter and parent."""
    state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
    return state, int(parent)


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace").split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def processes_of(gpurun):
    """Every living process of this test's runs: they alone inherit its cache folder."""
    found = []
    for pid in [int(entry.name) for entry in Path("/proc").glob("[0-9]*")]:
        with contextlib.suppress(OSError):
            if environment_of(pid).get("XDG_CACHE_HOME") == gpurun.env["XDG_CACHE_HOME"]:
                found.append(pid)
    return found


@dataclass
class Live:
    """A run that is training."""

    process: object
    folder: Path
    workers: list
    agent: int
    launcher: int
    files: list

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def left_files(self):
        return [path for path in self.files if path.exists()]


def settings(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]


def start_training(gpurun, job, workers, *pairs, **options):
    folder = gpurun.folder / "live"
    sets = settings(ENDLESS, f"resources.workers={workers}", *pairs)
    process = gpurun.start(job, "--output", folder, *sets, **options)

    def training():
        assert process.poll() is None, process.communicate()
        with contextlib.suppress(FileNotFoundError):
            summary = json.loads((folder / "summary.json").read_text())
            return summary if summary["steps"] > 0 else None

    summary = wait_until(training, "first step")
    assert summary["status"] == "running"
    pids = [worker["pid"] for worker in summary["workers"]]
    line = [pids[0]]
    while line[-1] != process.pid:
        line.append(status_of(line[-1])[1])
    files = [Path(environment_of(pids[0])["GPURUN_AGENT_SOCKET"]).parent]
    for pid in [*pids, line[-3]]:
        files += map(Path, re.findall(r"/dev/shm/\S+", Path(f"/proc/{pid}/maps").read_text()))
    return Live(process, folder, pids, agent=line[-2], launcher=line[-3], files=files)


def finish(gpurun, live, code):
    run = gpurun.finish(live.process, expect=code)
    assert not processes_of(gpurun)
    assert not live.left_files()
    return run
