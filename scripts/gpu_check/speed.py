"""The timing jobs on the first GPU, beside PyTorch in eager mode and with CUDA graphs; and
the stand-by matmul beside cuBLASLt's."""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.datasets import DATASETS
from scripts.gpu_check import training
from scripts.gpu_check.check import Check, Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Failure, Skip, Slow
from scripts.gpu_check.shell import Shell

# The least ratio of gpurun's speed to each rival's. Level means within the noise of three runs.
AIMS = {"PyTorch": 2.0, "PyTorch graphs": 0.95}
# The least part of cuBLASLt's fp32 speed that the stand-by matmul aims for.
STAND_BY_AIM = 0.6


def judge(speeds: dict[str, list[float]]) -> str:
    ours = median(speeds["gpurun"])
    ratios = {rival: ours / median(speeds[rival]) for rival in AIMS}
    figures = ", ".join([f"{ours:,.0f} rows/s", *(f"{r:.2f}x {n}" for n, r in ratios.items())])
    if any(ratios[rival] < aim for rival, aim in AIMS.items()):
        raise Slow(figures)
    return figures


def require_hardware(host: Host) -> None:
    if host.simulated:
        raise Skip("no timing is taken from a simulated GPU")
    if not host.usable:
        raise Failure("no GPU is usable")


def time_job(job: str, host: Host, shell: Shell) -> str:
    require_hardware(host)
    # Each job has a process of its own, since a failed capture can spoil one for good.
    command = [sys.executable, "-m", "benchmarks.compare", job, "--device", "gpu", "--repeats", "3"]
    variables = {"GPURUN_BIN": str(host.programs.gpurun)}
    results = shell.folder / "speeds.json"
    shell.run([*command, "--json"], variables, stdout=results).require_success("the benchmark")
    return judge(json.loads(results.read_text())["jobs"][0]["speeds"])


def matmul_job(folder: Path, side: int, steps: int) -> Section:
    """Nearly all of its work is matmuls of square matrices, in a dense layer's three forms."""
    # One epoch, since each ends with work that would make both sides look alike.
    x = np.random.default_rng(0).standard_normal((side * steps, 16), dtype=np.float32)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x[:, :3].argmax(axis=1))
    train = {"batch_size": side, "optimizer": "sgd", "learning_rate": 0.01, "precision": "fp32"}
    return {
        "data": {"train": {"inputs": "x.npy", "targets": "y.npy"}, "validation": "none"},
        "model": {"layers": [{"dense": {"units": side, "activation": "relu"}}] * 4},
        "train": train | {"epochs": 1},
    }


def compare_matmuls(host: Host, shell: Shell, job: Section) -> float:
    """The stand-by's speed, as a part of the library's."""
    library, own = (
        training.train(host, shell, job, training.ON_ONE_GPU, variables).summary
        for variables in ({}, training.NO_LIBRARIES)
    )
    return float(own["samples_per_second"] / library["samples_per_second"])


def time_matmuls(host: Host, shell: Shell) -> str:
    require_hardware(host)
    if "library_missing" in host.inevitable:
        raise Skip("no cuBLASLt supports this card")
    part = compare_matmuls(host, shell, matmul_job(shell.folder, side=4096, steps=30))
    figure = f"{part:.0%} of the speed with cuBLASLt in fp32"
    if part < STAND_BY_AIM:
        raise Slow(figure)
    return figure


CHECKS = [
    *(Check(job, 60, partial(time_job, job)) for job in DATASETS),
    Check("stand-by matmul", 60, time_matmuls),
]
