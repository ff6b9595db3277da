"""Tiny trained models, and ways to read what `predict` and `evaluate` print."""

import csv
import io
import json
import subprocess

import numpy as np
from PIL import Image

from harness import DEADLINE
from samples import write_reviews, write_table

SMALL = {"layers": [{"dense": {"units": 16, "activation": "tanh"}}]}
BRIEF = {"epochs": 8, "batch_size": 32, "learning_rate": 0.02}


def train_on_homes(gpurun, target="kind", train=None, **data):
    """A model of train.csv, whose test rows are in test.csv. Larger homes make some mistakes."""
    data = {
        "train": write_table(gpurun.folder / "train.csv"),
        "test": write_table(gpurun.folder / "test.csv", rows=203, seed=1, size_offset=20),
        "target": target,
        "features": ["size", "age", "district"],
    } | data
    return gpurun.train({"data": data, "model": SMALL, "train": BRIEF | (train or {})})


def train_on_reviews(gpurun, train="reviews.csv", **data):
    write_reviews(gpurun.folder / "reviews.csv")
    model = {"layers": [{"embedding": 8}, "global_max_pool"]}
    job = {"data": {"train": train} | data, "model": model, "train": BRIEF}
    return gpurun.train(job)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def column(rows, name="prediction"):
    return [row[name] for row in rows]


def predict(gpurun, run, *arguments):
    return rows_of(gpurun.run("predict", run.folder, *arguments).stdout)


def evaluate(gpurun, run, *arguments):
    return json.loads(gpurun.run("evaluate", run.folder, *arguments, "--json").stdout)


def piped(gpurun, content, *arguments, expect=0):
    """Runs the program with text or bytes on its standard input."""
    process = gpurun.start(*arguments, stdin=subprocess.PIPE, text=False, errors=None)
    given = content.encode() if isinstance(content, str) else content
    stdout, stderr = process.communicate(given, timeout=DEADLINE)
    assert process.returncode == expect, stderr
    return stdout.decode(), stderr.decode()


def accuracy(predicted, truth):
    return sum(a == b for a, b in zip(predicted, truth, strict=True)) / len(truth)


def assert_alike(rows, expected):
    """Equal but for the last bits of the probabilities, which go by a row's place in its batch."""
    assert column(rows) == column(expected)
    names = [name for name in expected[0] if name.startswith("probability_")]
    found, wanted = ([[float(row[n]) for n in names] for row in some] for some in (rows, expected))
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


def png_of(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def write_images(folder, x, labels):
    paths = [folder / str(label) / f"{i}.png" for i, label in enumerate(labels)]
    for path, pixels in zip(paths, x, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png_of(pixels))
    return [str(path.relative_to(folder.parent)) for path in paths]
