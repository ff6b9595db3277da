"""Times gpurun and PyTorch in turn on the same jobs and device, and prints the medians."""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import torch

from benchmarks.chart import ALONE, APART
from benchmarks.contestants import (
    Mode,
    matmul_ceiling,
    prepare_gpu,
    prepare_pytorch,
    pytorch_timer,
)
from benchmarks.datasets import ALL_DATASETS, DATASETS, LARGE_MODELS, lasting, read_job
from benchmarks.ddp import ddp_timer
from benchmarks.gpurun_runs import Job, gpurun_timer, side_by_side
from benchmarks.overheads import measure_overheads
from benchmarks.printing import markdown, processor_name
from benchmarks.unequal import with_slow_worker
from scripts.commands import GPURUN

# OpenMP's threads spin for a while after their last work, and would slow the next run.
PAUSE_SECONDS = 0.5
# The larger jobs' own lengths suit a CPU, and are over in a few milliseconds on a GPU.
LEAST_GPU_STEPS = 1000


@dataclass
class Result:
    job: str
    real_data: bool
    speeds: dict[str, list[float]]  # By contestant, a figure for each repeat.
    # For one worker on the CPU: the model's operations a second, over those of a large matmul.
    of_ceiling: float | None = None


def load_job(name: str, options: argparse.Namespace, precision: str) -> Job:
    job = read_job(name)
    steps = job["train"]["max_steps"]
    if options.device == "gpu":
        steps = max(steps, LEAST_GPU_STEPS // (10 if name in LARGE_MODELS else 1))
        job["resources"] = {"device": "gpu", "gpus": [0]}
    else:
        job["resources"] = {"device": "cpu", "workers": options.workers, "threads": options.threads}
    steps = max(1, round(steps * options.length))
    job["train"] = lasting(job["train"], steps) | {"precision": precision}
    return job


def measure(name: str, options: argparse.Namespace, precision: str) -> Result:
    job = load_job(name, options, precision)
    modes: list[Mode] = ["PyTorch"]
    if options.device == "gpu" and name not in LARGE_MODELS:
        modes.append("PyTorch graphs")
    if options.compile:
        modes.append("torch.compile")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpurun-benchmark-")))
        dataset = ALL_DATASETS[name](folder, job["data"])
        deadline = 600 * max(1, options.length)
        flops: list[float] = []
        timers = {"gpurun": gpurun_timer(job, folder, deadline, flops=flops)}
        if options.balance:
            program = with_slow_worker(GPURUN, folder)
            timers = {}
            for balance in ("measured", "even"):
                resources = job["resources"] | {"workers": 2, "threads": 1, "balance": balance}
                unequal = job | {"resources": resources}
                timers[balance] = gpurun_timer(unequal, folder, deadline, program)
        elif options.workers > 1:
            alone = job | {"resources": job["resources"] | {"workers": 1}}
            timers[ALONE] = gpurun_timer(alone, folder, deadline)
            timers[APART] = side_by_side(timers[ALONE], options.workers)
            ddp = ddp_timer(job, dataset, folder, deadline, options.workers)
            timers["DDP"] = stack.enter_context(ddp)
        else:
            timers |= {mode: pytorch_timer(job, dataset, mode) for mode in modes}
        speeds: dict[str, list[float]] = {contestant: [] for contestant in timers}
        ceilings = []
        for repeat in range(options.repeats):
            if options.device == "cpu" and options.workers == 1 and not options.balance:
                ceilings.append(matmul_ceiling())
            for contestant, timer in timers.items():
                time.sleep(PAUSE_SECONDS if options.device == "cpu" else 0)
                speeds[contestant].append(timer())
            latest = ", ".join(f"{who} {figures[-1]:,.0f}" for who, figures in speeds.items())
            print(f"{name} {repeat + 1}/{options.repeats}: {latest}", file=sys.stderr)
    return Result(name, dataset.real, speeds, median(flops) / max(ceilings) if ceilings else None)


def format_table(results: list[Result], workers: int) -> str:
    """Markdown. The ratio is to the faster PyTorch, and its range is over the repeats."""
    rows = [["Job", "Data", *results[0].speeds, "Ratio", "Range"]]
    if workers > 1:
        rows[0] += ["Scaling", "Of apart"]
    if results[0].of_ceiling:
        rows[0].append("Of ceiling")
    for result in results:
        ours, *theirs = (
            figures for who, figures in result.speeds.items() if who not in (ALONE, APART)
        )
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
        if workers > 1:
            rows[-1].append(f"{median(ours) / (workers * median(result.speeds[ALONE])):.0%}")
            rows[-1].append(f"{median(ours) / median(result.speeds[APART]):.0%}")
        if result.of_ceiling:
            rows[-1].append(f"{result.of_ceiling:.0%}")
    return markdown(rows)


def format_overheads(figures: dict[str, dict[str, list[float]]]) -> str:
    rows = [["", "gpurun", "PyTorch", "Share"]]
    for name, contest in figures.items():
        ours, theirs = map(median, contest.values())
        rows.append([name, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.1%}"])
    return markdown(rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add(
        "jobs",
        nargs="*",
        metavar="JOB",
        help=f"any of {', '.join(ALL_DATASETS)} (default: the first five)",
    )
    add("--device", choices=["cpu", "gpu"], default="cpu", help="gpu: the first (default: cpu)")
    add("--precision", choices=["fp32", "tf32", "bf16"], help="default: gpurun's on the device")
    add("--repeats", type=int, default=5, help="runs of each contestant (default: 5)")
    add("--length", type=float, default=1, help="a factor on the number of steps (default: 1)")
    add("--threads", type=int, help="for each worker (default: all CPUs, divided)")
    add("--workers", type=int, default=1, help="several are timed beside DDP and one of them")
    add("--compile", action="store_true", help="also time torch.compile, and take the faster")
    add("--overheads", action="store_true", help="measure the start and the memory, not the speed")
    add("--balance", action="store_true", help="time both kinds of shares with a slow worker")
    add("--json", action="store_true", help="print every run's figure as JSON, not the table")
    options = parser.parse_args()
    if unknown := [job for job in options.jobs if job not in ALL_DATASETS]:
        parser.error(f"no job is called {unknown[0]}; choose from {', '.join(ALL_DATASETS)}")
    if options.threads is None:
        options.threads = max(1, len(os.sched_getaffinity(0)) // max(1, options.workers))
    if min(options.repeats, options.length, options.threads, options.workers) <= 0:
        parser.error("--repeats, --length, --threads and --workers must be above zero")
    beside_one_pytorch = options.compile or options.device == "gpu"
    if (options.workers > 1) + options.overheads + options.balance + beside_one_pytorch > 1:
        parser.error("take one of --workers, --overheads, --balance, and --compile or a GPU")
    tuned = [job in LARGE_MODELS for job in options.jobs]
    if any(tuned) and (not all(tuned) or options.compile):
        parser.error("a large model is timed beside eager PyTorch, apart from the small ones")
    if options.device == "cpu" and options.precision == "tf32":
        parser.error("--precision tf32 needs --device gpu")
    if options.balance and len(os.sched_getaffinity(0)) < 2:
        parser.error("--balance needs two cores")
    if options.overheads and len(options.jobs) > 1:
        parser.error("--overheads takes one job (default: adult)")
    if not GPURUN.is_file():
        parser.error(f"{GPURUN} does not exist: run scripts/setup, or set GPURUN_BIN")
    if options.device == "gpu" and not torch.cuda.is_available():
        parser.error(
            f"PyTorch {torch.__version__} finds no GPU: see gpurun doctor, "
            "or set GPURUN_PYTHON to a Python whose PyTorch was built with CUDA"
        )
    if options.device == "gpu" and torch.cuda.get_device_capability() >= (8, 0):
        options.precision = options.precision or "tf32"
    elif options.device == "gpu" and options.precision not in (None, "fp32"):
        parser.error(f"--precision {options.precision} needs compute capability 8.0")
    return options


def main() -> None:
    options = parse_options()
    prepare_pytorch(options.threads)
    precision = options.precision or "fp32"
    if options.device == "gpu":
        prepare_gpu(precision)
        hardware = torch.cuda.get_device_name()
    else:
        hardware = f"{processor_name()}, {options.threads} threads"
    if options.workers > 1:
        hardware += f" for each of {options.workers} workers"
    if options.balance:
        hardware = f"{processor_name()}, two workers of one thread, the second at half speed"
    report = {"format": 1, "hardware": hardware, "precision": precision}
    report["pytorch"] = torch.__version__
    if options.overheads:
        name = options.jobs[0] if options.jobs else "adult"
        figures = measure_overheads(name, load_job(name, options, precision), options.repeats)
        report["overheads"] = figures
        title, table = f"Overheads of {name}", format_overheads(figures)
    else:
        results = [measure(name, options, precision) for name in options.jobs or DATASETS]
        report["jobs"] = [asdict(each) for each in results]
        title, table = f"Rows per second in {precision}", format_table(results, options.workers)
    if options.json:
        print(json.dumps(report))
        return
    print(f"{title}, median of {options.repeats} alternating runs.")
    print(f"{hardware}, PyTorch {torch.__version__}.\n")
    print(table)


if __name__ == "__main__":
    main()
