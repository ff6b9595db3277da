"""Each family computes, trains and exports as it does in its own library."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from agreement import assert_agree, assert_moved
from predictions import column, evaluate, predict
from small_models import (
    CLASSES,
    CONFIGS,
    TEXT_FAMILIES,
    Peer,
    Rows,
    probabilities,
    save_model,
    sgd_job,
    weights_in,
)

# ReLU and max pooling amplify rounding, so these are compared after fewer and smaller steps.
KINKED = {"resnet", "timm"}


@dataclass
class Case:
    family: str
    model: Path
    rows: Rows
    job: dict
    trained: dict


@pytest.fixture(scope="module", params=CONFIGS)
def case(request, tmp_path_factory):
    family, folder = request.param, tmp_path_factory.mktemp(request.param)
    model, rows = save_model(family, folder / "model"), Rows(family, folder)
    steps, rate = (2, 0.15) if family in KINKED else (20, 0.1)
    trained = Peer(model).train(rows.inputs, rows.classes, steps, rate)
    assert_moved(trained, weights_in(model))
    return Case(family, model, rows, sgd_job(rows, model, steps, rate), trained)


@pytest.mark.parametrize("cards", [None, "h100,h100", "grid-k1"])
def test_training_agrees_with_the_models_own_library(gpurun, case, cards):
    gpurun.simulate(cards)
    run = gpurun.train(case.job, {"resources.device": "gpu"} if cards else {"resources.workers": 1})
    assert_agree(run.weights, case.trained)


def test_workers_and_micro_batches_change_nothing(gpurun, case):
    split = {} if case.family in KINKED else {"train.micro_batch": 2}
    assert_agree(gpurun.train(case.job, {"resources.workers": 3} | split).weights, case.trained)


@pytest.mark.parametrize("family", ["roberta", "distilbert", "vit"])
def test_dropout_does_not_depend_on_the_workers(gpurun, family):
    rates = {key: 0.2 for key in CONFIGS[family] if "dropout" in key}
    rows = Rows(family, gpurun.folder)
    job = sgd_job(rows, save_model(family, gpurun.folder / "model", **rates))
    alone = gpurun.train(job, {"resources.workers": 1}).weights
    without = save_model(family, gpurun.folder / "without")
    assert_moved(alone, gpurun.train(job, {"model.pretrained": str(without)}).weights)
    assert_agree(gpurun.train(job, {"resources.workers": 3, "train.micro_batch": 2}).weights, alone)
    assert_agree(gpurun.simulate("h100,h100").train(job).weights, alone)


def test_bf16_is_the_default_on_gpus_and_learns_much_the_same(gpurun, case):
    job = case.job | {"train": case.job["train"] | {"precision": "auto", "max_steps": 2}}
    run = gpurun.simulate("h100").train(job)
    assert run.summary["precision"] == run.resolved_job["train"]["precision"] == "bf16"
    exact = gpurun.simulate(None).train(job)
    assert "bf16" not in exact.stderr
    start = weights_in(case.model)
    moves = [{name: w - start[name] for name, w in one.weights.items()} for one in (run, exact)]
    assert_agree(*moves, tolerance=0.6 if case.family in KINKED else 0.1)


def onnx_inputs(peer, inputs, session):
    """For images, the bytes that the model's processor gives before it scales them."""
    if peer.of_text:
        encoded = peer.prepare(inputs)
        return {name: tensor.numpy() for name, tensor in encoded.items()}
    images = [Image.open(path) for path in inputs]
    if peer.is_timm:
        resize, crop = peer.preparer.transforms[:2]
        pixels = np.stack([np.asarray(crop(resize(image))) for image in images])
    else:
        raw = peer.preparer(images, do_rescale=False, do_normalize=False, return_tensors="pt")
        pixels = raw["pixel_values"].permute(0, 2, 3, 1).numpy().astype(np.uint8)
    return {session.get_inputs()[0].name: pixels}


def test_exports_give_the_answers_of_predict(gpurun, case):
    run = gpurun.train(case.job, {"data.test": str(case.rows.file)})
    ours = probabilities(predict(gpurun, run, case.rows.file), CLASSES)
    assert evaluate(gpurun, run, case.rows.file)["loss"] == pytest.approx(
        run.summary["test"]["loss"]
    )

    gpurun.run("export", run.folder, "-o", "exported", "--format", "huggingface")
    peer = Peer(gpurun.folder / "exported")
    assert peer.labels == CLASSES
    np.testing.assert_allclose(peer.outputs(case.rows.inputs).softmax(1), ours, atol=1e-5)

    file = gpurun.folder / "model.onnx"
    gpurun.run("export", run.folder, "-o", file)
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    (theirs,) = session.run(None, onnx_inputs(peer, case.rows.inputs, session))
    np.testing.assert_allclose(theirs, ours, atol=1e-5)


@pytest.mark.parametrize("family", ["distilbert", "dinov2"])
def test_an_exported_regression_gives_the_targets_own_units(gpurun, family):
    rows = Rows(family, gpurun.folder)
    job = sgd_job(rows, save_model(family, gpurun.folder / "model"), rate=0.01)
    size = {} if family in TEXT_FAMILIES else {"data.image.size": 20}
    run = gpurun.train(job, {"data.target": "price"} | size)
    ours = np.array(column(predict(gpurun, run, rows.file)), dtype=float)
    gpurun.run("export", run.folder, "-o", "exported", "--format", "huggingface")
    peer = Peer(gpurun.folder / "exported")
    assert (peer.labels, peer.model.config.problem_type) == (["price"], "regression")
    np.testing.assert_allclose(peer.outputs(rows.inputs)[:, 0], ours, rtol=1e-5)
    assert abs(ours.mean() - np.mean(rows.numbers)) < 5

    # Taken up again, its head predicts what it did.
    settings = {"data.target": "price", "model.pretrained": "exported", "train.learning_rate": 0}
    again = column(predict(gpurun, gpurun.train(job, settings), rows.file))
    np.testing.assert_allclose(np.array(again, dtype=float), ours, rtol=1e-5)


def test_from_scratch_draws_as_the_library_does(gpurun, case):
    (case.model / "model.safetensors").rename(case.model / "aside")
    try:
        run = gpurun.train(case.job, {"model.from_scratch": True, "train.learning_rate": 0})
    finally:
        (case.model / "aside").rename(case.model / "model.safetensors")
    theirs = weights_in(save_model(case.family, gpurun.folder / "drawn", stirred=False))
    for name, ours in run.weights.items():
        if ".running_" in name:
            continue
        wanted = theirs[name]
        if wanted.std() == 0:
            np.testing.assert_array_equal(ours, wanted, name)
        elif wanted.size >= 100:
            assert ours.std() == pytest.approx(wanted.std(), rel=0.3), name
            assert (ours == 0).sum() == (wanted == 0).sum(), name
