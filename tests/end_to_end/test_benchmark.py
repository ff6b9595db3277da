"""The benchmark gives both contestants the same work. No timing is judged here."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
import yaml

from benchmarks import chart, datasets, overheads, scaling
from benchmarks.twin_graphs import GraphedTraining
from benchmarks.twin_model import Twin, as_inputs
from benchmarks.twin_training import as_targets, count_outputs, fit
from harness import DEADLINE, ROOT
from samples import arrays


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_on_generated_data_the_twin_has_gpuruns_rows_and_tensors(gpurun, monkeypatch, name):
    monkeypatch.setattr(datasets, "SHARED", gpurun.folder / "absent")
    monkeypatch.setattr(datasets, "FASHION_MNIST", gpurun.folder / "absent")
    job = yaml.safe_load((ROOT / f"benchmarks/jobs/{name}.yaml").read_text())
    dataset = datasets.DATASETS[name](gpurun.folder, job["data"])
    assert not dataset.real
    layers = job["model"]["layers"]
    inputs = as_inputs(torch.from_numpy(dataset.inputs), layers)
    twin = Twin(layers, inputs, count_outputs(as_targets(torch.from_numpy(dataset.targets))))

    run = gpurun.train(job, {"train.max_steps": 1})
    assert run.summary["data"]["train_rows"] == len(inputs)
    shapes = {key: tuple(tensor.shape) for key, tensor in twin.tensors().items()}
    assert {key: tensor.shape for key, tensor in run.weights.items()} == shapes


def without_a_graph(step):
    step()  # As capturing does, it leaves the model and the optimiser a little trained.
    return step


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_graphed_twin_trains_as_the_eager_one(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU to capture a graph on")
    layers = [{"dense": {"units": 9, "activation": "tanh"}}]
    x, y = (torch.from_numpy(array).to(device) for array in arrays("vector"))
    train = {"epochs": 3, "batch_size": 16, "learning_rate": 0.02, "schedule": "cosine"}
    train["shuffle"] = False
    eager, graphed = (Twin(layers, x.cpu(), 3).to(device) for _ in range(2))
    options = {"capture": without_a_graph} if device == "cpu" else {}
    training = GraphedTraining(graphed, x, y, train, **options)
    graphed.load_state_dict(eager.state_dict())

    assert training.fit() == fit(eager, x, y, train, fused=True) == 3 * len(x)
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict())


def run_script(program, *options, **variables):
    command = [ROOT / "scripts/benchmark", "wide", "--repeats", "1", "--length", "0.002", *options]
    variables |= {"GPURUN_BIN": str(program), "GPURUN_PYTHON": sys.executable}
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=DEADLINE
    )


def test_without_a_gpu_the_script_times_nothing_in_its_place(program):
    done = run_script(program, "--device", "gpu", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "finds no GPU" in done.stderr


def test_the_script_gives_every_figure_as_json(program):
    done = run_script(program, "--json")
    assert done.returncode == 0, done.stderr
    (job,) = json.loads(done.stdout)["jobs"]
    assert {who: len(speeds) for who, speeds in job["speeds"].items()} == {
        "gpurun": 1,
        "PyTorch": 1,
    }


def test_two_workers_are_timed_beside_one_and_ddp_and_can_be_drawn(program, tmp_path):
    done = run_script(program, "--workers", "2", "--json")
    assert done.returncode == 0, done.stderr
    (job,) = json.loads(done.stdout)["jobs"]
    assert list(job["speeds"]) == ["gpurun", "one worker", "apart", "DDP"]
    assert all(speed > 0 for (speed,) in job["speeds"].values())

    (tmp_path / "figures.json").write_text(done.stdout)
    picture = ElementTree.fromstring(chart.draw(chart.read([tmp_path / "figures.json"])))
    ratio = job["speeds"]["gpurun"][0] / job["speeds"]["DDP"][0]
    assert {"wide", f"{ratio:.1f}x"} <= set(picture.itertext())


def test_the_memory_of_a_command_includes_its_childrens():
    child = "import time; block = b'x' * (64 << 20); time.sleep(0.5)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}]); {child}"
    assert 128 < overheads.peak_mebibytes([sys.executable, "-c", parent]) < 192


def test_the_script_prints_a_row_for_the_chosen_job(program):
    done = run_script(program)
    assert done.returncode == 0, done.stderr
    output = done.stdout
    job, data, ours, theirs, ratio, _ = (
        output.splitlines()[-1].replace(",", "").strip("|").split("|")
    )
    assert (job.strip(), data.strip()) == ("wide", "generated")
    assert float(ratio.strip("x ")) == pytest.approx(
        float(ours) / float(theirs), rel=0.02, abs=0.01
    )


def test_the_scaling_model_counts_the_work_that_gpurun_reports(gpurun):
    job = yaml.safe_load((ROOT / "benchmarks/jobs/wide.yaml").read_text())
    datasets.DATASETS["wide"](gpurun.folder, job["data"])
    run = gpurun.train(job, {"train.max_steps": 5})
    work = scaling.count_work("wide")
    reported = run.summary["verdict"]["flops_per_second"] / run.summary["samples_per_second"]
    assert work.flops_per_row == pytest.approx(reported)
    assert work.gradient_bytes == sum(tensor.nbytes for tensor in run.weights.values())


def test_the_scaling_model_adds_up_overhead_arithmetic_links_and_network():
    cluster = scaling.Cluster(1, 100, 8, 100, 1, 10, 10)
    work = scaling.Work(flops_per_row=1e9, gradient_bytes=8_000_000, batch=64)
    assert cluster.step_seconds(work, 64, 1) == pytest.approx((100 + 64_000) * 1e-6)
    assert cluster.step_seconds(work, 64, 8) == pytest.approx((100 + 8000 + 14 + 140) * 1e-6)
    assert cluster.step_seconds(work, 64, 64) == pytest.approx((1100 + 154 + 60 + 1400) * 1e-6)
