"""The benchmark gives both contestants the same work. No timing is judged here."""

import os
import subprocess
import sys

import pytest
import torch
import yaml

from benchmarks import datasets
from benchmarks.twin_model import Twin, as_inputs
from benchmarks.twin_training import as_targets, count_outputs
from harness import DEADLINE, ROOT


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


def test_the_script_prints_a_row_for_the_chosen_job(program):
    command = [ROOT / "scripts/benchmark", "wide", "--repeats", "1", "--length", "0.002"]
    environment = os.environ | {"GPURUN_BIN": str(program), "GPURUN_PYTHON": sys.executable}
    output = subprocess.check_output(command, env=environment, text=True, timeout=DEADLINE)
    job, data, ours, theirs, ratio, _ = (
        output.splitlines()[-1].replace(",", "").strip("|").split("|")
    )
    assert (job.strip(), data.strip()) == ("wide", "generated")
    assert float(ratio.strip("x ")) == pytest.approx(
        float(ours) / float(theirs), rel=0.02, abs=0.01
    )
