"""Texts and an image are inputs beside a table's numbers, categories and dates."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from agreement import assert_agree
from predictions import SMALL, column, evaluate, predict, write_images
from resumable import assert_identical, cut_at, run_in
from small_models import Peer, save_model
from sweeps import trials
from test_export import assert_agrees, export
from test_fold_average import assert_is_the_mean

FEW_STEPS = {"max_steps": 12, "batch_size": 23, "learning_rate": 0.02}
TINY = {"layers": [{"ensemble": {"members": 2, "layers": 1, "units": 8}}]}


def write_products(gpurun, rows=600, *, images=False):
    """Each column but `noise` adds to `y`. The word w1 counts one way in each text."""
    random = np.random.default_rng(0)
    signs = random.choice([-1, 1], (5, rows))

    def texts(signs):
        fillers = ([f"w{i}" for i in random.integers(4, 33, random.integers(3, 7))] for _ in signs)
        return [
            " ".join([*f, "w1" if s > 0 else "w2"]) for f, s in zip(fillers, signs, strict=True)
        ]

    table = pd.DataFrame({"pros": texts(signs[0]), "cons": texts(-signs[1])})
    table["size"] = (signs[2] + random.normal(0, 0.1, rows)).round(3)
    table["town"] = np.where(signs[3] > 0, "ash", "elm")
    table["noise"] = random.random(rows).round(3)
    if images:
        # Their bytes are no multiple of four.
        pixels = random.integers(0, 90, (rows, 5, 5, 3)) + 80 * (1 + signs[4])[:, None, None, None]
        table["photo"] = write_images(gpurun.folder / "photos", pixels.astype("u1"), [0] * rows)
    table["y"] = signs[: 4 + images].sum(0) + random.normal(0, 0.1, rows).round(3)
    table.loc[3, "cons"] = ""
    table.to_csv(gpurun.folder / "t.csv", index=False)
    return table, {"train": "t.csv", "target": "y"}


def tokens_of(texts):
    cut = [re.findall(r"\w+(?:'\w+)*|\S", text.lower()) for text in texts]
    return np.array([words + [""] * (max(map(len, cut)) - len(words)) for words in cut], object)


def onnx_inputs(table, texts=("pros", "cons")):
    inputs = {name: tokens_of(table[name]) for name in texts}
    inputs |= {name: table[name].to_numpy() for name in ("size", "noise")}
    return inputs | {"town": table["town"].to_numpy(object)}


def pixels_of(gpurun, table):
    return np.stack([np.array(Image.open(gpurun.folder / path)) for path in table["photo"]])


def assert_learnt(run, *columns):
    """Without one of them, a fifth of the variance or more would be left."""
    assert run.summary["validation"]["r2"] > 0.88
    rises = dict(run.summary["importance"])
    assert abs(rises.pop("noise")) < 0.05 < min(rises.values())
    assert sorted(rises) == sorted(columns)


def test_two_texts_beside_other_columns(gpurun):
    table, data = write_products(gpurun)
    run = gpurun.train({"data": data | {"test": "t.csv"}, "train": {"epochs": 40}})
    assert_learnt(run, "pros", "cons", "size", "town")
    assert evaluate(gpurun, run, "t.csv")["loss"] == pytest.approx(
        run.summary["test"]["loss"], 1e-3
    )
    # A word that recurs, unknown words, and more terms than a record has room for.
    table.loc[0, "pros"] = "W1, w1 w1 unheard-of! w2"
    table.loc[1, "pros"] = " ".join(table["pros"][2:30])
    table.to_csv(gpurun.folder / "new.csv", index=False)
    assert_agrees(export(gpurun, run.folder), onnx_inputs(table), predict(gpurun, run, "new.csv"))
    said = gpurun.run("predict", run.folder, "--text", "w1", expect=2).stderr
    assert "give a table with the columns 'pros', 'cons'" in said


def test_a_text_alone_is_learnt_as_well_as_by_logistic_regression(gpurun):
    random = np.random.default_rng(0)
    words = random.zipf(1.3, (2400, 12)) % 300
    scores = random.standard_normal(300)[words].sum(1)
    table = pd.DataFrame({"text": [" ".join(f"w{i}" for i in row) for row in words]})
    table["y"] = np.where(scores + random.logistic(size=2400) > np.median(scores), "up", "down")
    train, test = table[:1200], table[1400:]
    splits = {"train": train, "validation": table[1200:1400], "test": test}
    for name, rows in splits.items():
        rows.to_csv(gpurun.folder / f"{name}.csv", index=False)
    run = gpurun.train({"data": {name: f"{name}.csv" for name in splits} | {"target": "y"}})
    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit(train["text"])
    peer = LogisticRegression().fit(terms.transform(train["text"]), train["y"])
    answers = peer.predict_proba(terms.transform(test["text"]))
    assert run.summary["test"]["loss"] < log_loss(test["y"], answers)

    (gpurun.folder / "lines.txt").write_text("\n".join(test["text"]))
    rows = predict(gpurun, run, "lines.txt")
    assert column(rows) == column(predict(gpurun, run, "test.csv"))
    assert_agrees(export(gpurun, run.folder), {"tokens": tokens_of(test["text"])}, rows)


def test_texts_in_class_folders_are_bags_too(gpurun):
    table, _ = write_products(gpurun, 300)
    for i, text in enumerate(table["pros"]):
        file = gpurun.folder / "texts" / ("good" if text.endswith(" w1") else "bad") / f"{i}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    run = gpurun.train({"data": {"train": "texts"}, "train": {"epochs": 40}})
    assert "columns.terms" in run.weights
    assert evaluate(gpurun, run, "texts")["accuracy"] == 1
    assert gpurun.train(run.folder / "job.yaml").summary["validation"] == run.summary["validation"]


@pytest.mark.parametrize(
    "text",
    [
        lambda i: f"{('good', 'poor')[i % 2]} item{i}",
        lambda i: f"这个{'好坏'[i % 2]}{chr(0x4E00 + i)}东西",
        lambda i: f"it was {('good', 'poor')[i % 2]} on day{i}" if i < 40 else "no comment given",
    ],
    ids=["title", "chinese", "placeholder"],
)
def test_short_or_scarce_texts_are_not_lost(gpurun, text):
    table = pd.DataFrame({"note": map(text, range(130)), "y": ["a", "b"] * 65})
    table.assign(size=np.arange(130) % 7).to_csv(gpurun.folder / "t.csv", index=False)
    run = gpurun.train({"data": {"train": "t.csv", "target": "y"}, "train": FEW_STEPS})
    assert "columns.terms" in run.weights


def test_its_weights_start_a_model_with_more_classes(gpurun):
    table, data = write_products(gpurun, 90)
    job = {"data": data, "train": FEW_STEPS}
    for classes in ("ab", "abc"):
        table.assign(y=np.resize(list(classes), 90)).to_csv(gpurun.folder / "t.csv", index=False)
        run = gpurun.train(job)
        assert len(run.weights["columns.scores"]) == len(classes)
        job["model"] = {"weights": str(run.weights_file)}


def test_images_that_cannot_be_used_are_not_dropped(gpurun):
    table, data = write_products(gpurun, 40, images=True)
    job = gpurun.write_job({"data": data})
    table.assign(back=table["photo"]).to_csv(gpurun.folder / "t.csv", index=False)
    assert "'photo' and 'back' both name image files" in gpurun.run(job, expect=2).stderr
    table.loc[2, "photo"] = "NA"
    table.to_csv(gpurun.folder / "t.csv", index=False)
    assert "t.csv:4: the row has no path in 'photo'" in gpurun.run(job, expect=2).stderr


def test_a_text_cannot_be_the_only_input_beside_another(gpurun):
    _, data = write_products(gpurun, 40)
    job = gpurun.write_job({"data": data | {"text": {"column": "pros"}, "types": {"cons": "text"}}})
    assert "give both columns that type" in gpurun.run(job, expect=2).stderr


def test_own_layers_take_a_text_only_if_it_has_the_type(gpurun):
    _, data = write_products(gpurun, 100)
    job = {"data": data, "model": SMALL, "train": FEW_STEPS}
    assert "columns.terms" not in gpurun.train(job).weights
    assert "columns.terms" in gpurun.train(job, {"data.types.pros": "text"}).weights


def test_a_word_of_one_row_is_not_stored(gpurun):
    table, data = write_products(gpurun, 100)
    table.loc[::10, "pros"] += [f" secret{i} secret{i} common" for i in range(10)]
    table.to_csv(gpurun.folder / "t.csv", index=False)
    stored = gpurun.train({"data": data, "train": FEW_STEPS}).weights_file.read_bytes()
    assert b"common" in stored and b"secret" not in stored


def test_a_run_from_before_inputs_were_mixed_goes_on(gpurun):
    _, data = write_products(gpurun, 100)
    job = {"data": data | {"features": ["pros"]}, "train": FEW_STEPS}
    job["checkpoint"] = {"every": "5 steps", "keep": 10}
    unbroken = gpurun.train(job, {"data.text.unit": "word"})
    folder = cut_at(unbroken, 5)
    for file in [folder / "experiment.json", *folder.glob("checkpoints/*/index.json")]:
        file.write_text(re.sub(r'"rules": ?3', '"rules": 2', file.read_text()))
    gpurun.run(gpurun.write_job(job), "--output", folder)
    assert json.loads((folder / "experiment.json").read_text())["rules"] == 2
    assert (folder / "model.safetensors").read_bytes() == unbroken.weights_file.read_bytes()


def test_an_image_beside_texts_and_other_columns(gpurun):
    table, data = write_products(gpurun, 400, images=True)
    run = gpurun.train({"data": data, "train": {"epochs": 40, "batch_size": 32}})
    assert_learnt(run, "photo", "pros", "cons", "size", "town")
    inputs = onnx_inputs(table) | {"inputs": pixels_of(gpurun, table)}
    assert_agrees(export(gpurun, run.folder), inputs, predict(gpurun, run, "t.csv"))
    said = gpurun.run("predict", run.folder, table["photo"][0], expect=2).stderr
    assert "give a table with the columns" in said
    still = {"train.max_steps": 1, "train.learning_rate": 1e-9}
    later = gpurun.train({"data": data, "model": {"weights": str(run.weights_file)}}, still)
    assert later.summary["validation"]["r2"] == pytest.approx(run.summary["validation"]["r2"], 1e-3)


def test_a_pretrained_model_takes_two_texts_beside_the_other_columns(gpurun):
    table, data = write_products(gpurun, 200)
    table["y"] = np.where(
        table["size"] > 0, "good", np.where(table["town"] == "ash", "fair", "bad")
    )
    table.to_csv(gpurun.folder / "t.csv", index=False)
    folder = save_model("bert", gpurun.folder / "bert")
    run = gpurun.train({"data": data, "model": {"pretrained": str(folder), "lora": 2}})
    assert run.summary["validation"]["accuracy"] == 1
    ranked = list(run.summary["importance"])
    assert ranked[:2] == ["size", "town"] and "pros + cons" in ranked
    pairs = Peer(folder).preparer(
        list(table["pros"]), list(table["cons"]), padding=True, return_tensors="np"
    )
    inputs = onnx_inputs(table, texts=()) | dict(pairs)
    rows = [row for i, row in enumerate(predict(gpurun, run, "t.csv")) if i != 3]
    inputs = {name: np.delete(x, 3, 0) for name, x in inputs.items()}
    assert_agrees(export(gpurun, run.folder), inputs, rows)
    said = gpurun.run("export", run.folder, "-o", "hf", "--format", "huggingface", expect=2).stderr
    assert "also takes other columns" in said


def test_a_pretrained_text_model_says_why_it_leaves_out_images(gpurun):
    _, data = write_products(gpurun, 90, images=True)
    model = {"pretrained": str(save_model("bert", gpurun.folder / "bert"))}
    plan = gpurun.run("plan", gpurun.write_job({"data": data, "model": model}))
    assert "'photo' (images, which a model for text does not take)" in plan.stdout + plan.stderr


def job_of(gpurun, model):
    _, data = write_products(gpurun, 90, images=model in ("images", "resnet"))
    job = {"data": data, "train": FEW_STEPS | {"optimizer": "sgd", "precision": "fp32"}}
    if model == "bert":
        data["types"] = {"pros": "text"}
    if model in ("bert", "resnet"):
        job["model"] = {"pretrained": str(save_model(model, gpurun.folder / model))}
    return job | ({"model": TINY} if model == "ensemble" else {})


@pytest.mark.parametrize("model", ["ensemble", "bert", "images", "resnet"])
def test_it_resumes_and_its_job_repeats_it(gpurun, model):
    run = gpurun.train(job_of(gpurun, model) | {"checkpoint": {"every": "5 steps", "keep": 10}})
    assert "columns.terms" in run.weights
    again = gpurun.train(run.folder / "job.yaml")
    assert again.weights_file.read_bytes() == run.weights_file.read_bytes()
    assert_identical(run_in(gpurun, cut_at(run, 5)), run)


@pytest.mark.parametrize("model", ["ensemble", "bert", "images"])
def test_folds(gpurun, model):
    run = gpurun.train(job_of(gpurun, model), {"data.validation.folds": 2})
    held = pd.read_csv(run.folder / "out_of_fold.csv")
    first = trials(run.folder)[0]
    own = np.array(column(predict(gpurun, first, "t.csv")), float)
    np.testing.assert_allclose(
        held["prediction"][held["fold"] == 1], own[held["fold"] == 1], 0, 1e-4
    )
    rows = assert_is_the_mean(gpurun, run, "t.csv")
    if model == "ensemble":
        table = pd.read_csv(gpurun.folder / "t.csv", keep_default_na=False)
        assert_agrees(export(gpurun, "alone.safetensors"), onnx_inputs(table), rows)


@pytest.mark.parametrize("model", ["ensemble", "bert"])
def test_the_hardware_does_not_change_it(gpurun, model):
    job = job_of(gpurun, model)

    def learnt(settings):
        weights = gpurun.train(job, settings).weights
        return {name: w for name, w in weights.items() if not name.endswith("knots")}

    reference = learnt({"resources.workers": 1})
    assert_agree(learnt({"resources.workers": 2, "train.micro_batch": 5}), reference)
    gpurun.simulate("h100")
    assert_agree(learnt({"resources.device": "gpu"}), reference)
    in_bf16 = learnt({"resources.device": "gpu", "train.precision": "bf16"})
    assert_agree(in_bf16, reference, tolerance=5e-2)


@pytest.mark.parametrize(
    ("types", "said"),
    [
        ({"y": "text"}, "the target 'y' cannot be a text or an image"),
        ({"photo": "image", "town": "image"}, "a model takes one such column"),
        ({"town": "image"}, "none of the files in the column 'town' exists"),
    ],
)
def test_types_that_cannot_be(gpurun, types, said):
    _, data = write_products(gpurun, 30, images=True)
    job = gpurun.write_job({"data": data | {"types": types}})
    assert said in gpurun.run(job, expect=2).stderr
