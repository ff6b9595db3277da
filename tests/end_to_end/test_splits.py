"""Which rows a holdout or a fold takes: copies, groups and strata."""

import json

import numpy as np
import pandas as pd
import pytest

from predictions import SMALL, predict


def run_on(gpurun, table, validation, model=SMALL, **data):
    table.to_csv(gpurun.folder / "rows.csv", index=False)
    data = {"train": "rows.csv", "target": "y", "validation": validation} | data
    return gpurun.train({"data": data, "model": model, "train": {"max_steps": 1}})


def folds_of(run):
    return pd.read_csv(run.folder / "out_of_fold.csv").fold


def reposted_reviews():
    """Of 100 texts, 40 come again with another date. The last rows have none."""
    random = np.random.default_rng(0)
    words = [f"word{number}" for number in range(30)]
    texts = [" ".join(random.choice(words, 12)) for _ in range(100)]
    reviews = texts + texts[:40] + [""] * 12
    posted = pd.date_range("2024-01-01", periods=len(reviews))
    return pd.DataFrame({"posted": posted, "review": reviews, "y": np.arange(len(reviews)) % 2})


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ({}, {}),
        ({"layers": [{"embedding": 4}, "global_max_pool"]}, {}),
        ({}, {"text": {"length": 8}}),
    ],
)
def test_the_copies_of_a_text_stay_together_whatever_their_dates(gpurun, model, data):
    folds = folds_of(run_on(gpurun, reposted_reviews(), {"folds": 2}, model, **data))
    assert list(folds[:40]) == list(folds[100:140])
    assert folds[140:].nunique() == 2, "empty texts are no copies"


def test_a_holdout_takes_both_copies_of_a_text_or_neither(gpurun):
    table = reposted_reviews()
    run = run_on(gpurun, table.assign(y=table.index), 0.3, {})
    (sample,) = json.loads((run.folder / "sample.json").read_text())["targets"]
    held = np.isin(table.index, np.round(sample["actual"]))
    assert held[:40].any()
    assert list(held[:40]) == list(held[100:140])


def test_the_spellings_of_a_group_are_in_one_fold(gpurun):
    names = [name for name in ("Anna", "Bob", "Cleo", "Dirk", "Eva", "Finn") for _ in range(10)]
    table = pd.DataFrame({"g": names, "x": np.arange(60) / 7, "y": np.arange(60) % 2})
    table.loc[::10, "g"] = table.g.str.lower()
    folds = folds_of(run_on(gpurun, table, {"folds": 3, "column": "g"}))
    assert set(folds.groupby(names).nunique()) == {1}


@pytest.mark.parametrize("arrays", [False, True])
def test_a_regressions_folds_share_each_part_of_its_range(gpurun, arrays):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=60), "y": random.lognormal(size=60)})
    np.save(gpurun.folder / "x.npy", table[["x"]].to_numpy())
    np.save(gpurun.folder / "y.npy", table.y.to_numpy())
    source = {"train": {"inputs": "x.npy", "targets": "y.npy"}, "target": []} if arrays else {}
    folds = folds_of(run_on(gpurun, table, {"folds": 3}, **source))
    by_rank = folds[table.y.argsort()].to_numpy().reshape(-1, 3)
    assert (np.sort(by_rank) == [1, 2, 3]).all()


def test_rare_labels_are_shared_by_the_folds_and_the_holdout(gpurun):
    rare = [f"rare{row % 8}" for row in range(32)]
    tags = [f"usual;{label}" for label in rare] + ["usual"] * 40 + [""] * 8
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=80), "y": tags})
    folds = folds_of(run_on(gpurun, table, {"folds": 2}, task="multilabel"))
    assert set(pd.crosstab(pd.Series(rare), folds[:32]).to_numpy().flat) == {2}
    held = run_on(gpurun, table, 0.25, task="multilabel").summary["validation"]["per_class"]
    assert {name: own["rows"] for name, own in held.items()} == dict.fromkeys(rare, 1) | {
        "usual": 18
    }


@pytest.mark.parametrize(("totals", "answered"), [("Total,{x},{y}", True), ("Total,{x}", False)])
def test_out_of_fold_has_the_rows_that_predict_has(gpurun, totals, answered):
    x = np.arange(30) ** 2
    lines = [f"n{row % 3},{x[row]},{3 * x[row]}" for row in range(30)]
    lines[4:4] = [",,", "n1,0,"]
    lines.append(totals.format(x=x.sum(), y=3 * x.sum()))
    (gpurun.folder / "rows.csv").write_text("\n".join(["name,x,y", *lines, ""]))
    data = {"train": "rows.csv", "target": "y", "validation": {"folds": 2}}
    run = gpurun.train({"data": data, "model": SMALL, "train": {"max_steps": 1}})
    folds = folds_of(run)
    assert len(folds) == 32 + answered
    if answered:  # It refuses a row that lacks cells.
        assert len(predict(gpurun, run, "rows.csv")) == len(folds)
    assert list(np.flatnonzero(folds.isna())) == [4, 5] + [32] * answered
