"""Trainings that must agree: graph and eager, GPU and CPU, and two NCCL ranks and one process."""

import json
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scripts.gpu_check.check import Check, Host
from scripts.gpu_check.conformance import PORTABLE_PTX
from scripts.gpu_check.jobs import IMAGES, RELU, TEXT, Model, Section, make_job
from scripts.gpu_check.outcome import Failure, Skip
from scripts.gpu_check.programs import LIBRARY_PATH
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.weights import IN_BF16, LEAST_MOVEMENT, distance, read_weights

ON_THE_CPU = {"device": "cpu", "workers": 1, "threads": 1}
ON_ONE_GPU = {"device": "gpu", "gpus": 1}
NO_LIBRARIES = {LIBRARY_PATH: ""}


@dataclass
class Run:
    summary: Section
    weights: Path
    output: str


def train(
    host: Host, shell: Shell, job: Section, resources: Section, variables: dict[str, str]
) -> Run:
    """Fails on a fallback, since a stand-by would agree in place of what is to be checked."""
    folder = Path(tempfile.mkdtemp(dir=shell.folder)) / "run"
    text = json.dumps(job | {"resources": resources})
    (shell.folder / "job.yaml").write_text(text)
    shell.note(f"job.yaml: {text}")
    try:
        done = shell.run([host.programs.gpurun, "job.yaml", "--output", folder], variables)
    finally:
        for log in sorted(folder.glob("logs/*")):
            shell.note(f"--- {log.name}\n{log.read_text('utf-8', errors='replace')}")
    done.require_success("gpurun")
    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    intended = {"library_missing", "driver_too_old"} if LIBRARY_PATH in variables else set()
    for fallback in summary["fallbacks"]:
        if fallback["cause"] not in host.inevitable | intended:
            raise Failure(f"{fallback['cause']}: {fallback['message']}")
    if {worker["device"] for worker in summary["workers"]} != {resources["device"]}:
        raise Failure(f"the job did not train on the {resources['device']}")
    return Run(summary, folder / "model.safetensors", done.output)


def compare_with_cpu(host: Host, shell: Shell, model: Model, job: Section, run: Run) -> str:
    idle = job | {"train": job["train"] | {"max_steps": 1, "learning_rate": 1e-9}}
    start, reference = (
        read_weights(train(host, shell, each, ON_THE_CPU, {}).weights) for each in (idle, job)
    )
    if not distance(reference, start) >= LEAST_MOVEMENT:
        raise Failure("the job trains too little to be compared")
    weights = read_weights(run.weights)
    distances = [distance(weights, reference, running=running) for running in (False, True)]
    for found in distances:
        if not found <= model.tolerance:  # Also where it is NaN.
            raise Failure(f"{found:.1e} from the CPU's weights, above {model.tolerance:.0e}")
    return f"{max(distances):.1e} from the CPU's weights, at most {model.tolerance:.0e}"


def graph_against_eager(model: Model, host: Host, shell: Shell) -> str:
    if "graphs_unavailable" in host.inevitable:
        raise Skip("the driver has no graphs")
    job = make_job(model, shell.folder)
    # Adam's step count and the schedule change at every step, so a graph must not freeze them.
    job["train"] |= {"optimizer": "adam", "learning_rate": 0.01, "schedule": "cosine"}
    job["train"]["precision"] = "auto"
    graph, eager = (
        train(host, shell, job, ON_ONE_GPU, {"GPURUN_CUDA_GRAPHS": graphs}).weights
        for graphs in ("1", "0")
    )
    if graph.read_bytes() != eager.read_bytes():
        raise Failure(f"the weights are {distance(*map(read_weights, (graph, eager))):.1e} apart")
    return "the same bytes as in eager mode"


def gpu_against_cpu(model: Model, host: Host, shell: Shell) -> str:
    job = make_job(model, shell.folder)
    return compare_with_cpu(host, shell, model, job, train(host, shell, job, ON_ONE_GPU, {}))


def by_own_kernels(variables: dict[str, str], model: Model, host: Host, shell: Shell) -> str:
    job = make_job(model, shell.folder)
    run = train(host, shell, job, ON_ONE_GPU, NO_LIBRARIES | variables)
    if any(run.summary["workers"][0]["gpu"]["libraries"].values()):
        raise Failure("a library did the work")
    if variables == PORTABLE_PTX and "portable PTX" not in run.output:
        raise Failure("the kernels were not the portable PTX")
    return compare_with_cpu(host, shell, model, job, run)


def in_bf16(variables: dict[str, str], model: Model, host: Host, shell: Shell) -> str:
    if not host.has_bf16:
        raise Skip("bf16 needs compute capability 8.0")
    job = make_job(model, shell.folder)
    narrow = job | {"train": job["train"] | {"precision": "bf16"}}
    run = train(host, shell, narrow, ON_ONE_GPU, variables)
    if run.summary["precision"] != "bf16":
        raise Failure(f"the job trained in {run.summary['precision']}")
    return compare_with_cpu(host, shell, replace(model, tolerance=IN_BF16), job, run)


def two_ranks(host: Host, shell: Shell) -> str:
    if "library_missing" in host.inevitable:
        raise Skip("no NCCL supports these cards")
    job = make_job(IMAGES, shell.folder)
    if len(host.usable) >= 2:
        where, run = "two GPUs", train(host, shell, job, {"device": "gpu", "gpus": 2}, {})
    else:
        shared = ON_ONE_GPU | {"workers": 2}
        where, run = "one GPU", train(host, shell, job, shared, {"GPURUN_SHARE_GPUS": "nccl"})
    communicator, workers = run.summary["communicator"], run.summary["workers"]
    busy = sum(worker["samples"] > 0 for worker in workers)
    if (communicator, busy) != ("nccl", 2):
        raise Failure(f"{busy} workers trained, and the communicator was {communicator}")
    return f"on {where}, {compare_with_cpu(host, shell, IMAGES, job, run)}"


GRAPHS = [Check(model.name, 40, partial(graph_against_eager, model)) for model in (IMAGES, TEXT)]
CPU = [Check(model.name, 30, partial(gpu_against_cpu, model)) for model in (IMAGES, TEXT, RELU)]
STAND_BY = [
    Check(model.name, 30, partial(by_own_kernels, {}, model), each_kind=True)
    for model in (IMAGES, TEXT)
]
PTX = [Check(IMAGES.name, 60, partial(by_own_kernels, PORTABLE_PTX, IMAGES), each_kind=True)]
BF16 = [
    Check("images, by the libraries", 30, partial(in_bf16, {}, IMAGES), each_kind=True),
    Check("text, by the stand-bys", 30, partial(in_bf16, NO_LIBRARIES, TEXT), each_kind=True),
]
NCCL = [Check("two ranks", 60, two_ranks)]
