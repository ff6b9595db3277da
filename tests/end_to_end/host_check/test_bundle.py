"""The packed gpu-check works away from the checkout, and its files tell what it found."""

import json
import os
import platform
import re
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from confinement import with_own_mounts
from harness import call, script_environment
from host_check.support import (
    DEADLINE,
    QUICK,
    SCRIPT,
    checks_in,
    results_by_step,
    write_script,
)
from scripts.commands import ROOT
from scripts.gpu_check import (
    training,
)
from scripts.gpu_check.budget import SIMULATED_TIME_FACTOR, TOTAL_SECONDS
from scripts.gpu_check.output import FILES
from scripts.gpu_check.steps import make_steps
from scripts.processes import processes_with, wait_until

ON_A_SOUND_HOST = (
    {step: {"pass"} for step in make_steps([])}
    | {step: {"pass", "skip"} for step in ("training", "stand-by", "fine-tuning", "language")}
    | {"large-models": {"skip"}}
    | {step: {"skip"} for step in ("speed", "sanitizer")}
)
# Covers each of its arguments up to `--` with an empty file or folder, then runs the rest.
HIDE = """
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mount -t tmpfs none "$1"; else mount --bind /dev/null "$1"; fi || exit
  shift
done
shift
exec "$@"
"""


def what_a_bare_host_lacks(build):
    listing = call("ldd", build / "bin/gpurun-trainer").stdout
    needed = [Path(word) for word in listing.split() if word.startswith("/")]
    # `mount` and Python need the others too.
    kept = ("ld-", "libc.", "libm.", "libz.", "libstdc++", "libgcc_s", "libudev", "libpcre2")
    libraries = [library.resolve() for library in needed if not library.name.startswith(kept)]
    assert {"libmpi", "libdnnl"} <= {library.name.split(".")[0] for library in libraries}
    patterns = ["bin/orte[rd]*", "share/openmpi", "lib/*/openmpi", "lib/*/pmix*", "lib/*/hwloc"]
    system = [path for pattern in patterns for path in Path("/usr").glob(pattern)]
    checkout = [build / "bin", ROOT / "scripts", ROOT / "benchmarks"]
    return libraries + system + checkout


def bare_python(folder, cuda_folders):
    """A Python with nothing but NumPy, and the CUDA libraries where pip puts them."""
    site = folder / "site-packages"
    for index, cuda in enumerate(cuda_folders):
        (site / f"nvidia/package{index}").mkdir(parents=True)
        (site / f"nvidia/package{index}/lib").symlink_to(cuda)
    for package in Path(np.__file__).parents[1].glob("numpy*"):
        (site / package.name).symlink_to(package)
    text = f'PYTHONPATH="$PYTHONPATH:{site}" exec "{sys.executable}" -S "$@"'
    return write_script(folder / "python", text)


@pytest.fixture
def bundle(run, fashion_mnist, tmp_path):
    run(SCRIPT, "--pack", "packed", expect=0)
    return (tmp_path / "packed").rename(tmp_path / "moved elsewhere")


@pytest.fixture
def on_a_bare_host(run, simulated, build, fashion_mnist, tmp_path):
    """The start of a command on an H100 without the checkout, its packages and its data."""
    hiding = [*with_own_mounts(HIDE), *what_a_bare_host_lacks(build), fashion_mnist, "--"]
    cuda = run(*simulated("h100"), "printenv", "GPURUN_CUDA_LIBRARY_PATH", expect=0).stdout
    python = bare_python(tmp_path, cuda.strip().split(":"))
    variables = ["env", "-u", "GPURUN_CUDA_LIBRARY_PATH", f"GPURUN_PYTHON={python}"]
    return lambda *options: [*simulated("h100", *options), *hiding, *variables]


def break_gelus_gradient(build, folder):
    """A build folder whose simulated driver has one wrong constant in that kernel's code."""
    shutil.copytree(build / "simulated_gpu", folder / "simulated_gpu")
    right, wrong = (struct.pack("f", value) for value in (0.398942280, 0.5))
    for driver in folder.glob("simulated_gpu/driver-*/libcuda.so.1"):
        code = driver.read_bytes()
        if platform.machine() != "x86_64" and right not in code:
            pytest.skip("this processor's code has its constants in pieces")
        assert right in code
        driver.write_bytes(code.replace(right, wrong))
    return folder


def kill_during(step, command, folder, environment):
    """SIGKILL, for the launcher and for its Python alike, while a GPU's worker is running."""
    log = folder / "killed/check.log"
    environment = environment | {"TMPDIR": str(folder), "GPU_CHECK_TEST": str(folder)}

    def is_training():
        return log.exists() and "Device:" in log.read_text().partition(f"=== {step},")[2]

    words = [*command, "--output", log.parent]
    with subprocess.Popen(words, cwd=folder, env=environment, start_new_session=True) as process:
        try:
            wait_until(is_training, f"training in the step {step}", patience=DEADLINE)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not processes_with("GPU_CHECK_TEST", str(folder)), "end of it", patience=10)
    return log.parent


def assert_tells_what_happened_if_broken_and_killed(command, program, folder):
    broken = break_gelus_gradient(program.parents[1], folder / "broken")
    command = [*command, "conformance", "graphs", "host-sums", "--cases", "*.Activate*/cuda_eager"]
    environment = script_environment(program, GPURUN_BUILD_DIR=str(broken))
    out = kill_during("graphs", command, folder, environment)

    assert results_by_step(out) == {
        "doctor": {"pass"},
        "conformance": {"FAIL"},
        "graphs": {"under way", "not run"},
        "host-sums": {"not run"},
    }
    cases = checks_in(out)["conformance", "every operation"]["findings"]
    ((name, message),) = cases["failed"].items()
    assert (name, cases["passed"]) == ("Conformance.ActivateBackward/cuda_eager", 1)
    assert "elements are wrong" in message
    results = json.loads((out / "results.json").read_text())
    assert (results["finished"], results["passed"]) == (False, False)
    report = (out / "report.md").read_text()
    assert name in report
    assert "has not finished" in report


def test_the_bundle_passes_on_a_bare_host_and_tells_of_a_broken_kernel_though_killed(
    run, on_a_bare_host, bundle, program, tmp_path
):
    """One test, since packing takes as long as either half."""
    assert sum(file.stat().st_size for file in bundle.rglob("*")) < 58 << 20
    command = [*on_a_bare_host(), bundle / "gpu-check"]
    steps = ["nccl", "conformance", "speed", "training"]
    table = run(*command, *steps, "--output", "out", "--job", "wide", *QUICK, expect=0).stdout

    out = tmp_path / "out"
    expected = [(step, ON_A_SOUND_HOST[step]) for step in ["doctor", *reversed(steps)]]
    assert list(results_by_step(out).items()) == expected
    assert {file.name for file in out.iterdir()} == set(FILES) - {"libraries.log"}
    checks = checks_in(out)
    assert checks["training", "lenet"]["findings"]["accuracy"] >= training.SIMULATED_ACCURACY
    assert "on one GPU with two communicators" in checks["nccl", "two ranks"]["details"]
    assert "simulated" in checks["speed", "wide in bf16"]["details"]
    profile = (out / "profiles.txt").read_text().partition("wide in bf16, on a simulated GPU")[2]
    assert re.search(r"matmul.*cuBLASLt.*tensor cores", profile)
    assert '"usable_gpus": 1' in (out / "host.txt").read_text()
    assert {check["seconds"] for check in checks.values()} == {None}
    assert "simulated GPUs" in table.splitlines()[0]
    assert "Seconds" not in table
    assert table.startswith((out / "report.md").read_text())

    assert_tells_what_happened_if_broken_and_killed(command, program, tmp_path)


@pytest.mark.full
def test_the_whole_bundle_passes_and_runs_every_kernel(on_a_bare_host, bundle, program, tmp_path):
    command = [*on_a_bare_host("--record", "calls"), bundle / "gpu-check", "--output", "out"]
    longest = TOTAL_SECONDS * SIMULATED_TIME_FACTOR + DEADLINE
    call(*command, cwd=tmp_path, env=script_environment(program), deadline=longest)
    assert results_by_step(tmp_path / "out") == ON_A_SOUND_HOST
    records = [json.loads(file.read_text()) for file in tmp_path.glob("calls/*.json")]
    ran = {key.removeprefix("ran:") for record in records for key in record}
    # The portable PTX is in the program as text.
    code = (program.parent / "gpurun-trainer").read_bytes()
    kernels = {name.decode() for name in re.findall(rb"\.entry (\w+)\(", code)}
    assert "loss" in kernels
    assert kernels - ran == set()
