"""Measures what launching costs under `gpurun launch` and under torchrun, with the same flags.

The time is that of the whole command for two workers that do nothing. The memory is the sum of the
launcher's processes' peaks while two workers sleep, without those. With --kills, a worker of a DDP
script is killed that often under gpurun, and the restarts that reach a training step are counted.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.commands import GPURUN, TORCHRUN
from scripts.processes import PATIENCE, family_of, peaks_of, read_proc, wait_until

LAUNCHERS = {"gpurun": [str(GPURUN), "launch"], "torchrun": TORCHRUN}
FLAGS = ["--standalone", "--nproc-per-node=2", "--log-dir=logs"]
PROGRAMS = {"true": ["--no-python", "true"], "an empty Python script": ["empty.py"]}


def start(words: list[str], folder: Path) -> subprocess.Popen[bytes]:
    variables = {"PYTHON_EXEC": sys.executable, "GLOO_SOCKET_IFNAME": "lo"}
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        words, cwd=folder, env=os.environ | variables, stdout=quiet, stderr=quiet
    )


def seconds_of(words: list[str], folder: Path) -> float:
    began = time.monotonic()
    with start(words, folder) as process:
        # A wait with a limit would only look now and then, so the limit is an alarm.
        signal.alarm(PATIENCE)
        code = process.wait()
        signal.alarm(0)
    if code != 0:
        sys.exit(f"{' '.join(words)} ended with code {code}")
    return time.monotonic() - began


def mebibytes_of(launcher: list[str], folder: Path) -> float:
    def workers() -> list[int]:
        return [pid for pid in family_of(process.pid) if read_proc(pid, "comm") == "sleep\n"]

    with start([*launcher, *FLAGS, "--no-python", "sleep", "600"], folder) as process:
        try:
            wait_until(lambda: len(workers()) == 2, "workers")
            time.sleep(0.3)
            sleepers, peaks = workers(), peaks_of(process.pid)
        finally:
            process.terminate()
    return sum(peak for pid, peak in peaks.items() if pid not in sleepers) / 2**20


def recover(kills: int, folder: Path) -> list[float]:
    """For each kill that was recovered from, the seconds until both workers had trained again."""
    script = [str(Path(__file__).with_name("recovery_twin.py")), str(folder)]

    def pids(attempt: int) -> list[str]:
        return [text for path in folder.glob(f"training-{attempt}-*") if (text := path.read_text())]

    seconds: list[float] = []
    words = [*LAUNCHERS["gpurun"], *FLAGS, f"--max-restarts={kills}", *script]
    with start(words, folder) as process:
        try:
            wait_until(lambda: len(pids(0)) == 2, "first step")
            while len(seconds) < kills:
                began = time.monotonic()
                os.kill(int(pids(len(seconds))[len(seconds) % 2]), signal.SIGKILL)
                wait_until(lambda: len(pids(len(seconds) + 1)) == 2, "step after a restart")
                seconds.append(time.monotonic() - began)
        except TimeoutError as error:
            print(error, file=sys.stderr)
        finally:
            process.terminate()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-launch", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="(default: 5)")
    parser.add_argument("--kills", type=int, default=0, help="(default: 0)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats is at least 1")
    figures: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory(prefix="benchmark-launch-") as scratch:
        folder = Path(scratch)
        (folder / "empty.py").touch()
        for _ in range(arguments.repeats):
            for name, launcher in LAUNCHERS.items():
                row = {
                    f"Seconds for {program}": seconds_of([*launcher, *FLAGS, *words], folder)
                    for program, words in PROGRAMS.items()
                }
                row["MiB"] = mebibytes_of(launcher, folder)
                for quantity, figure in row.items():
                    figures.setdefault(quantity, {}).setdefault(name, []).append(figure)
        for quantity, by_name in figures.items():
            ours, theirs = (statistics.median(by_name[name]) for name in LAUNCHERS)
            print(f"{quantity}: gpurun {ours:.3g}, torchrun {theirs:.3g}, 1/{theirs / ours:.0f}")
        if arguments.kills > 0:
            seconds = recover(arguments.kills, folder)
            median = f", in a median of {statistics.median(seconds):.1f} s" if seconds else ""
            print(f"gpurun recovered from {len(seconds)} of {arguments.kills} kills{median}")


if __name__ == "__main__":
    main()
