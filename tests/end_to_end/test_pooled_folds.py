"""Folds are judged together: their trivial model, their warnings and their headline."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gpu_jobs import causes
from predictions import BRIEF, SMALL


def run_on(gpurun, table, validation, train, **data):
    pd.DataFrame(table).to_csv(gpurun.folder / "rows.csv", index=False)
    data = {"train": "rows.csv", "target": "y", "validation": validation} | data
    return gpurun.train({"data": data, "model": SMALL, "train": BRIEF | train})


def test_the_trivial_model_is_pooled_and_the_model_is_judged_once(gpurun):
    random = np.random.default_rng(0)
    groups = np.repeat([0, 10, 30], [20, 30, 40])
    y = pd.Series(groups + random.normal(size=90))
    table = {"g": groups, "x": random.normal(size=90), "y": y}
    run = run_on(gpurun, table, {"folds": 3, "column": "g"}, {"epochs": 1}, test="rows.csv")
    means = {group: y[groups != group].mean() for group in (0, 10, 30)}
    answers = {
        "validation": pd.Series(groups).map(means),
        "test": [np.mean([*means.values()])] * 90,
    }
    for split, answered in answers.items():
        trivial = run.summary["baseline"][split]
        assert trivial["r2"] == pytest.approx(metrics.r2_score(y, answered), abs=1e-5)
        assert trivial["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, answered), 1e-5)
    (warning,) = (one for one in run.summary["warnings"] if one["cause"] == "no_better_than_mean")
    assert f"R2 of {run.summary['test']['r2']:.3g}," in warning["message"]
    assert "epoch_chosen_on_fold" not in causes(run.summary, "notices")


def test_a_leak_shows_in_folds_that_are_each_too_small_for_it(gpurun):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(96, 7)), columns=list("abcdefg"))
    table["y"] = table.a + table.b
    table.to_csv(gpurun.folder / "rows.csv", index=False)
    data = {"train": "rows.csv", "target": "y", "validation": {"folds": 2}}
    linear = {"layers": [{"dense": 4}]}
    run = gpurun.train({"data": data, "model": linear, "train": BRIEF | {"epochs": 100}})
    assert causes(run.summary, "warnings") == ["target_leak"]
    assert "together give the target away" in run.stderr


def test_what_is_peculiar_to_folds_is_said(gpurun):
    table = {"x": np.random.default_rng(0).normal(size=61), "y": ["+ve", "-ve"] * 30 + ["odd"]}
    run = run_on(gpurun, table, {"folds": 2}, {"epochs": 20, "keep": "best", "metric": "auc"})
    warnings = {one["cause"]: one for one in run.summary["warnings"]}
    assert "one fold holds out all rows" in warnings["class_not_trained"]["remedy"]
    assert "in out_of_fold.csv, a leading apostrophe" in warnings["cells_guarded"]["message"]
    assert "epoch_chosen_on_fold" in causes(run.summary, "notices")
    assert "scores are too good" in run.stdout
    page = (run.folder / "report.html").read_text()
    assert "Mean AUC" in page
    assert "Mean accuracy" not in page
