"""`model.weights`: going on from an earlier run, also with other classes."""

import re

import numpy as np
import pytest
import safetensors.numpy

from harness import Gpurun
from predictions import BRIEF, column, predict, train_on_reviews
from samples import array_job, arrays, write_table

# One step too small to change a weight, so that a run ends with the weights it started from.
STANDSTILL = {"max_steps": 1, "optimizer": "sgd", "learning_rate": 1e-20}


@pytest.fixture(scope="module")
def trained(program, tmp_path_factory):
    gpurun = Gpurun(program, tmp_path_factory.mktemp("earlier"))
    data = {
        "train": write_table(gpurun.folder / "homes.csv"),
        "target": "kind",
        "ignore": ["price"],
    }
    model = {"layers": [{"dense": {"units": 16, "activation": "tanh"}}]}
    return gpurun.train(
        {"data": data, "model": model, "train": {"epochs": 60, "learning_rate": 0.01}}
    )


@pytest.fixture
def earlier(gpurun, trained):
    """One run for many tests, with its homes.csv in the current folder."""
    write_table(gpurun.folder / "homes.csv")
    return trained


def go_on(gpurun, earlier, table, expect=0, **model):
    data = {"train": table, "target": "kind", "ignore": ["price"]}
    model["weights"] = str(earlier.weights_file)
    return gpurun.train({"data": data, "model": model, "train": STANDSTILL}, expect=expect)


def test_the_layers_and_weights_are_inherited(gpurun, earlier):
    run = go_on(gpurun, earlier, "homes.csv")
    assert run.resolved_job["model"]["layers"][0] == earlier.resolved_job["model"]["layers"][0]
    np.testing.assert_equal(run.weights, earlier.weights)
    scores = earlier.summary["validation"]
    assert run.summary["validation"] == scores | {"loss": pytest.approx(scores["loss"])}


def test_the_preprocessing_is_inherited(gpurun, earlier):
    # Every home is one class larger. Standardising anew would hide that from the model.
    table = write_table(gpurun.folder / "larger.csv", size_offset=60)
    assert earlier.summary["validation"]["accuracy"] > 0.95
    assert go_on(gpurun, earlier, table).summary["validation"]["accuracy"] < 0.5


def test_outputs_are_matched_by_class_and_new_classes_start_fresh(gpurun, earlier):
    table = write_table(gpurun.folder / "more.csv", kinds=("barn", "flat", "villa"))
    run = go_on(gpurun, earlier, table)
    assert run.summary["data"]["classes"] == ["barn", "flat", "villa"]
    assert "barn" in run.stderr
    for name in ("output.weight", "output.bias"):
        np.testing.assert_equal(run.weights[name][1:], earlier.weights[name][[0, 2]])
    # PyTorch's bound for a dense layer of 16 inputs.
    assert 0 < np.abs(run.weights["output.weight"][0]).max() <= 0.25


@pytest.mark.parametrize("kinds", [("flat", "villa"), ("barn", "flat", "house", "villa")], ids=len)
def test_the_resolved_job_runs_as_it_is_with_another_number_of_classes(gpurun, earlier, kinds):
    first = go_on(gpurun, earlier, write_table(gpurun.folder / "other.csv", kinds=kinds))
    assert first.weights["output.weight"].shape == (len(kinds), 16)
    second = gpurun.train(first.folder / "job.yaml")
    assert second.weights_file.read_bytes() == first.weights_file.read_bytes()


def test_other_layers_than_the_files_are_refused(gpurun, earlier):
    run = go_on(gpurun, earlier, "homes.csv", expect=2, layers=[{"dense": 9}])
    assert "model.safetensors" in run.stderr
    assert not run.folder.exists()


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("layers.0.weight", np.zeros((13, 5), np.float32)),
        ("layers.0.bias", None),
        ("layers.7.weight", np.zeros(3, np.float32)),
    ],
    ids=["other shape", "missing", "extra"],
)
def test_a_plain_file_that_does_not_fit_is_refused_by_tensor(gpurun, name, tensor):
    job = array_job(gpurun.folder, *arrays("vector"), [{"dense": 5}], max_steps=1)
    tensors = gpurun.train(job).weights | {name: tensor}
    present = {key: value for key, value in tensors.items() if value is not None}
    safetensors.numpy.save_file(present, gpurun.folder / "plain.safetensors")
    run = gpurun.train(job, {"model.weights": "plain.safetensors"}, expect=2)
    assert name in run.stderr
    assert not run.folder.exists()


def test_classes_that_are_spelled_and_ordered_otherwise_keep_their_outputs(gpurun, earlier):
    text = (gpurun.folder / "homes.csv").read_text()
    lines = [line for line in text.replace("villa", "Villa").splitlines() if "house" not in line]
    (gpurun.folder / "respelled.csv").write_text("\n".join(lines))
    run = go_on(gpurun, earlier, "respelled.csv")
    assert run.summary["data"]["classes"] == ["Villa", "flat"]
    np.testing.assert_equal(run.weights["output.weight"], earlier.weights["output.weight"][[2, 0]])
    notices = {notice["cause"]: notice["message"] for notice in run.summary["notices"]}
    assert "'Villa'" in notices["classes_matched"]
    assert "'house'" in notices["classes_dropped"]
    assert "new_classes" not in notices


def test_a_text_model_learns_a_further_class_and_then_predicts_it(gpurun):
    earlier = train_on_reviews(gpurun, target="mood")
    text = (gpurun.folder / "reviews.csv").read_text()
    more = re.sub(r"^sad(?=.*dull)", "bored", text, flags=re.MULTILINE)
    (gpurun.folder / "more.csv").write_text(more)
    job = {
        "data": {"train": "more.csv", "target": "mood"},
        "model": {"weights": str(earlier.weights_file)},
        "train": BRIEF,
    }
    run = gpurun.train(job)
    assert "start fresh: 'bored'" in run.stderr
    texts = [f"--text=the film was quite {word}" for word in ("dull", "superb", "awful")]
    assert column(predict(gpurun, run, *texts)) == ["bored", "glad", "sad"]
