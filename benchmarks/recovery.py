"""Times how soon training goes on after a worker is killed, under gpurun and under torchrun.

Both have two CPU workers and a checkpoint on disk. The clock runs from the kill until the first
step after the restart is seen. It also times how soon gpurun names a frozen worker.
"""

import argparse
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scripts import processes
from scripts.commands import torchrun_on_loopback
from scripts.watched_run import WatchedRun, write_job

STALL_TIMEOUT = 3  # seconds
SETTINGS = ("train.epochs=100000", f"recovery.stall_timeout={STALL_TIMEOUT}s")

wait_until = partial(processes.wait_until, pause=0.005)  # The resolution of the times.


def trains_again(run: WatchedRun) -> bool:
    summary = run.summary()
    start = re.search(r"restart 1, from step ([\d,]+),", str(summary["warnings"]))
    return start is not None and summary["steps"] > int(start[1].replace(",", ""))


def time_gpurun(folder: Path, number: signal.Signals) -> float:
    with WatchedRun(write_job(folder), folder / "run", *SETTINGS) as run:
        wait_until(lambda: any(run.folder.glob("checkpoints/step-*")), "checkpoint")
        wait_until(lambda: run.summary()["steps"] > 0, "first step")
        victim = run.worker(1)
        began = time.monotonic()
        run.send(victim, number)
        if number == signal.SIGKILL:
            wait_until(lambda: trains_again(run), "step after the restart")
        else:
            wait_until(lambda: f"{victim} is frozen" in run.log.read_text(), "word of the freeze")
        seconds = time.monotonic() - began
        run.process.terminate()
        wait_until(run.has_ended, "end")
    return seconds


def time_torchrun(folder: Path) -> float:
    words = [
        *torchrun_on_loopback(2, folder / "logs"),
        "--max-restarts=3",
        "--monitor-interval=0.01",
    ]
    words += [str(Path(__file__).with_name("recovery_twin.py")), str(folder)]
    # With the store that it shares by default, torchrun's restarts often fail.
    variables = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    with subprocess.Popen(words, env=os.environ | variables, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until((folder / "checkpoint.pt").exists, "checkpoint from torchrun")
            victim = int((folder / "training-0-1").read_text())
            began = time.monotonic()
            os.kill(victim, signal.SIGKILL)
            wait_until(lambda: any(folder.glob("training-[1-9]-*")), "restart by torchrun")
            return time.monotonic() - began
        finally:
            process.terminate()
            process.wait(processes.PATIENCE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-recovery", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="(default: 5)")
    repeats = parser.parse_args().repeats
    if repeats < 1:
        parser.error("--repeats is at least 1")
    contests: dict[str, Callable[[Path], float]] = {
        "gpurun trains again": lambda folder: time_gpurun(folder, signal.SIGKILL),
        "torchrun trains again": time_torchrun,
        f"gpurun names a frozen worker (stall_timeout {STALL_TIMEOUT}s)": lambda folder: (
            time_gpurun(folder, signal.SIGSTOP)
        ),
    }
    load = os.getloadavg()[0]
    times: dict[str, list[float]] = {name: [] for name in contests}
    for _ in range(repeats):
        for name, contest in contests.items():
            with tempfile.TemporaryDirectory(prefix="benchmark-recovery-") as folder:
                times[name].append(contest(Path(folder)))
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name}: median {median:.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}")
    print(f"{repeats} repeats; load {load:.1f} before and {os.getloadavg()[0]:.1f} after")


if __name__ == "__main__":
    main()
