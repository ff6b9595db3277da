"""The benchmark gives both contestants the same work. No timing is judged here."""

import json
import sys
from xml.etree import ElementTree

import pytest
import torch

from benchmarks import chart, datasets, gpurun_runs, overheads, twin_graphs
from benchmarks.twin_model import Twin
from benchmarks.twin_training import fit, make_twin
from harness import call, script_environment
from samples import arrays
from scripts.commands import ROOT


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_on_generated_data_the_twin_has_gpuruns_rows_and_tensors(gpurun, monkeypatch, name):
    monkeypatch.setattr(datasets, "SHARED", gpurun.folder / "absent")
    monkeypatch.setattr(datasets, "FASHION_MNIST", gpurun.folder / "absent")
    job = datasets.read_job(name)
    dataset = datasets.DATASETS[name](gpurun.folder, job["data"])
    assert not dataset.real
    twin, inputs, _ = make_twin(job["model"]["layers"], dataset.inputs, dataset.targets)

    run = gpurun.train(job, {"train.max_steps": 1})
    assert run.summary["data"]["train_rows"] == len(inputs)
    shapes = {key: tuple(tensor.shape) for key, tensor in twin.tensors().items()}
    assert {key: tensor.shape for key, tensor in run.weights.items()} == shapes


def without_a_graph(step):
    step()  # As capturing does, it leaves the model and the optimiser a little trained.
    return step


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_graphed_twin_trains_as_the_eager_one(monkeypatch, device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU to capture a graph on")
    layers = [{"dense": {"units": 9, "activation": "tanh"}}]
    x, y = (torch.from_numpy(array).to(device) for array in arrays("vector"))
    train = {"epochs": 3, "batch_size": 16, "learning_rate": 0.02, "schedule": "cosine"}
    train |= {"shuffle": False, "precision": precision}
    eager, graphed = (Twin(layers, x.cpu(), 3).to(device) for _ in range(2))
    if device == "cpu":
        monkeypatch.setattr(twin_graphs, "capture_graph", without_a_graph)
    types = set()
    for twin in (eager, graphed):
        twin.output.register_forward_hook(lambda _, __, result: types.add(result.dtype))
    training = twin_graphs.GraphedTraining(graphed, x, y, train)
    graphed.load_state_dict(eager.state_dict())

    assert training.fit(train) == fit(eager, x, y, train, fused=True) == 3 * len(x)
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict())
    assert types == {torch.bfloat16 if precision == "bf16" else torch.float32}
    assert {weights.dtype for weights in eager.parameters()} == {torch.float32}


def test_a_run_that_fell_back_is_not_timed(tmp_path):
    summary = {"steps": 1, "workers": [{"name": "H100"}], "samples_per_second": 1}
    summary["fallbacks"] = [{"message": "cuDNN is missing"}]
    program = tmp_path / "gpurun"
    program.write_text(f"#!/bin/sh\nmkdir $3; echo '{json.dumps(summary)}' >$3/summary.json\n")
    program.chmod(0o755)
    with pytest.raises(SystemExit, match="fell back: cuDNN is missing"):
        gpurun_runs.gpurun_timer({"train": {"max_steps": 1}}, tmp_path, 60, program)()


def run_script(program, *options, expect=0, **variables):
    words = [ROOT / "scripts/benchmark", "wide", "--repeats", "1", "--length", "0.002", *options]
    return call(*words, env=script_environment(program, **variables), expect=expect)


def test_without_a_gpu_the_script_times_nothing_in_its_place(program):
    done = run_script(program, "--device", "gpu", expect=2, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == ""
    assert "finds no GPU" in done.stderr


def test_two_workers_are_timed_beside_one_and_ddp_and_can_be_drawn(program, tmp_path):
    done = run_script(program, "--workers", "2", "--json")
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
    lines = run_script(program).stdout.replace(",", "").splitlines()
    heading, _, row = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines[-3:])
    assert heading == ["Job", "Data", "gpurun", "PyTorch", "Ratio", "Range", "Of ceiling"]
    job, data, ours, theirs, ratio, _, share = row
    assert share.removesuffix("%").isdigit()
    assert (job, data) == ("wide", "generated")
    assert float(ratio.strip("x")) == pytest.approx(float(ours) / float(theirs), rel=0.02, abs=0.01)


def test_the_benchmark_of_preparation_runs(program):
    words = [ROOT / "scripts/benchmark-tables", "mixed", "--megabytes=1", "--repeats=1"]
    assert "of pandas' time" in call(*words, env=script_environment(program)).stdout
