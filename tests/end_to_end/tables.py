"""Made-up tables, and ways to train on them that keep every default of the data's reading."""

import json

import numpy as np
from safetensors import safe_open

from predictions import column, predict

QUICK = {"epochs": 1}


def write(gpurun, name, header, rows, delimiter=",", encoding="utf-8"):
    lines = [header, *(delimiter.join(map(str, row)) for row in rows)]
    (gpurun.folder / name).write_text("\n".join(filter(None, lines)) + "\n", encoding)
    return name


def long_enough(rows):
    """About 600 steps. On a table without noise, validation would go on improving for thousands."""
    return {"epochs": max(10, 600 // (1 + rows // 128))}


def learn(gpurun, header, rows, train=None, expect=0, **data):
    """Trains on the rows, whose target is `y`."""
    rows = list(rows)
    delimiter = ";" if ";" in header else ","
    data = {"train": write(gpurun, "t.csv", header, rows, delimiter), "target": "y"} | data
    job = {"data": data, "resources": {"device": "cpu", "threads": 1}}
    return gpurun.train(job | {"train": train or long_enough(len(rows))}, expect=expect)


def refusal(gpurun, header, rows, **data):
    run = learn(gpurun, header, rows, expect=2, **data)
    assert not run.folder.exists()
    return run.stderr


def answers(gpurun, run, text, *options):
    (gpurun.folder / "new.csv").write_text(text)
    return column(predict(gpurun, run, "new.csv", *options))


def numbers(gpurun, run, text):
    return [float(answer) for answer in answers(gpurun, run, text)]


def refused_input(gpurun, run, text):
    (gpurun.folder / "new.csv").write_text(text)
    return gpurun.run("predict", run.folder, "new.csv", expect=2).stderr


def rows_read(run):
    return run.summary["data"]["train_rows"] + run.summary["data"]["validation_rows"]


def metadata(run):
    with safe_open(run.weights_file, "numpy") as file:
        return json.dumps(file.metadata(), ensure_ascii=False)


def uniform(count, low=0, high=10, seed=0):
    return np.random.default_rng(seed).uniform(low, high, count).round(2).tolist()
