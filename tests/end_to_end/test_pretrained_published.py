"""Published models give their own libraries' outputs, and reach the reference jobs' scores."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from huggingface_hub import constants, hf_hub_download
from PIL import Image, ImageFilter

from predictions import predict
from small_models import Peer, probabilities, weights_in

FULL = pytest.mark.full
TEXTS = [
    "A gorgeous, witty, seductive movie.",
    "it's   slow -- very, very slow\u2026 \U0001f634",
    "\u00dcberraschend gut, \u65e5\u672c\u8a9e\u3082 <pad> [SEP]",
    "no",
    "the plot goes on and on " * 120,
]


@pytest.fixture
def gpurun(gpurun):
    gpurun.env["HF_HUB_CACHE"] = constants.HF_HUB_CACHE
    return gpurun


def snapshot(name):
    try:
        return Path(hf_hub_download(name, "config.json")).parent
    except Exception as error:  # Which one depends on the client library underneath.
        pytest.skip(f"huggingface_hub cannot get {name}: {error}")


def photographs(folder):
    paths = []
    for i, size in enumerate([(333, 500), (640, 427), (150, 131), (224, 224)]):
        noise = np.random.default_rng(i).integers(0, 256, (size[0] // 9, size[1] // 9, 3), np.uint8)
        paths.append(str(folder / f"{i}.jpg"))
        Image.fromarray(noise).resize(size).filter(ImageFilter.SHARPEN).save(paths[-1])
    return paths


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "timm/resnet18.a1_in1k",
        "facebook/dinov2-small",
        pytest.param("google-bert/bert-base-uncased", marks=FULL),
        pytest.param("distilbert/distilbert-base-uncased", marks=FULL),
        pytest.param("FacebookAI/roberta-base", marks=FULL),
        pytest.param("FacebookAI/xlm-roberta-base", marks=FULL),
        pytest.param("microsoft/resnet-50", marks=FULL),
        pytest.param("timm/resnet50.a1_in1k", marks=FULL),
        pytest.param("google/vit-base-patch16-224", marks=FULL),
    ],
)
def test_outputs_are_those_of_the_models_own_library(gpurun, name):
    source = snapshot(name)
    of_text = "vocab_size" in json.loads((source / "config.json").read_text())
    inputs = TEXTS if of_text else photographs(gpurun.folder)
    with (gpurun.folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("input", "label"), *((x, "ab"[i % 2]) for i, x in enumerate(inputs))]
        )
    data = {"train": "rows.csv", "target": "label", "validation": "none"}
    data["text" if of_text else "image"] = {"column": "input"}
    model = {"pretrained": name, "freeze": "backbone"}
    run = gpurun.train(
        {"data": data, "model": model, "train": {"epochs": 1, "learning_rate": 1e-4}}
    )
    ours = probabilities(predict(gpurun, run, "rows.csv"), "ab")

    gpurun.run("export", run.folder, "-o", "exported", "--format", "huggingface")
    peer = Peer(gpurun.folder / "exported")
    theirs = peer.outputs(inputs).numpy()
    np.testing.assert_allclose(
        np.log(ours[:, 0] / ours[:, 1]), theirs[:, 0] - theirs[:, 1], atol=1e-4
    )

    # What was exported is the published model, but for its head.
    published = {w.astype(np.float32).tobytes() for w in weights_in(source).values()}
    new = [name for name, w in run.weights.items() if w.tobytes() not in published]
    assert all("classifier" in name or name.startswith("fc.") for name in new), new


@FULL
@pytest.mark.parametrize("with_train", [True, False])
@pytest.mark.parametrize(
    ("name", "split", "least"), [("sentiment", "validation", 0.85), ("flowers", "test", 0.8)]
)
def test_the_reference_jobs_reach_their_scores(gpurun, shared, name, split, least, with_train):
    job = yaml.safe_load((shared / f"jobs/{name}.yaml").read_text())
    snapshot(job["model"]["pretrained"])
    for key in {"train", split} & job["data"].keys():
        job["data"][key] = str(shared / "jobs" / job["data"][key])
    if not with_train:
        del job["train"]
    run = gpurun.train(job, deadline=3600)
    assert run.summary[split]["accuracy"] >= least - (0 if with_train else 0.02)
