"""Has gpurun train one job again and again, against the clock. It loads no PyTorch."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from scripts.commands import GPURUN

Job = dict[str, Any]
Timer = Callable[[], float]  # Trains once, and gives the rows per second.


def gpurun_command(job: Job, folder: Path, program: Path = GPURUN) -> tuple[list[str], Path]:
    """The words for a new run on the data in `folder`, and where its summary will be."""
    handle, path = tempfile.mkstemp(dir=folder, suffix=".yaml")
    with os.fdopen(handle, "w") as file:
        yaml.safe_dump(job, file)
    output = Path(path).with_suffix(".run")
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    models = os.environ.get("HF_HOME", caches / "huggingface")
    words = ["env", f"HF_HOME={models}", f"XDG_CACHE_HOME={folder / 'cache'}", str(program), path]
    return [*words, "--output", str(output)], output / "summary.json"


def start_here(words: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def gpurun_timer(
    job: Job,
    folder: Path,
    deadline: float,
    program: Path = GPURUN,
    flops: list[float] | None = None,
    start: Callable[[list[str]], subprocess.Popen[str]] = start_here,
) -> Timer:
    """Each run adds its operations a second to `flops`."""

    def run() -> float:
        command, summary_file = gpurun_command(job, folder, program)
        with start(command) as process:
            try:
                _, said = process.communicate(timeout=deadline)
            finally:
                process.kill()
        if process.returncode != 0:
            sys.exit(f"gpurun ended with code {process.returncode}:\n{said}")
        summary = json.loads(summary_file.read_text())
        if summary["steps"] != job["train"]["max_steps"]:
            sys.exit(f"gpurun took {summary['steps']} steps, not {job['train']['max_steps']}")
        if "(simulated)" in summary["workers"][0]["name"]:
            sys.exit("no timing is taken from a simulated GPU")
        if summary["fallbacks"]:
            sys.exit(f"gpurun fell back: {summary['fallbacks'][0]['message']}")
        if summary["precision"] != job["train"].get("precision", summary["precision"]):
            sys.exit(f"gpurun computed in {summary['precision']}: the device lacks that precision")
        if flops is not None:
            flops.append(summary["verdict"]["flops_per_second"])
        return float(summary["samples_per_second"])

    return run


def side_by_side(timer: Timer, count: int) -> Timer:
    """The sum over separate runs at once: what the host gives so many busy cores."""

    def run() -> float:
        with ThreadPoolExecutor(count) as pool:
            return sum(pool.map(lambda _: timer(), range(count)))

    return run
