"""Trainings on one GPU that must agree with the CPU's, in each precision and by each path."""

import re
from dataclasses import replace
from functools import partial

from scripts.gpu_check.check import Check
from scripts.gpu_check.comparison import compare_with_cpu, train_on_gpu
from scripts.gpu_check.conformance import PORTABLE_PTX
from scripts.gpu_check.host import PROBE_SECONDS, Host
from scripts.gpu_check.jobs import IMAGES, LARGE, NUMBERS, RELU, TEXT, Model, make_job, table_job
from scripts.gpu_check.outcome import Failure, Skip
from scripts.gpu_check.runs import NO_LIBRARIES, ON_THE_FIRST_GPU
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.weights import AFTER_20_STEPS, IN_BF16, IN_TF32

# In a worker's log. An engine that does not fuse is followed by " + " and a kernel's name.
FUSED = re.compile(r"convolution with bias and ReLU .*: cuDNN engine [^+\n]*$", re.MULTILINE)


def in_fp32(model: Model, host: Host, shell: Shell) -> str:
    job = make_job(model, shell.folder)
    return compare_with_cpu(host, shell, job, train_on_gpu(host, shell, job), model.tolerance)


def as_ensemble(link: str, host: Host, shell: Shell) -> str:
    job = table_job(link, shell.folder)
    return compare_with_cpu(host, shell, job, train_on_gpu(host, shell, job), AFTER_20_STEPS)


def with_fusion(host: Host, shell: Shell) -> str:
    """Without timing, an engine that fuses is taken if there is one, though another be faster."""
    job = make_job(RELU, shell.folder)
    run = train_on_gpu(host, shell, job, ON_THE_FIRST_GPU | {"autotune": False})
    found = compare_with_cpu(host, shell, job, run, RELU.tolerance)
    if "library_missing" in host.inevitable:
        return found
    if not FUSED.search(run.log):
        raise Skip(f"{found}; but no engine of cuDNN fuses the bias and ReLU")
    return f"fused by cuDNN, {found}"


def streamed(host: Host, shell: Shell) -> str:
    # The least workspace is 4 MiB, and these rows are 1.9 MiB.
    job = make_job(replace(NUMBERS, rows=3000), shell.folder)
    run = train_on_gpu(host, shell, job, ON_THE_FIRST_GPU | {"memory": "5MiB"})
    if run.summary["workers"][0]["gpu"]["data"] != "streamed":
        raise Failure("the rows were not streamed")
    return compare_with_cpu(host, shell, job, run, NUMBERS.tolerance)


def by_own_kernels(variables: dict[str, str], model: Model, host: Host, shell: Shell) -> str:
    job = make_job(model, shell.folder)
    run = train_on_gpu(host, shell, job, variables=NO_LIBRARIES | variables)
    if any(run.summary["workers"][0]["gpu"]["libraries"].values()):
        raise Failure("a library did the work")
    if variables == PORTABLE_PTX and "portable PTX" not in run.output:
        raise Failure("the kernels were not the portable PTX")
    return compare_with_cpu(host, shell, job, run, model.tolerance)


def in_fewer_bits(
    precision: str, variables: dict[str, str], model: Model, host: Host, shell: Shell
) -> str:
    if not host.has_bf16:
        raise Skip(f"{precision} needs compute capability 8.0")
    job = make_job(model, shell.folder)
    narrow = job | {"train": job["train"] | {"precision": precision}}
    run = train_on_gpu(host, shell, narrow, variables=variables)
    return compare_with_cpu(host, shell, job, run, IN_BF16 if precision == "bf16" else IN_TF32)


CPU = [
    *(Check(model.name, 5, partial(in_fp32, model)) for model in (IMAGES, TEXT)),
    Check(RELU.name, 5, with_fusion),
    Check("regression, on streamed rows", 5, streamed),
    Check("a table's classes", 2, partial(as_ensemble, "none")),
    Check("a table's amounts", 2, partial(as_ensemble, "log")),
]
TF32 = [Check(LARGE.name, 5, partial(in_fewer_bits, "tf32", {}, LARGE), each_kind=True)]
in_bf16 = partial(in_fewer_bits, "bf16")
BF16 = [
    Check("images, by the libraries", 5, partial(in_bf16, {}, IMAGES), each_kind=True),
    Check("large, by the libraries", 5, partial(in_bf16, {}, LARGE), each_kind=True),
    Check("text, by the fallback kernels", 5, partial(in_bf16, NO_LIBRARIES, TEXT), each_kind=True),
]
FALLBACK_KERNEL = [
    Check(m.name, 5, partial(by_own_kernels, {}, m), each_kind=True) for m in (IMAGES, TEXT)
]
# This is where the driver compiles the PTX, on a card that has machine code.
in_portable_ptx = partial(by_own_kernels, PORTABLE_PTX, IMAGES)
PTX = [Check(IMAGES.name, 12, in_portable_ptx, most=PROBE_SECONDS + 30, each_kind=True)]
