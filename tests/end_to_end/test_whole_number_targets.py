"""A target with a few whole values is a quantity only where the table shows its order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris

from predictions import SMALL
from sweeps import trials

JOB = {"data": {"train": "t.csv", "target": "y"}, "train": {"max_steps": 2}}


def write_grades(gpurun, codes=range(7), *, by="number"):
    random = np.random.default_rng(0)
    x = random.standard_normal(600)
    grades = np.clip(np.round(1.2 * x + random.normal(3, 0.6, 600)), 0, 6).astype(int)
    shown = x.round(3) if by == "number" else [f"band{round(value)}" for value in x]
    table = pd.DataFrame({"x": shown, "noise": random.random(600), "y": np.array(codes)[grades]})
    table.to_csv(gpurun.folder / "t.csv", index=False)


def task_of(run):
    return run.resolved_job["data"]["task"]


@pytest.mark.parametrize("by", ["number", "category"])
def test_grades_are_numbers_and_the_same_under_other_codes_are_classes(gpurun, by):
    write_grades(gpurun, by=by)
    run = gpurun.train(JOB)
    assert task_of(run) == "regression"
    assert "are read as numbers" in run.stderr and "data.task: classification" in run.stderr
    write_grades(gpurun, [4, 0, 6, 2, 5, 1, 3], by=by)
    run = gpurun.train(JOB)
    assert task_of(run) == "classification"
    assert "are read as classes" in run.stderr and "data.task: regression" in run.stderr


@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_numbered_classes_stay_classes_also_when_sorted(gpurun, load):
    table = load(as_frame=True).frame.rename(columns={"target": "y"}).sort_values("y")
    table["day"] = pd.date_range("2020-01-01", periods=len(table))
    table.reset_index(drop=True).to_csv(gpurun.folder / "t.csv")
    assert task_of(gpurun.train(JOB)) == "classification"


@pytest.mark.parametrize(
    "settings",
    [
        {"data.task": "classification"},
        {"train.class_weights": "balanced"},
        {"train.metric": "accuracy"},
        {"model": SMALL},
    ],
)
def test_a_job_that_means_classes_gets_them(gpurun, settings):
    write_grades(gpurun)
    assert task_of(gpurun.train(JOB, settings)) == "classification"


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_starting_weights_keep_their_task(gpurun, task):
    write_grades(gpurun)
    first = gpurun.train(JOB, {"data.task": task})
    assert task_of(gpurun.train(JOB, {"model.weights": str(first.weights_file)})) == task


def test_folds_agree_and_a_sweep_must(gpurun):
    write_grades(gpurun)
    run = gpurun.train(JOB, {"data.validation.folds": 2})
    assert [task_of(fold) for fold in trials(run.folder)] == ["regression"] * 2
    job = gpurun.write_job(JOB | {"sweep": {"train.label_smoothing": [0, 0.1]}})
    for more in ([], ["--set", "data.types.noise=number"]):
        assert "set `data.task`" in gpurun.run(job, *more, expect=2).stderr
