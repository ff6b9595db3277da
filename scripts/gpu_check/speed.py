"""The benchmark's jobs on the first GPU, beside PyTorch in eager mode and with CUDA graphs."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import median

import numpy as np

from benchmarks.datasets import DATASETS, lasting, read_job
from scripts.gpu_check.check import Check
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Failure, Skip, Slow
from scripts.gpu_check.rival import time_pytorch
from scripts.gpu_check.runs import ON_THE_FIRST_GPU, Run, studied_on_failure, train
from scripts.gpu_check.shell import Shell

# The least ratio of gpurun's speed to each rival's.
EAGER, GRAPHS = "PyTorch", "PyTorch graphs"
AIMS = {EAGER: 3.0, GRAPHS: 1.0}
PRECISIONS = ("tf32", "bf16")
# gpurun's figure includes its first step and the recording of its graphs, so a run cannot be short.
RUN_SECONDS = 2
MOST_REPEATS = 3
NOT_TIMED = "no timing is taken from a simulated GPU"
SIMULATED_TRAINING = {"epochs": 1, "max_steps": 2, "batch_size": 4}

Speeds = dict[str, list[float]]  # Rows per second, a figure for each repeat.


def precision_on(host: Host, wanted: str) -> str | None:
    """A card without tensor cores for either is timed in fp32, once."""
    if host.has_bf16:
        return wanted
    return "fp32" if wanted == "tf32" else None


def provide_job(host: Host, name: str, precision: str) -> tuple[Section, dict[str, str]]:
    """The job for one epoch, and its rows as files for PyTorch. All checks share its data."""
    job, folder = read_job(name), host.scratch / "data" / name
    arrays = {key: str(folder / f"pytorch-{key}.npy") for key in ("inputs", "targets")}
    if not folder.exists():
        folder.mkdir(parents=True)
        dataset = DATASETS[name](folder, job["data"])
        np.save(arrays["inputs"], dataset.inputs)
        np.save(arrays["targets"], dataset.targets)
    source = job["data"]["train"]
    job["data"]["train"] = (
        {key: str(folder / file) for key, file in source.items()}
        if isinstance(source, dict)
        else str(folder / source)
    )
    del job["train"]["max_steps"]
    job["train"] |= {"epochs": 1, "precision": precision}
    return job, arrays


def time_rivals(jobs: Sequence[str], rivals: Speeds, host: Host, shell: Shell) -> str:
    if host.simulated:
        raise Skip(NOT_TIMED)
    tasks = []
    for name in jobs:
        for precision in filter(None, (precision_on(host, each) for each in PRECISIONS)):
            job, arrays = provide_job(host, name, precision)
            common = {"job": job | {"resources": ON_THE_FIRST_GPU}, **arrays}
            tasks += [{"name": f"{name} in {precision}, {m}", "mode": m, **common} for m in AIMS]
    return time_pytorch(shell, tasks, rivals)


def first_guess(profiled: float, graphs: list[float] | None) -> float:
    """Of gpurun's speed, which profiling lowers. A guess that is far too high costs minutes."""
    return max(profiled, min(4 * profiled, median(graphs or [2 * profiled])))


def repeat(host: Host, shell: Shell, job: Section, guess: float, speeds: list[float]) -> list[Run]:
    """Times the job once, and again while there is time to spare."""
    runs: list[Run] = []
    while True:
        began, steps = shell.elapsed, math.ceil(RUN_SECONDS * guess / job["train"]["batch_size"])
        long = job | {"train": lasting(job["train"], steps)}
        runs.append(train(host, shell, long, ON_THE_FIRST_GPU, timed=True))
        if runs[-1].summary["steps"] != steps:
            raise Failure(f"gpurun took {runs[-1].summary['steps']} steps, not {steps}")
        guess = runs[-1].summary["samples_per_second"]
        speeds.append(guess)
        if len(runs) == MOST_REPEATS or not shell.can_spare(shell.elapsed - began + RUN_SECONDS):
            return runs


def ratios_of(speeds: Speeds) -> dict[str, float]:
    ours = median(speeds["gpurun"])
    return {rival: ours / median(speeds[rival]) for rival in AIMS if rival in speeds}


def describe(speeds: Speeds) -> str:
    ratios = [f"{ratio:.2f}x {rival}" for rival, ratio in ratios_of(speeds).items()]
    return ", ".join([f"{median(speeds['gpurun']):,.0f} rows/s", *ratios])


def judge(speeds: Speeds) -> str:
    ratios = ratios_of(speeds)
    if any(ratio < AIMS[rival] for rival, ratio in ratios.items()):
        raise Slow(describe(speeds))
    if missing := [rival for rival in AIMS if rival not in ratios]:
        raise Skip(f"{describe(speeds)}, but there is no figure of {' or '.join(missing)}")
    return describe(speeds)


def time_job(name: str, wanted: str, rivals: Speeds, host: Host, shell: Shell) -> str:
    precision = precision_on(host, wanted)
    if precision is None:
        raise Skip(f"{wanted} needs compute capability 8.0")
    title, (job, _) = f"{name} in {precision}", provide_job(host, name, precision)
    if host.simulated:
        job["train"] |= SIMULATED_TRAINING
    with studied_on_failure(host, shell, job):
        # This also leaves the data and the choice of algorithms in the cache, for the timed runs.
        first = train(host, shell, job, ON_THE_FIRST_GPU, timed=True, profile=title)
        if host.simulated:
            first.require_no_fallback(host)
            raise Skip(f"it runs without a fallback, but {NOT_TIMED}")
        speeds = {rival: rivals[key] for rival in AIMS if (key := f"{title}, {rival}") in rivals}
        shell.findings |= {"precision": precision, "rows_per_second": speeds}
        guess = first_guess(first.summary["samples_per_second"], speeds.get(GRAPHS))
        # A job that fell back is timed all the same, to show what that costs.
        for run in [first, *repeat(host, shell, job, guess, speeds.setdefault("gpurun", []))]:
            run.require_no_fallback(host, lead=f"{describe(speeds)}, but ")
    return judge(speeds)


def checks(jobs: Sequence[str]) -> list[Check]:
    rivals: Speeds = {}
    return [
        Check("PyTorch", 10 + 6 * len(jobs), partial(time_rivals, jobs, rivals)),
        *(
            Check(f"{name} in {precision}", 10, partial(time_job, name, precision, rivals), most=45)
            for name in jobs
            for precision in PRECISIONS
        ),
    ]
