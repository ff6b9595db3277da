"""Transformers on a GPU: agreement with the CPU by each route of attention."""

from functools import partial

from scripts.gpu_check.architectures import SMALL_BERT, SMALL_DINOV2, architecture_job
from scripts.gpu_check.check import Check
from scripts.gpu_check.comparison import compare_with_cpu, train_on_gpu
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Skip
from scripts.gpu_check.ranks import require_two_workers, two_ranks_over_nccl
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.weights import AFTER_20_STEPS, IN_BF16


def agrees(config: Section, precision: str, host: Host, shell: Shell) -> str:
    """In bf16 cuBLASLt does BERT's attention, which has dropout, and cuDNN does DINOv2's."""
    if precision == "bf16" and not host.has_bf16:
        raise Skip("bf16 needs compute capability 8.0")
    job = architecture_job(config, shell.folder, 16)
    run = train_on_gpu(host, shell, job | {"train": job["train"] | {"precision": precision}})
    return compare_with_cpu(
        host, shell, job, run, IN_BF16 if precision == "bf16" else AFTER_20_STEPS
    )


def on_two_ranks(host: Host, shell: Shell) -> str:
    """They change programs from step to step, and must record and replay them together."""
    job = architecture_job(SMALL_BERT, shell.folder, 16)
    where, resources, variables = two_ranks_over_nccl(host)
    run = train_on_gpu(host, shell, job, resources, variables)
    require_two_workers(run, "nccl")
    return f"on {where}, {compare_with_cpu(host, shell, job, run, AFTER_20_STEPS)}"


CHECKS = [
    *(
        Check(f"{name} in {precision}", 2, partial(agrees, config, precision), each_kind=True)
        for name, config in (("BERT", SMALL_BERT), ("DINOv2", SMALL_DINOV2))
        for precision in ("fp32", "bf16")
    ),
    Check("BERT on two ranks", 5, on_two_ranks, most=60),
]
