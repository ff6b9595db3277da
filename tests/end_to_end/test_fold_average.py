"""The one weights file of a job with folds predicts, and exports, the mean of their predictions."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from predictions import BRIEF, SMALL, piped, predict, rows_of, train_on_reviews, write_images
from samples import array_job, arrays
from small_models import Rows, save_model, sgd_job
from sweeps import trials
from test_export import assert_agrees, export

TWO = {"folds": 2}


def metadata(run):
    with safetensors.safe_open(run.weights_file, "numpy") as file:
        return file.metadata()


def numbers(rows):
    table = pd.DataFrame(rows)
    shares = table.filter(like="probability_")
    return (table.filter(like="prediction") if shares.empty else shares).to_numpy(float)


def assert_is_the_mean(gpurun, run, *inputs):
    """Returns the predictions of the file, which is alone."""
    own = [numbers(predict(gpurun, fold, *inputs)) for fold in trials(run.folder)]
    assert np.abs(own[0] - own[1]).max() > 1e-3
    alone = shutil.copy(run.weights_file, gpurun.folder / "alone.safetensors")
    for fold in trials(run.folder):
        shutil.rmtree(fold.folder)
    rows = rows_of(gpurun.run("predict", alone, *inputs).stdout)
    np.testing.assert_allclose(numbers(rows), np.mean(own, axis=0), rtol=1e-5, atol=1e-6)
    return rows


def train_on_a_table(gpurun, target):
    """Only one row has a `remark`, so one fold has no such input."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"remark": np.nan, "size": random.normal(100, 30, 120).round(2)})
    table.loc[5, "remark"] = 1.5
    table["sold"] = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(random.integers(900, size=120), "D")
    table["district"] = random.choice(["north", "south", "west"], 120)
    table["kind"] = np.where(table["size"] > 100, "large", "small")
    table["price"] = table["size"] * 2000 + random.normal(0, 3000, 120).round()
    table.to_csv(gpurun.folder / "sales.csv", index=False)
    data = {"train": "sales.csv", "target": target, "features": list(table)[:4], "validation": TWO}
    return table, gpurun.train({"data": data, "model": SMALL, "train": BRIEF})


@pytest.mark.parametrize("target", ["kind", "price"])
def test_a_table_whose_folds_take_different_columns(gpurun, target):
    table, run = train_on_a_table(gpurun, target)
    takes = ['"column":"remark"' in metadata(fold)["preprocessing"] for fold in trials(run.folder)]
    assert sorted(takes) == [False, True]
    rows = assert_is_the_mean(gpurun, run, "sales.csv")
    inputs = {name: table[name].to_numpy() for name in ("remark", "size")}
    inputs["district"] = table["district"].to_numpy(object)
    inputs["sold"] = table["sold"].map(pd.Timestamp.timestamp).to_numpy(float)
    session = export(gpurun, "alone.safetensors")
    assert_agrees(session, inputs, rows)
    assert "sold" in session.get_modelmeta().custom_metadata_map["dates"]


def test_texts_with_a_vocabulary_for_each_fold(gpurun):
    run = train_on_reviews(gpurun, target="mood", validation=TWO)
    texts = ["the plot was superb", "it was a dull story"]
    rows = assert_is_the_mean(gpurun, run, "--text", texts[0], "--text", texts[1])
    tokens = np.array([[*texts[0].split(), ""], texts[1].split()], object)
    assert_agrees(export(gpurun, run.folder), {"tokens": tokens}, rows)


def test_arrays_with_several_targets(gpurun):
    x, y = arrays("vector", "numbers")
    job = array_job(gpurun.folder, x, y, SMALL["layers"])
    run = gpurun.train(job, {"data.validation": TWO})
    errors = numbers(pd.read_csv(run.folder / "out_of_fold.csv")) - y
    assert run.summary["validation"]["mae"] == pytest.approx(np.abs(errors).mean(), 1e-5)
    rows = assert_is_the_mean(gpurun, run, "train-x.npy")
    assert_agrees(export(gpurun, run.folder), {"inputs": x}, rows)


def test_images_in_class_folders(gpurun):
    x = np.random.default_rng(0).integers(256, size=(30, 9, 7, 3), dtype=np.uint8)
    files = write_images(gpurun.folder / "images", x, x[:, 0, 0, 0] % 2)
    data = {"train": "images", "image": {"size": [9, 7]}, "validation": TWO}
    run = gpurun.train({"data": data, "model": {"layers": ["flatten"]}, "train": BRIEF})
    found = pd.read_csv(run.folder / "out_of_fold.csv")
    assert sorted(found["file"]) == sorted(files)
    held = found[found["fold"] == 2]
    own = predict(gpurun, trials(run.folder)[1], *held["file"])
    np.testing.assert_allclose(numbers(held), numbers(own), atol=1e-5)
    assert_agrees(
        export(gpurun, run.folder), {"inputs": x}, assert_is_the_mean(gpurun, run, *files)
    )


@pytest.mark.parametrize("more", [{}, {"model.lora": 2}], ids=["whole", "lora"])
def test_pretrained_models_share_their_tokenizer(gpurun, more):
    rows = Rows("distilbert", gpurun.folder)
    save_model("distilbert", gpurun.folder / "base")
    job = sgd_job(rows, gpurun.folder / "base", steps=4)
    run = gpurun.train(job, {"data.validation": TWO, "data.text.length": 19} | more)
    losses = [fold["loss"] for fold in run.summary["folds"]]
    assert run.summary["validation"]["loss"] == pytest.approx(np.mean(losses), 1e-5)
    assert sum(key.endswith("preprocessing") for key in metadata(run)) == 1
    assert_is_the_mean(gpurun, run, rows.file)


def test_a_pipe_is_answered_as_it_comes_however_long_it_is(gpurun):
    _, run = train_on_a_table(gpurun, "price")
    header, *lines = (gpurun.folder / "sales.csv").read_text().splitlines()
    expected = numbers(predict(gpurun, run, "sales.csv"))
    process = gpurun.start("predict", run.folder, "-", stdin=subprocess.PIPE)
    print(header, *lines[:3], sep="\n", file=process.stdin, flush=True)
    answers = [process.stdout.readline() for _ in range(4)][1:]
    for line in lines[3:6]:
        print(line, file=process.stdin, flush=True)
        answers.append(process.stdout.readline())
    gpurun.finish(process)
    np.testing.assert_allclose(np.array(answers, float), expected[:6, 0], rtol=1e-5)

    # More than is kept of a pipe.
    text = f"{header},filler\n" + "".join(f"{line},{'x' * 900}\n" for line in lines) * 220
    found = numbers(rows_of(piped(gpurun, text, "predict", run.folder, "-")[0]))
    np.testing.assert_allclose(found, np.tile(expected, (220, 1)), rtol=1e-5)


def test_what_needs_one_model_or_a_whole_file_says_so(gpurun):
    _, run = train_on_a_table(gpurun, "kind")
    start = {"model.weights": str(run.weights_file)}
    for refused in (
        gpurun.train(gpurun.folder / "job.yaml", start, expect=2),
        gpurun.run("export", run.folder, "-o", "out", "--format", "huggingface", expect=2),
    ):
        assert "such as fold-1/model.safetensors" in refused.stderr
    for change, message in [
        ({"gpurun_format": "average-2"}, "use the newer gpurun"),
        ({"folds": "3"}, "is damaged"),
        (
            {"fold.2.target": metadata(run)["target"].replace("large", "big")},
            "not predict the same",
        ),
    ]:
        safetensors.numpy.save_file(run.weights, gpurun.folder / "m.st", metadata(run) | change)
        assert message in gpurun.run("predict", "m.st", "sales.csv", expect=2).stderr
