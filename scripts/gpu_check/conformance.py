"""The conformance suite on the first GPU, plainly and under compute-sanitizer."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

from scripts.gpu_check.check import Check, Host
from scripts.gpu_check.outcome import Failure, Skip
from scripts.gpu_check.shell import Done, Shell

REPORT = "cases.json"
LIBRARIES = ["*/cuda_libraries", "*/bf16_libraries", "Libraries.*"]
BF16 = ["*/bf16_*", "Bf16.*"]
PORTABLE_PTX = {"GPURUN_CUDA_KERNELS": "ptx"}
SANITIZER_EXIT_CODE = 86


def suite_command(host: Host, left_out: list[str]) -> list[str | Path]:
    wanted, _, unwanted = host.cases.partition("-")
    patterns = [*filter(None, [unwanted]), *left_out]
    patterns += LIBRARIES if "library_missing" in host.inevitable else []
    patterns += [] if host.has_bf16 else BF16
    patterns += ["*/cuda_kernels"] if "graphs_unavailable" in host.inevitable else []
    chosen = f"{wanted}-{':'.join(patterns)}" if patterns else wanted
    return [host.programs.conformance, f"--gtest_filter={chosen}", f"--gtest_output=json:{REPORT}"]


def judge(done: Done, shell: Shell) -> str:
    """The suite exits 0 if it skips every case or finds none, and neither is a pass."""
    report = shell.folder / REPORT
    if not report.exists():
        done.require_success("the suite")
        raise Failure("the suite ran no case")
    suites = json.loads(report.read_text("utf-8", errors="replace"))["testsuites"]
    cases = [case for suite in suites for case in suite["testsuite"]]
    failed = [case["name"] for case in cases if case.get("failures")]
    skipped = [case["name"] for case in cases if case["result"] != "COMPLETED"]
    # A case of the libraries may need what this card lacks, such as TF32. An operation never does.
    missed = [name for name in skipped if "/" in name or len(skipped) == len(cases)]
    for names, what in ((failed, "failed"), (missed, "were skipped")):
        if names:
            raise Failure(f"{len(names)} of {len(cases)} cases {what}, first {names[0]}")
    done.require_success("the suite")
    if not cases:
        raise Failure("the suite ran no case")
    return ", ".join([f"{len(cases) - len(skipped)} cases", *(f"not {name}" for name in skipped)])


def run_plainly(host: Host, shell: Shell) -> str:
    return judge(shell.run(suite_command(host, [])), shell)


def run_portable_ptx(host: Host, shell: Shell) -> str:
    return judge(
        shell.run(suite_command(host, ["*/cuda_kernels", *LIBRARIES]), PORTABLE_PTX), shell
    )


def find_sanitizer() -> str | None:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits if toolkit)]
    return shutil.which("compute-sanitizer", path=":".join(folders))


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
    done = shell.run([sanitizer, *options, *suite_command(host, left_out)])
    if "Device not supported" in done.output:
        raise Skip("compute-sanitizer does not support this device")
    if done.code == SANITIZER_EXIT_CODE:
        done.require_success("compute-sanitizer")
    return f"{judge(done, shell)}, no finding"


PLAIN = [Check("every operation", 120, run_plainly, each_kind=True)]
PTX = [Check("every kernel", 120, run_portable_ptx, each_kind=True)]
# The eager instance launches the same kernels as cuda_kernels. Races are looked for only in the
# project's own kernels, and first, since nothing else tests their barriers on hardware.
SANITIZED = [
    Check("racecheck", 150, partial(run_sanitized, "racecheck", ["*/cuda_eager", *LIBRARIES])),
    Check("memcheck", 150, partial(run_sanitized, "memcheck", ["*/cuda_eager"])),
]
