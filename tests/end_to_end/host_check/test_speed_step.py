"""The timing of gpu-check, run on a simulated GPU that it takes for real. No figure is believed."""

import json
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import datasets
from host_check.support import (
    calls_in,
)
from scripts.commands import ROOT
from scripts.gpu_check import (
    matmul,
    rival,
    runs,
    speed,
)
from scripts.gpu_check.check import Check, run_checks
from scripts.gpu_check.outcome import Skip, Slow


@pytest.mark.parametrize(("speed_without", "result"), [(61, "pass"), (59, "slow")])
def test_the_fallback_matmul_is_held_against_its_aim(
    host, output, monkeypatch, speed_without, result
):
    def train_on_the_cpu(host, shell, job, _, variables=None, **options):
        run = runs.train(host, shell, job, runs.ON_THE_CPU, **options)
        assert run.summary["samples_per_second"] > 0
        run.summary["samples_per_second"] = speed_without if variables else 100
        return run

    real_job = matmul.matmul_job
    monkeypatch.setattr(matmul, "matmul_job", lambda folder, **_: real_job(folder, 16, 2))
    monkeypatch.setattr(matmul, "train", train_on_the_cpu)
    (row,) = run_checks({"stand-by": matmul.CHECKS}, host, output, 600)
    assert (row.result, row.details[:3]) == (result, f"{speed_without}%")


def test_speed_is_held_against_both_aims():
    speeds = {"gpurun": [900, 1200, 5000], "PyTorch": [400], "PyTorch graphs": [1200]}
    assert speed.judge(speeds) == "1,200 rows/s, 3.00x PyTorch, 1.00x PyTorch graphs"
    for name in speed.AIMS:
        with pytest.raises(Slow):
            speed.judge(speeds | {name: [speeds[name][0] * 1.01]})
        with pytest.raises(Skip, match=f"no figure of {name}$"):
            speed.judge({other: speeds[other] for other in speeds if other != name})


# The real twin, but on the CPU and without a graph. Its capture fails in tf32.
TWIN_ON_THE_CPU = """
import json, sys, torch
from benchmarks import twin_graphs, twin_timing
tasks = json.load(open(sys.argv[1]))
for task in tasks:
    task["job"]["resources"]["device"] = "cpu"
json.dump(tasks, open(sys.argv[1], "w"))
def capture(step):
    if tasks[0]["job"]["train"]["precision"] == "tf32":
        sys.exit("the capture failed")
    return step
twin_graphs.capture_graph, twin_timing.RUN_SECONDS = capture, 0.02
twin_timing.main()
"""


@pytest.fixture
def tiny_job(monkeypatch):
    """Makes the job `wide` so small that the step `speed` can run whole. No figure is judged."""

    def write_rows(folder, _):
        x = np.random.default_rng(0).standard_normal((70, 8), dtype=np.float32)
        np.save(folder / "x.npy", x)
        np.save(folder / "y.npy", x[:, 0])
        return datasets.Dataset(x, x[:, 0].copy(), real=False)

    monkeypatch.setitem(datasets.DATASETS, "wide", write_rows)
    monkeypatch.setattr(speed, "RUN_SECONDS", 0.02)
    monkeypatch.setattr(speed, "MOST_REPEATS", 2)


@pytest.mark.full
def test_the_step_speed_runs_whole_and_survives_a_failed_capture(
    host, output, on_simulated_gpu, tiny_job, monkeypatch, tmp_path
):
    host.programs.gpurun = on_simulated_gpu(host.programs.gpurun)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(rival, "COMMAND", [sys.executable, "-c", TWIN_ON_THE_CPU])
    monkeypatch.setattr(speed, "AIMS", dict.fromkeys(speed.AIMS, 0))
    host.time_factor = 5
    pytorch, tf32, bf16 = run_checks({"speed": speed.checks(["wide"])}, host, output, 600)

    assert [row.result for row in (pytorch, tf32, bf16)] == ["FAIL", "skip", "pass"]
    failed = {"wide in tf32, PyTorch graphs": "PyTorch exited with 1: the capture failed"}
    assert pytorch.findings["failed"] == failed
    assert output.log.path.read_text().count("twin_timing.main()") == 2
    repeats = {name: len(each) for name, each in bf16.findings["rows_per_second"].items()}
    assert repeats == {"gpurun": 2, "PyTorch": 3, "PyTorch graphs": 3}
    assert set(tf32.findings["rows_per_second"]) == {"gpurun", "PyTorch"}

    calls = calls_in(tmp_path)
    assert ["--profile" in call for call in calls] == [True, False, False] * 2
    assert {call.split()[0] for call in calls} == {"level="}
    assert "matmul" in output.profiles.path.read_text().partition("--- wide in bf16\n")[2]
    with zipfile.ZipFile(output.folder / "traces.zip") as traces:
        assert traces.namelist() == ["wide in tf32.json", "wide in bf16.json"]
        assert json.loads(traces.read("wide in tf32.json"))


def test_a_timed_job_that_fell_back_fails_and_is_run_again_for_the_logs(
    host, output, on_simulated_gpu, tiny_job, tmp_path
):
    host.programs.gpurun = on_simulated_gpu(host.programs.gpurun, "--fault", "cublas-no-algorithm")
    # A later check leaves no time to spare, so the job is timed once.
    checks = [speed.checks(["wide"])[1], Check("later", 600, lambda *_: "")]
    row, _ = run_checks({"speed": checks}, replace(host, time_factor=5), output, 600)
    assert (row.result, "rows/s, but library_failed" in row.details) == ("FAIL", True)
    assert [call.split()[0] for call in calls_in(tmp_path)] == ["level=", "level=", "level=2"]
    assert "--- rank-0.log" in output.log.path.read_text()


def test_a_card_without_bf16_is_timed_once_in_fp32(host, output, on_simulated_gpu, tiny_job):
    host.programs.gpurun = on_simulated_gpu(host.programs.gpurun)
    host.gpus[0].capability = 6.1
    fp32, bf16 = run_checks({"speed": speed.checks(["wide"])[1:]}, host, output, 600)
    assert fp32.findings["precision"] == "fp32"
    assert (bf16.result, bf16.details) == ("skip", "bf16 needs compute capability 8.0")
