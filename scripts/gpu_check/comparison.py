"""Trains a small job on a GPU, and holds it against the CPU's training or another of its own."""

from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Failure
from scripts.gpu_check.programs import LIBRARY_PATH
from scripts.gpu_check.runs import FALLBACK_KERNEL_CAUSES, ON_THE_CPU, ON_THE_FIRST_GPU, Run, train
from scripts.gpu_check.scores import compare_scores
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.weights import LEAST_MOVEMENT, distance, read_weights


def train_on_gpu(
    host: Host,
    shell: Shell,
    job: Section,
    resources: Section = ON_THE_FIRST_GPU,
    variables: dict[str, str] | None = None,
    *,
    profile: str = "",
    resumed: Run | None = None,
) -> Run:
    run = train(host, shell, job, resources, variables, profile=profile, resumed=resumed)
    own_kernels = LIBRARY_PATH in (variables or {})
    # These jobs have odd sizes on purpose. Without tensor cores it is still a library that works.
    run.require_no_fallback(
        host, {"no_tensor_cores", *(FALLBACK_KERNEL_CAUSES if own_kernels else ())}
    )
    return run


def compare_with_cpu(host: Host, shell: Shell, job: Section, run: Run, tolerance: float) -> str:
    idle = job | {"train": job["train"] | {"max_steps": 1, "learning_rate": 1e-9}}
    untrained, on_the_cpu = (train(host, shell, each, ON_THE_CPU) for each in (idle, job))
    start, reference, weights = (read_weights(r.weights) for r in (untrained, on_the_cpu, run))
    if not distance(reference, start) >= LEAST_MOVEMENT:
        raise Failure("the job trains too little to be compared")
    distances = [distance(weights, reference, running=running) for running in (False, True)]
    for found in distances:
        if not found <= tolerance:  # Also where it is NaN.
            raise Failure(f"{found:.1e} from the CPU's weights, above {tolerance:.0e}")
    scores = compare_scores(run.summary["validation"], on_the_cpu.summary["validation"], tolerance)
    return f"{max(distances):.1e} from the CPU's weights, at most {tolerance:.0e}; {scores}"


def require_same_bytes(one: Run, other: Run) -> None:
    if one.weights.read_bytes() != other.weights.read_bytes():
        apart = distance(read_weights(one.weights), read_weights(other.weights))
        raise Failure(f"the weights are {apart:.1e} apart")
