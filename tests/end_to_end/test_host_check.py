"""scripts/gpu-check passes a sound host, and nothing else."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from confinement import with_own_mounts
from harness import NO_SIMULATION, SIMULATE_GPUS, call, script_environment
from scripts.commands import ROOT
from scripts.gpu_check import conformance, speed, training
from scripts.gpu_check.check import Check, Gpu, Host, run_checks
from scripts.gpu_check.jobs import TEXT, make_job
from scripts.gpu_check.outcome import Failure, Slow
from scripts.gpu_check.programs import Programs
from scripts.gpu_check.shell import Shell
from scripts.processes import state_of, wait_until

SCRIPT = ROOT / "scripts/gpu-check"
DEADLINE = 300  # seconds
# A few cases that are quick in simulation, with the libraries and without. No limit is under test.
QUICK = ["--cases", "*.MatmulKeepsNaN*:*.ConvolveKeepsNaN*:*.Vote/*", "--time-factor", "5"]
# Covers each of its arguments up to `--` with an empty file or folder, then runs the rest.
HIDE = """
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mount -t tmpfs none "$1"; else mount --bind /dev/null "$1"; fi || exit
  shift
done
shift
exec "$@"
"""


@pytest.fixture
def build(program):
    build = program.parents[1]
    if not (build / "tests/cuda_conformance_tests").is_file():
        pytest.skip(f"the conformance suite for GPUs is not built in {build}")
    return build


@pytest.fixture
def run(program, build, tmp_path):
    """Runs a command in the test's folder, and skips where it needs what was not built."""

    def run(*command, expect):
        environment = script_environment(program)
        done = call(*command, cwd=tmp_path, env=environment, expect=None, deadline=DEADLINE)
        if done.code == NO_SIMULATION:
            pytest.skip(done.stderr)
        assert done.code == expect, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def simulated(build):
    """The start of a command on simulated GPUs that have all their libraries."""
    for library in ("cublas", "cudnn", "nccl"):
        if not any(build.glob(f"simulated_gpu/cuda13/{library}/lib*")):
            pytest.skip(f"the simulated {library} is not built in {build}")
    return lambda cards, *options: [SIMULATE_GPUS, cards, *options, "--"]


def checks_in(folder):
    checks = json.loads((folder / "results.json").read_text())["checks"]
    return {(check["step"], check["check"]): check for check in checks}


def results_by_step(folder):
    results = {}
    for (step, _), check in checks_in(folder).items():
        results.setdefault(step, set()).add(check["result"])
    return results


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def what_a_bare_host_lacks(build):
    listing = call("ldd", build / "bin/gpurun-trainer").stdout
    needed = [Path(word) for word in listing.split() if word.startswith("/")]
    # `mount` and Python need the others too.
    kept = ("ld-", "libc.", "libm.", "libz.", "libstdc++", "libgcc_s", "libudev")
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


def test_the_bundle_passes_on_a_host_with_only_a_driver_and_python(run, simulated, build, tmp_path):
    hiding = with_own_mounts(HIDE)
    cuda = run(*simulated("h100"), "printenv", "GPURUN_CUDA_LIBRARY_PATH", expect=0).stdout
    python = bare_python(tmp_path, cuda.strip().split(":"))

    run(SCRIPT, "--pack", "packed", expect=0)
    bundle = (tmp_path / "packed").rename(tmp_path / "moved elsewhere")
    assert sum(file.stat().st_size for file in bundle.iterdir()) < 50 << 20
    bare = [*simulated("h100"), *hiding, *what_a_bare_host_lacks(build)]
    bare += ["--", "env", "-u", "GPURUN_CUDA_LIBRARY_PATH", f"GPURUN_PYTHON={python}"]
    table = run(*bare, bundle / "gpu-check", "--output", "out", *QUICK, expect=0).stdout

    passed = ["doctor", "conformance", "graphs", "cpu", "stand-by", "ptx", "bf16", "nccl"]
    expected = {step: {"pass"} for step in passed} | {"speed": {"skip"}, "sanitizer": {"skip"}}
    assert results_by_step(tmp_path / "out") == expected
    assert {log.stem for log in tmp_path.glob("out/*.log")} == set(expected)
    checks = checks_in(tmp_path / "out")
    assert "on one GPU" in checks["nccl", "two ranks"]["details"]
    assert "simulated" in checks["speed", "resnet"]["details"]
    assert {check["seconds"] for check in checks.values()} == {None}
    assert "simulated GPUs" in table.splitlines()[0]
    assert "Seconds" not in table

    # The speed step was skipped, so see that its jobs can be read without an installed PyYAML.
    run("tar", "-xf", bundle / "gpu-check.tar.gz", "yaml", "benchmarks", expect=0)
    read = "import yaml; print(*yaml.safe_load(open('benchmarks/jobs/wide.yaml')))"
    assert run(python, "-c", read, expect=0).stdout == "data model train\n"


def test_the_oldest_card_is_checked_for_what_it_has(run, simulated, tmp_path):
    steps = ["conformance", "graphs", "ptx", "bf16", "nccl"]
    run(*simulated("grid-k1"), SCRIPT, *steps, "--output", "out", *QUICK, expect=0)
    assert results_by_step(tmp_path / "out") == {
        **{step: {"pass"} for step in ("doctor", "conformance", "ptx")},
        **{step: {"skip"} for step in ("graphs", "bf16", "nccl")},
    }


def test_mixed_cards_are_each_checked_for_what_they_have(run, simulated, tmp_path):
    run(*simulated("rtx3060,gtx1070"), SCRIPT, "bf16", "--output", "out", *QUICK, expect=0)
    found = {
        (name.split()[-2], check["result"])
        for (step, name), check in checks_in(tmp_path / "out").items()
        if step == "bf16"
    }
    assert found == {("1070", "skip"), ("3060", "pass")}


def test_a_sick_card_fails_the_doctor_and_nccl_runs_on_the_others(run, simulated, tmp_path):
    run(*simulated("h100:full,h100,h100"), SCRIPT, "nccl", "--output", "out", *QUICK, expect=1)
    assert results_by_step(tmp_path / "out") == {"doctor": {"FAIL"}, "nccl": {"pass"}}
    assert "on two GPUs" in checks_in(tmp_path / "out")["nccl", "two ranks"]["details"]


@pytest.mark.parametrize(("fault", "step"), [("capture-fails", "graphs"), ("nccl-fails", "nccl")])
def test_a_stand_by_does_not_pass_for_what_it_replaces(run, simulated, tmp_path, fault, step):
    run(*simulated("h100", "--fault", fault), SCRIPT, step, "--output", "out", *QUICK, expect=1)
    assert results_by_step(tmp_path / "out")[step] == {"FAIL"}


def test_a_simulated_host_is_called_so_even_if_it_lists_no_card(run, simulated):
    table = run(*simulated("h100", "--fault", "no-device"), SCRIPT, "doctor", expect=1).stdout
    assert "simulated GPUs" in table.splitlines()[0]
    assert "no_device" in table


def test_without_a_gpu_every_step_fails_and_no_result_is_overwritten(run, tmp_path):
    steps = ["doctor", "conformance", "graphs", "cpu", "nccl", "speed"]
    command = ["env", "CUDA_VISIBLE_DEVICES=", SCRIPT, *steps, "--output", "out"]
    assert "on no GPU" in run(*command, expect=1).stdout
    assert results_by_step(tmp_path / "out") == {step: {"FAIL"} for step in steps}
    assert "skipped" in checks_in(tmp_path / "out")["conformance", "every operation"]["details"]
    assert "already holds" in run(*command, expect=2).stderr


@pytest.mark.parametrize("words", [["graph"], ["--time-factor", "nan"], ["--pack", "x", "cpu"]])
def test_bad_usage_is_refused(run, tmp_path, words):
    assert "error:" in run(SCRIPT, *words, expect=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.fixture
def host(program, tmp_path):
    """Its GPU is not simulated, and its conformance suite reports one case that passed."""
    report = {"testsuites": [{"testsuite": [{"name": "Pool/cuda_kernels", "result": "COMPLETED"}]}]}
    suite = write_script(tmp_path / "suite", f"echo '{json.dumps(report)}' >{conformance.REPORT}")
    return Host(Programs(tmp_path, program, suite, {}), "*", tmp_path, [Gpu("H100", "GPU-1", True)])


def test_a_late_check_is_stopped_with_its_children_and_the_next_one_runs(host, tmp_path):
    def hang(_, shell):
        shell.run(["sh", "-c", f"sleep 600 & echo $! >{tmp_path}/child; echo begun; wait"])

    def break_down(*_):
        raise KeyError("workers")

    checks = [
        Check("hangs", 1, hang),
        Check("breaks", 1, break_down),
        Check("ok", 1, lambda *_: ""),
    ]
    rows = run_checks({"step": checks}, host, tmp_path, 600, 1)
    assert [row.result for row in rows] == ["FAIL", "FAIL", "pass"]
    assert "time limit" in rows[0].details
    assert "\nbegun\n" in (tmp_path / "step.log").read_text()

    child = int((tmp_path / "child").read_text())
    wait_until(lambda: state_of(child) in ("Z", ""), "end of the child")
    (row,) = run_checks({"step": checks[2:]}, host, tmp_path, 0, 1)
    assert (row.result, "no time was left" in row.details) == ("FAIL", True)


@pytest.mark.parametrize(
    ("ending", "result"),
    [
        ("", "pass"),
        (f"echo ERROR SUMMARY: 1 error; exit {conformance.SANITIZER_EXIT_CODE}", "FAIL"),
        (f"rm {conformance.REPORT}", "FAIL"),
        ("echo Error: Device not supported; exit 1", "skip"),
        (None, "skip"),
    ],
)
def test_the_sanitizers_verdict_is_passed_on(host, tmp_path, monkeypatch, ending, result):
    start = 'while [ "${1#--}" != "$1" ]; do shift 2; done; "$@"'
    tool = ending is not None and write_script(tmp_path / "sanitizer", f"{start}\n{ending}")
    monkeypatch.setattr(conformance, "find_sanitizer", lambda: tool or None)
    rows = run_checks({"sanitizer": conformance.SANITIZED}, host, tmp_path, 600, 1)
    assert [row.result for row in rows] == [result, result]


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_weights_that_are_a_little_off_do_not_agree(host, tmp_path, factor):
    shell = Shell(tmp_path, tmp_path / "log", DEADLINE, host.variables())
    job = make_job(TEXT, tmp_path)
    run = training.train(host, shell, job, training.ON_THE_CPU, {})
    assert training.compare_with_cpu(host, shell, TEXT, job, run).startswith("0.0e+00")

    weights = safetensors.numpy.load_file(run.weights)
    safetensors.numpy.save_file({name: w * factor for name, w in weights.items()}, run.weights)
    with pytest.raises(Failure, match=r"^(1\.0e-03|nan) from the CPU"):
        training.compare_with_cpu(host, shell, TEXT, job, run)


@pytest.mark.parametrize(("speed_without", "result"), [(61, "pass"), (59, "slow")])
def test_the_stand_by_matmul_is_held_against_its_aim(
    host, tmp_path, monkeypatch, speed_without, result
):
    real_train = training.train

    def train_on_the_cpu(host, shell, job, _, variables):
        run = real_train(host, shell, job, training.ON_THE_CPU, {})
        assert run.summary["samples_per_second"] > 0
        run.summary["samples_per_second"] = speed_without if variables else 100
        return run

    real_job = speed.matmul_job
    monkeypatch.setattr(speed, "matmul_job", lambda folder, **_: real_job(folder, 16, 2))
    monkeypatch.setattr(training, "train", train_on_the_cpu)
    (row,) = run_checks({"speed": speed.CHECKS[-1:]}, host, tmp_path, 600, 1)
    assert (row.result, row.details[:3]) == (result, f"{speed_without}%")


def test_speed_is_held_against_both_aims():
    speeds = {"gpurun": [900, 1000, 5000], "PyTorch": [400], "PyTorch graphs": [1000]}
    assert speed.judge(speeds) == "1,000 rows/s, 2.50x PyTorch, 1.00x PyTorch graphs"
    for rival in ("PyTorch", "PyTorch graphs"):
        with pytest.raises(Slow):
            speed.judge(speeds | {rival: [speeds[rival][0] * 1.3]})
