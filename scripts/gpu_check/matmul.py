"""Times the fallback matmul beside cuBLASLt's."""

from pathlib import Path

import numpy as np

from scripts.gpu_check.check import Check
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Skip, Slow
from scripts.gpu_check.runs import FALLBACK_KERNEL_CAUSES, NO_LIBRARIES, ON_THE_FIRST_GPU, train
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.speed import NOT_TIMED

# The least part of cuBLASLt's fp32 speed.
AIM = 0.6


def matmul_job(folder: Path, side: int, steps: int) -> Section:
    """Nearly all of its work is matmuls of square matrices, in a dense layer's three forms."""
    # One epoch, since each ends with work that would make both sides look alike.
    x = np.random.default_rng(0).standard_normal((side * steps, 16), dtype=np.float32)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x[:, :3].argmax(axis=1))
    training = {"batch_size": side, "optimizer": "sgd", "learning_rate": 0.01, "precision": "fp32"}
    return {
        "data": {"train": {"inputs": "x.npy", "targets": "y.npy"}, "validation": "none"},
        "model": {"layers": [{"dense": {"units": side, "activation": "relu"}}] * 4},
        "train": training | {"epochs": 1},
    }


def time_matmuls(host: Host, shell: Shell) -> str:
    if host.simulated:
        raise Skip(NOT_TIMED)
    if "library_missing" in host.inevitable:
        raise Skip("no cuBLASLt supports this card")
    job = matmul_job(shell.folder, side=4096, steps=30)
    library = train(host, shell, job, ON_THE_FIRST_GPU, timed=True)
    library.require_no_fallback(host)
    own = train(host, shell, job, ON_THE_FIRST_GPU, NO_LIBRARIES, timed=True)
    own.require_no_fallback(host, FALLBACK_KERNEL_CAUSES)
    ours, theirs = (run.summary["samples_per_second"] for run in (own, library))
    shell.findings["rows_per_second"] = {"stand-by": [ours], "cuBLASLt": [theirs]}
    figure = f"{ours / theirs:.0%} of the speed with cuBLASLt in fp32"
    if ours / theirs < AIM:
        raise Slow(figure)
    return figure


CHECKS = [Check("matmul's speed", 10, time_matmuls, most=60)]
