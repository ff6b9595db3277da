"""Starts a run that does not end by itself, and finds its processes and shared-memory files."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import RunFolder, summary_of
from scripts.commands import settings
from scripts.processes import parent_of, processes_with, shared_files_of, wait_until


def processes_of(gpurun):
    """Every living process of this test's runs: they alone inherit its cache folder."""
    return processes_with("XDG_CACHE_HOME", gpurun.env["XDG_CACHE_HOME"])


def install_with_trainer(gpurun, script):
    """Moves the test to a copy of gpurun whose trainer is a shell script, or is missing."""
    trainer = gpurun.program.with_name("gpurun-trainer")
    (gpurun.folder / "my bin").mkdir()
    shutil.copy(gpurun.program.with_name("gpurun-probe"), gpurun.folder / "my bin")
    gpurun.program = Path(shutil.copy(gpurun.program, gpurun.folder / "my bin"))
    if script:
        stand_in = gpurun.program.with_name("gpurun-trainer")
        stand_in.write_text(f"#!/bin/sh\n{script}\nexec '{trainer}'\n")
        stand_in.chmod(0o755)


@dataclass
class Live(RunFolder):
    """A run that is training."""

    process: object
    folder: Path
    workers: list
    agent: int
    launcher: int
    files: set

    def left_files(self):
        return [path for path in self.files if path.exists()]


def await_first_step(folder, process=None):
    """Returns the summary. It fails at once if the run's `process` ends before that."""

    def training():
        assert not process or process.poll() is None, process.communicate()
        with contextlib.suppress(FileNotFoundError):
            summary = summary_of(folder)
            return summary if summary["steps"] > 0 else None

    return wait_until(training, "first step")


def await_restart(live, restarts):
    """The pids of the workers, once all have started for that time."""

    def started():
        assert live.process.poll() is None, live.process.communicate()
        summary = live.summary
        pids = [worker["pid"] for worker in summary["workers"]]
        return summary["restarts"] == restarts and all(pids) and pids

    return wait_until(started, f"restart {restarts}")


def start_training(gpurun, job, workers, *pairs, **options):
    folder = gpurun.folder / "live"
    sets = settings("train.epochs=1000000", f"resources.workers={workers}", *pairs)
    process = gpurun.start(job, "--output", folder, *sets, **options)
    summary = await_first_step(folder, process)
    assert summary["status"] == "running"
    pids = [worker["pid"] for worker in summary["workers"]]
    line = [pids[0]]
    while line[-1] != process.pid:
        line.append(parent_of(line[-1]))
    files = set().union(*map(shared_files_of, [*pids, line[-3]]))
    assert any(path.name.startswith("gpurun-agent-") for path in files)
    return Live(process, folder, pids, agent=line[-2], launcher=line[-3], files=files)


def finish(gpurun, live, code):
    run = gpurun.finish(live.process, expect=code)
    assert not processes_of(gpurun)
    assert not live.left_files()
    return run
