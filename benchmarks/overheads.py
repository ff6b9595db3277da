"""What a job costs beside its steps: the time until the first, and the memory of all processes."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.datasets import ALL_DATASETS
from benchmarks.gpurun_runs import Job, gpurun_command
from scripts.commands import torchrun_on_loopback
from scripts.processes import peaks_of

DEADLINE = 600  # seconds


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} ended with code {done.returncode}:\n{done.stderr}")
    return done.stdout


def gpurun_start(job: Job, folder: Path) -> float:
    """gpurun's own clock misses the loading of the program, so all that it misses is added."""
    command, summary = gpurun_command(job, folder)
    began = time.monotonic()
    output_of(command)
    whole = time.monotonic() - began
    seconds = json.loads(summary.read_text())["seconds"]
    return float(seconds["startup"] + whole - seconds["total"])


def twin_words(job: Job, folder: Path) -> list[str]:
    (folder / "twin.json").write_text(json.dumps(job))
    files = [str(folder / name) for name in ("twin.json", "inputs.npy", "targets.npy")]
    return ["-m", "benchmarks.twin_command", *files]


def torchrun_start(job: Job, folder: Path) -> float:
    words = torchrun_on_loopback(job["resources"]["workers"], folder / "logs")
    began = time.monotonic()
    return max(map(float, output_of(words + twin_words(job, folder)).split())) - began


def peak_mebibytes(command: list[str]) -> float:
    """The sum of the processes' peaks, in which a page that several share counts for each."""
    peaks: dict[int, int] = {}
    deadline = time.monotonic() + DEADLINE
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            if time.monotonic() > deadline:
                process.kill()
            peaks |= peaks_of(process.pid)
            time.sleep(0.002)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} ended with code {process.returncode}")
    return sum(peaks.values()) / 2**20


def measure_overheads(name: str, job: Job, repeats: int) -> dict[str, dict[str, list[float]]]:
    """By quantity and contestant, a figure for each repeat. Both find their data prepared."""
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: {"gpurun": [], "PyTorch": []})

    def note(quantity: str, ours: float, theirs: float) -> None:
        figures[quantity]["gpurun"].append(ours)
        figures[quantity]["PyTorch"].append(theirs)
        print(f"{quantity}: gpurun {ours:.3g}, PyTorch {theirs:.3g}", file=sys.stderr)

    def one_step(workers: int) -> Job:
        train = job["train"] | {"max_steps": 1}
        return job | {"train": train, "resources": {"device": "cpu", "workers": workers}}

    with tempfile.TemporaryDirectory(prefix="gpurun-benchmark-") as scratch:
        folder = Path(scratch)
        dataset = ALL_DATASETS[name](folder, job["data"])
        np.save(folder / "inputs.npy", dataset.inputs)
        np.save(folder / "targets.npy", dataset.targets)
        gpurun_start(one_step(1), folder)
        for _ in range(repeats):
            for workers, words in ((1, "one worker"), (2, "two workers")):
                short = one_step(workers)
                ours, theirs = gpurun_start(short, folder), torchrun_start(short, folder)
                note(f"Seconds to the first step, {words}", ours, theirs)
            ours = peak_mebibytes(gpurun_command(job, folder)[0])
            theirs = peak_mebibytes([sys.executable, *twin_words(job, folder)])
            note("Peak memory, MiB", ours, theirs)
    return figures
