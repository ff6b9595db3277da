"""The conformance suite on the first GPU: plainly, as portable PTX, and under compute-sanitizer."""

import os
import re
import shutil
from functools import partial

from scripts.gpu_check.check import Check
from scripts.gpu_check.host import Host
from scripts.gpu_check.outcome import Failure, Skip
from scripts.gpu_check.shell import Done, Shell
from scripts.gpu_check.suite import Tally, list_cases, run_cases

LIBRARY_ATTENTION = ["CudnnAttention.*", "BatchedMatmulAttention.*"]
LIBRARIES = ["*/cuda_libraries", "*/bf16_libraries", "Libraries.*", *LIBRARY_ATTENTION]
BF16 = ["*/bf16_*", "Bf16.*", "*.InBf16*", *LIBRARY_ATTENTION]
PORTABLE_PTX = {"GPURUN_CUDA_KERNELS": "ptx"}
SANITIZER_EXIT_CODE = 86
CASE_SECONDS = 30


def choose_cases(host: Host, shell: Shell, left_out: list[str]) -> Tally:
    wanted, _, unwanted = host.cases.partition("-")
    patterns = [*filter(None, [unwanted]), *left_out]
    patterns += LIBRARIES if "library_missing" in host.inevitable else []
    patterns += [] if host.has_bf16 else BF16
    patterns += ["*/cuda_kernels"] if "graphs_unavailable" in host.inevitable else []
    chosen = f"{wanted}-{':'.join(patterns)}" if patterns else wanted
    return Tally(list_cases(shell, host.programs.conformance, chosen))


def judge(tally: Tally, shell: Shell) -> str:
    """Neither skipping every case nor finding none is a pass."""
    skipped, count = tally.skipped, len(tally.cases)
    shell.findings |= {"passed": len(tally.passed), "failed": tally.failed}
    shell.findings |= {"skipped": skipped, "not_run": tally.remaining}
    # A case of the libraries may need what this card lacks, such as TF32. An operation never does.
    missed = [name for name in skipped if "/" in name or len(skipped) == count]
    faults = [
        f"{len(names)} {what}, first {names[0]}"
        for names, what in ((list(tally.failed), "failed"), (missed, "were skipped"))
        if names
    ]
    if faults or tally.faults:
        raise Failure(
            "; ".join([f"{len(tally.passed)} of {count} cases passed", *faults, *tally.faults[:3]])
        )
    if count == 0:
        raise Failure("the suite ran no case")
    return ", ".join([f"{len(tally.passed)} cases", *(f"not {name}" for name in skipped)])


def run_plainly(left_out: list[str], variables: dict[str, str], host: Host, shell: Shell) -> str:
    tally, patience = choose_cases(host, shell, left_out), CASE_SECONDS * host.time_factor
    run_cases(shell, [host.programs.conformance], tally, variables, patience=patience)
    return judge(tally, shell)


def find_sanitizer() -> str | None:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits if toolkit)]
    return shutil.which("compute-sanitizer", path=":".join(folders))


def heed_sanitizer(done: Done) -> None:
    if "Device not supported" in done.output:
        raise Skip("compute-sanitizer does not support this device")
    if done.code == SANITIZER_EXIT_CODE:
        first = re.search(r"^=+ (?!COMPUTE-SANITIZER)(\S.*)", done.output, re.MULTILINE)
        raise Failure(f"compute-sanitizer found: {first[1] if first else 'see the log'}")


def run_sanitized(tool: str, left_out: list[str], host: Host, shell: Shell) -> str:
    if host.simulated:
        raise Skip("compute-sanitizer cannot watch a simulated GPU")
    sanitizer = find_sanitizer()
    if sanitizer is None:
        raise Skip("compute-sanitizer is not installed")
    options = [
        *("--tool", tool, "--error-exitcode", str(SANITIZER_EXIT_CODE), "--print-limit", "20"),
        # A bundle starts the suite through a script.
        *("--target-processes", "all"),
        # NVIDIA's libraries ask the driver for functions that it lacks, and count on the error.
        *("--report-api-errors", "no"),
    ]
    tally = choose_cases(host, shell, left_out)
    run_cases(
        shell, [sanitizer, *options, host.programs.conformance], tally, inspect=heed_sanitizer
    )
    return f"{judge(tally, shell)}, no finding"


# The eager instance launches the same kernels as cuda_kernels.
in_portable_ptx = partial(run_plainly, ["*/cuda_kernels", *LIBRARIES], PORTABLE_PTX)
PLAIN = [Check("every operation", 52, partial(run_plainly, [], {}), each_kind=True)]
PTX = [Check("every kernel", 15, in_portable_ptx, most=120, each_kind=True)]
# Races are looked for only in the project's own kernels, and first, since nothing else tests their
# barriers on hardware. The sanitizer's time is the least certain, so it has what is left.
SANITIZED = [
    Check("racecheck", 11, partial(run_sanitized, "racecheck", ["*/cuda_eager", *LIBRARIES]), 220),
    Check("memcheck", 11, partial(run_sanitized, "memcheck", ["*/cuda_eager"]), 440),
]
