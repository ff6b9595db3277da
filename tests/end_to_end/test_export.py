"""Exports pass ONNX's checker, and ONNX Runtime agrees with `gpurun predict`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import yaml

from predictions import BRIEF, SMALL, predict, train_on_reviews, write_images
from samples import array_job, arrays
from scripts.commands import ROOT

FAMILIES = yaml.safe_load(Path(__file__).with_name("models.yaml").read_text())
MODELS = {f"{kind}-{name}": one for kind, all_ in FAMILIES.items() for name, one in all_.items()}
MODELS["dropout"] = {"input": "vector", "layers": [{"dense": 9}, {"dropout": 0.5}]}


def export(gpurun, model):
    path = gpurun.folder / "model.onnx"
    said = gpurun.run("export", model, "-o", path).stdout
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    for port in session.get_inputs():
        (line,) = [line for line in said.splitlines() if f" {port.name} " in line.split("[")[0]]
        assert f"[{', '.join(map(str, port.shape))}]" in line
    return session


def assert_agrees(session, inputs, rows):
    """For all rows at once, and for one alone."""
    classes = session.get_modelmeta().custom_metadata_map.get("classes")
    output = "probabilities" if classes else "prediction"
    if classes:
        names = [f"probability_{name}" for name in json.loads(classes)]
    else:
        names = [name for name in rows[0] if name.startswith("prediction")]
    expected = np.array([[float(row[name]) for name in names] for row in rows])
    assert expected.std(axis=0).max() > 1e-3, "the model hardly looks at its input"
    bound = 1e-4 * (1 if classes else expected.std())
    for count in (len(rows), 1):
        (found,) = session.run([output], {name: x[:count] for name, x in inputs.items()})
        np.testing.assert_allclose(found, expected[:count], rtol=0, atol=bound)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_layer(gpurun, name):
    x, y = arrays(MODELS[name]["input"])
    layers = MODELS[name]["layers"]
    run = gpurun.train(array_job(gpurun.folder, x, y, layers, optimizer="adam", learning_rate=2e-3))
    given = x.astype(np.int64) if x.dtype == np.int32 else x
    rows = predict(gpurun, run, "train-x.npy")
    assert_agrees(export(gpurun, run.folder), {"inputs": given}, rows)


def test_an_array_keeps_the_axes_that_it_was_saved_with(gpurun):
    x, y = arrays("pixels", "numbers")
    run = gpurun.train(array_job(gpurun.folder, x[..., None], y, ["flatten"], learning_rate=0.01))
    rows = predict(gpurun, run, "train-x.npy")
    assert_agrees(export(gpurun, run.folder), {"inputs": x[..., None]}, rows)
    alone = shutil.copy(run.weights_file, gpurun.folder / "alone.safetensors")
    assert_agrees(export(gpurun, alone), {"inputs": x}, rows)


def test_images_go_in_as_their_pixels(gpurun):
    x = np.random.default_rng(0).integers(256, size=(40, 9, 7, 3), dtype=np.uint8)
    files = write_images(gpurun.folder / "images", x, x[:, 0, 0, 0] % 2)
    data = {"train": "images", "image": {"size": [9, 7]}}
    layers = [{"conv2d": {"filters": 4, "kernel": 3}}, "flatten"]
    run = gpurun.train({"data": data, "model": {"layers": layers}, "train": BRIEF})
    assert_agrees(export(gpurun, run.folder), {"inputs": x}, predict(gpurun, run, *files))


def sales(seed, years, districts):
    random = np.random.default_rng(seed)
    rows = 500
    first, last = (pd.Timestamp(year, 1, 1).timestamp() for year in years)
    seconds = random.integers(first // 60, last // 60, rows) * 60.0
    size = random.normal(100, 30, rows).round(2)
    table = {
        "size": size,
        "serial": 1e9 + random.normal(0, 1, rows).round(3),
        "age": random.choice([np.nan, -200, *np.arange(0.5, 30)], rows),
        "sold": np.where(random.random(rows) < 0.05, np.nan, seconds),
        "district": random.choice(districts, rows).astype(object),
        "prediction": random.choice(["1", "2", "3"], rows).astype(object),
    }
    return table, {"kind": np.where(size > 100, "large", "small"), "price": 1.7e9 + size}


@pytest.mark.parametrize("model", [SMALL, {}], ids=["layers", "default"])
@pytest.mark.parametrize("target", ["kind", "price"])
def test_a_table_goes_in_as_its_raw_columns(gpurun, target, model):
    known = ["New Town", "süd", "west", "", "unsure"]
    training, answers = sales(0, (1890, 2110), known)
    new, _ = sales(1, (1890, 2110), [*known, "new town", "WEST", "West", "moon"])
    # Where the calendar's rules meet.
    days = [
        "1900-02-28",
        "1900-03-01",
        "1969-12-31 23:59",
        "2000-02-29",
        "2000-12-31",
        "2100-12-31",
    ]
    new["sold"][: len(days)] = [pd.Timestamp(day).timestamp() for day in days]
    for name, table in (("train", training | {target: answers[target]}), ("new", new)):
        frame = pd.DataFrame(table | {"sold": pd.to_datetime(table["sold"], unit="s")})
        frame.to_csv(gpurun.folder / f"{name}.csv", index=False)
    data = {
        "train": "train.csv",
        "target": target,
        "missing": {"age": [-200], "district": ["unsure"]},
        "types": {"prediction": "category"},
    }
    run = gpurun.train({"data": data, "model": model, "train": BRIEF})
    rows = predict(gpurun, run, "new.csv")
    if target == "price":
        new["prediction_input"] = new.pop("prediction")
    assert_agrees(export(gpurun, run.folder), new, rows)


def test_the_manuals_recipe_takes_codes_gaps_and_dates_declared_missing(gpurun, monkeypatch):
    random = np.random.default_rng(0)
    days = [*map(str, np.arange("2023-01-01", "2024-06-01", 9, "datetime64[D]")), "1900-01-01", ""]
    cells = {
        "store": ["4", "017", "250", ""],
        "country": ["NA", "None", " EU"],
        "when": [*days, *["1900-01-01"] * 9],
        "size": ["1.5", "7", "NA", "", "22.25"],
        "sales": random.uniform(0, 100, 50),
    }
    table = pd.DataFrame({name: random.choice(values, 300) for name, values in cells.items()})
    table.to_csv(gpurun.folder / "new.csv", index=False)
    data = {"train": "new.csv", "target": "sales", "missing": {"when": ["1900-01-01"]}}
    data["types"] = {"store": "category", "size": "number"}
    run = gpurun.train({"data": data, "model": SMALL, "train": BRIEF})
    gpurun.run("export", run.folder, "-o", "houses.onnx")

    monkeypatch.chdir(gpurun.folder)
    names = {}
    exec(re.search(r"```python(.*?)```", (ROOT / "docs/predict.md").read_text(), re.S)[1], names)
    assert list(names["inputs"]) == ["store", "country", "when", "size"]
    assert_agrees(names["session"], names["inputs"], predict(gpurun, run, "new.csv"))


@pytest.mark.parametrize("unit", ["word", "char"])
def test_a_text_goes_in_as_its_tokens(gpurun, unit):
    run = train_on_reviews(gpurun, target="mood", text={"column": "review", "unit": unit})
    texts = ["A superb, unheard-of film!", "dull", "it was quite " * 40 + "awful"]
    rows = predict(gpurun, run, *(word for text in texts for word in ("--text", text)))
    cut = list if unit == "char" else lambda text: re.findall(r"\w+(?:'\w+)*|\S", text.lower())
    session = export(gpurun, run.folder)
    longest = max(len(cut(text)) for text in texts)
    tokens = np.array([(cut(text) + [""] * longest)[:longest] for text in texts], object)
    assert_agrees(session, {"tokens": tokens}, rows)
    (short,) = session.run(None, {"tokens": np.array([cut(texts[1])], object)})
    assert short[0, 0] == pytest.approx(float(rows[1]["probability_glad"]), abs=1e-4)


def test_what_cannot_be_exported_is_refused_and_writes_nothing(gpurun):
    assert "no such run" in gpurun.run("export", "nowhere", "-o", "a.onnx", expect=2).stderr
    assert "end the name in .onnx" in gpurun.run("export", "latest", "-o", "a.pt", expect=2).stderr
    assert not list(gpurun.folder.glob("a.*"))
