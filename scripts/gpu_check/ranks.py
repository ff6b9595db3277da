"""Two workers, which must agree with one on the CPU: over NCCL, and through the host."""

from scripts.gpu_check.check import Check
from scripts.gpu_check.comparison import compare_with_cpu, train_on_gpu
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import IMAGES, LARGE, Section, make_job
from scripts.gpu_check.outcome import Failure, Skip
from scripts.gpu_check.runs import ON_THE_FIRST_GPU, Run
from scripts.gpu_check.shell import Shell

SHARING = ON_THE_FIRST_GPU | {"workers": 2}
# In the profile, and in a worker's log.
SECOND_COMMUNICATOR, NCCL_TOO_OLD = "NCCL, on a second communicator", "needs NCCL 2.26"


def require_two_workers(run: Run, wanted: str) -> None:
    communicator = run.summary["communicator"]
    busy = sum(worker["samples"] > 0 for worker in run.summary["workers"])
    if (communicator, busy) != (wanted, 2):
        raise Failure(f"{busy} workers trained, and the communicator was {communicator}")


def two_ranks_over_nccl(host: Host) -> tuple[str, Section, dict[str, str]]:
    """Where they are, and the resources and variables that put them there."""
    if "library_missing" in host.inevitable:
        raise Skip("no NCCL supports these cards")
    if len(host.usable) >= 2:
        return "two GPUs", {"device": "gpu", "gpus": 2}, {}
    return "one GPU", SHARING, {"GPURUN_SHARE_GPUS": "nccl"}


def over_nccl(host: Host, shell: Shell) -> str:
    """The first steps replay a graph, and the profiled ones launch their kernels one by one."""
    where, resources, variables = two_ranks_over_nccl(host)
    job = make_job(LARGE, shell.folder)
    run = train_on_gpu(host, shell, job, resources, variables, profile=f"two ranks on {where}")
    require_two_workers(run, "nccl")
    found = compare_with_cpu(host, shell, job, run, LARGE.tolerance)
    if SECOND_COMMUNICATOR in run.methods:
        return f"on {where} with two communicators, {found}"
    if NCCL_TOO_OLD in run.log:
        raise Skip(f"on {where}, {found}; but a second communicator {NCCL_TOO_OLD}")
    raise Failure("batch norm's sums had no communicator of their own")


def through_the_host(host: Host, shell: Shell) -> str:
    job = make_job(IMAGES, shell.folder)
    run = train_on_gpu(host, shell, job, SHARING)
    require_two_workers(run, "shared_memory")
    return f"on one GPU, {compare_with_cpu(host, shell, job, run, IMAGES.tolerance)}"


NCCL = [Check("two ranks", 12, over_nccl, most=60)]
HOST_MEMORY = [Check("two ranks", 7, through_the_host)]
