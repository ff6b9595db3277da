"""The timing jobs on the first GPU, beside PyTorch in eager mode and with CUDA graphs."""

import json
import sys
from functools import partial
from statistics import median

from benchmarks.datasets import DATASETS
from scripts.gpu_check.check import Check, Host
from scripts.gpu_check.outcome import Failure, Skip, Slow
from scripts.gpu_check.shell import Shell

# The least ratio of gpurun's speed to each rival's. Level means within the noise of three runs.
AIMS = {"PyTorch": 2.0, "PyTorch graphs": 0.95}


def judge(speeds: dict[str, list[float]]) -> str:
    ours = median(speeds["gpurun"])
    ratios = {rival: ours / median(speeds[rival]) for rival in AIMS}
    figures = ", ".join([f"{ours:,.0f} rows/s", *(f"{r:.2f}x {n}" for n, r in ratios.items())])
    if any(ratios[rival] < aim for rival, aim in AIMS.items()):
        raise Slow(figures)
    return figures


def time_job(job: str, host: Host, shell: Shell) -> str:
    if host.simulated:
        raise Skip("no timing is taken from a simulated GPU")
    if not host.usable:
        raise Failure("no GPU is usable")
    # Each job has a process of its own, since a failed capture can spoil one for good.
    command = [sys.executable, "-m", "benchmarks.compare", job, "--device", "gpu", "--repeats", "3"]
    variables = {"GPURUN_BIN": str(host.programs.gpurun)}
    results = shell.folder / "speeds.json"
    shell.run([*command, "--json"], variables, stdout=results).require_success("the benchmark")
    return judge(json.loads(results.read_text())["jobs"][0]["speeds"])


CHECKS = [Check(job, 60, partial(time_job, job)) for job in DATASETS]
