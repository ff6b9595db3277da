"""Times gpurun and PyTorch in turn on the same jobs and cores, and prints the medians."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, cast

import torch
import yaml

from benchmarks.datasets import DATASETS, Dataset
from benchmarks.twin_model import Twin, as_inputs
from benchmarks.twin_training import as_targets, count_outputs, fit

HERE = Path(__file__).resolve().parent
PROGRAM = Path(os.environ.get("GPURUN_BIN", HERE.parent / "build/bin/gpurun")).resolve()
# OpenMP's threads spin for a while after their last work, and would slow the next run.
PAUSE_SECONDS = 0.5
WARM_UP_STEPS = 3

Job = dict[str, Any]
Timer = Callable[[], float]  # Trains once, and gives the rows per second.


@dataclass
class Result:
    job: str
    real_data: bool
    speeds: dict[str, list[float]]  # By contestant, a figure for each repeat.


def gpurun_timer(job: Job, folder: Path, deadline: float) -> Timer:
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}

    def run() -> float:
        output = Path(tempfile.mkdtemp(dir=folder)) / "run"
        command = [str(PROGRAM), "job.yaml", "--output", str(output)]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=deadline
        )
        if done.returncode != 0:
            sys.exit(f"gpurun ended with code {done.returncode}:\n{done.stderr}")
        summary = json.loads((output / "summary.json").read_text())
        if summary["steps"] != job["train"]["max_steps"]:
            sys.exit(f"gpurun took {summary['steps']} steps, not {job['train']['max_steps']}")
        return float(summary["samples_per_second"])

    return run


def pytorch_timer(job: Job, dataset: Dataset, compiled: bool) -> Timer:
    layers, train = job["model"]["layers"], job["train"]
    inputs = as_inputs(torch.from_numpy(dataset.inputs), layers)
    targets = as_targets(torch.from_numpy(dataset.targets))
    twin = Twin(layers, inputs, count_outputs(targets))
    for parameter in twin.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    start = {name: tensor.clone() for name, tensor in twin.state_dict().items()}
    model = cast(torch.nn.Module, torch.compile(twin, dynamic=False)) if compiled else twin

    # PyTorch prepares its kernels untimed, for the full batch and for an epoch's short last one.
    rows = train["batch_size"] * WARM_UP_STEPS + len(inputs) % train["batch_size"]
    warm_up = train | {"epochs": 1, "max_steps": WARM_UP_STEPS + 1}
    fit(model, inputs[:rows], targets[:rows], warm_up, fused=True)

    def run() -> float:
        twin.load_state_dict(start)
        began = time.perf_counter()
        return fit(model, inputs, targets, train, fused=True) / (time.perf_counter() - began)

    return run


def measure(name: str, options: argparse.Namespace) -> Result:
    job = yaml.safe_load((HERE / "jobs" / f"{name}.yaml").read_text())
    steps = max(1, round(job["train"]["max_steps"] * options.length))
    job["train"] |= {"max_steps": steps, "epochs": steps, "precision": "fp32"}
    job["resources"] = {"device": "cpu", "workers": 1, "threads": options.threads}

    with tempfile.TemporaryDirectory(prefix="gpurun-benchmark-") as scratch:
        dataset = DATASETS[name](Path(scratch), job["data"])
        timers = {
            "gpurun": gpurun_timer(job, Path(scratch), deadline=600 * max(1, options.length)),
            "PyTorch": pytorch_timer(job, dataset, compiled=False),
        }
        if options.compile:
            timers["torch.compile"] = pytorch_timer(job, dataset, compiled=True)
        speeds: dict[str, list[float]] = {contestant: [] for contestant in timers}
        for repeat in range(options.repeats):
            for contestant, timer in timers.items():
                time.sleep(PAUSE_SECONDS)
                speeds[contestant].append(timer())
            latest = ", ".join(f"{who} {figures[-1]:,.0f}" for who, figures in speeds.items())
            print(f"{name} {repeat + 1}/{options.repeats}: {latest}", file=sys.stderr)
    return Result(name, dataset.real, speeds)


def format_table(results: list[Result]) -> str:
    """Markdown. The ratio is to the faster PyTorch, and its range is over the repeats."""
    rows = [["Job", "Data", *results[0].speeds, "Ratio", "Range"]]
    for result in results:
        ours, *theirs = result.speeds.values()
        rival = max(theirs, key=median)
        ratios = [a / b for a, b in zip(ours, rival, strict=True)]
        rows.append(
            [
                result.job,
                "real" if result.real_data else "generated",
                *(f"{median(figures):,.0f}" for figures in result.speeds.values()),
                f"{median(ours) / median(rival):.2f}x",
                f"{min(ratios):.2f} to {max(ratios):.2f}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * (width - 1) + ":" for width in widths])
    return "\n".join(f"| {' | '.join(map(str.rjust, row, widths))} |" for row in rows)


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else os.uname().machine


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(DATASETS)} (default: all)")
    add("--repeats", type=int, default=5, help="runs of each contestant (default: 5)")
    add("--length", type=float, default=1, help="a factor on the number of steps (default: 1)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="(default: all CPUs)")
    add("--compile", action="store_true", help="also time torch.compile, and take the faster")
    options = parser.parse_args()
    if unknown := [job for job in options.jobs if job not in DATASETS]:
        parser.error(f"no job is called {unknown[0]}; choose from {', '.join(DATASETS)}")
    if min(options.repeats, options.length, options.threads) <= 0:
        parser.error("--repeats, --length and --threads must be above zero")
    if not PROGRAM.is_file():
        parser.error(f"{PROGRAM} does not exist: run scripts/setup, or set GPURUN_BIN")
    return options


def main() -> None:
    options = parse_options()
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    results = [measure(name, options) for name in options.jobs or DATASETS]
    print(f"Rows per second in fp32, median of {options.repeats} alternating runs.")
    print(f"{processor_name()}, {options.threads} threads, PyTorch {torch.__version__}.\n")
    print(format_table(results))


if __name__ == "__main__":
    main()
