"""AUC, average precision, calibration and the trivial model equal scikit-learn's."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier, DummyRegressor

from predictions import BRIEF, SMALL, evaluate, predict, train_on_homes

CLASSES = {2: ["no", "yes"], 6: list("abcdef")}


def noisy_job(gpurun, classes, tested=None, **train):
    """Its inputs take few values, so many rows tie."""
    random = np.random.default_rng(classes)
    for name, rows in (("train", 500), ("test", 211)):
        x = random.integers(4, size=(rows, 2))
        level = x.sum(axis=1) + 1.5 * random.standard_normal(rows)
        y = np.array(CLASSES[classes])[np.clip((level * classes / 7).astype(int), 0, classes - 1)]
        table = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "y": y})
        kept = table if name == "train" or not tested else table[table.y.isin(tested)]
        kept.to_csv(gpurun.folder / f"{name}.csv", index=False)
    data = {"train": "train.csv", "test": "test.csv", "target": "y", "validation": 0.3}
    return {"data": data, "model": SMALL, "train": BRIEF | train}


def answers(gpurun, run):
    """The test rows' classes, and each class's probabilities."""
    table = pd.DataFrame(predict(gpurun, run, "test.csv", "--keep", "y"))
    names = run.summary["data"]["classes"]
    return table.y, pd.DataFrame({c: table[f"probability_{c}"].astype(float) for c in names})


def approx(value):
    return pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize(("classes", "workers"), [(2, 1), (2, 3), (6, 2)])
def test_they_equal_scikit_learns_with_ties_for_any_workers(gpurun, classes, workers):
    # Rows that are computed one by one get the same bits on every worker, and in `predict`.
    run = gpurun.train(noisy_job(gpurun, classes, micro_batch=1), {"resources.workers": workers})
    truth, shares = answers(gpurun, run)
    assert len(shares.drop_duplicates()) == 16
    judged = shares.yes if classes == 2 else shares
    positive = truth == "yes" if classes == 2 else pd.get_dummies(truth)
    for scores in (run.summary["test"], evaluate(gpurun, run, "test.csv")):
        assert scores["auc"] == approx(metrics.roc_auc_score(truth, judged, multi_class="ovr"))
        expected = metrics.average_precision_score(positive, judged)
        assert scores["average_precision"] == approx(expected)
        for name, own in scores["per_class"].items():
            assert own["auc"] == approx(metrics.roc_auc_score(truth == name, shares[name]))
            expected = metrics.average_precision_score(truth == name, shares[name])
            assert own["average_precision"] == approx(expected)
    assert f"AUC {run.summary['test']['auc']:.4f}" in run.stdout
    assert all("auc" in line for line in run.metrics if line["split"] != "train")

    sample = json.loads((run.folder / "sample.json").read_text())
    assert len(sample["roc"]) == (1 if classes == 2 else 4)
    for curve in sample["roc"]:
        name = curve["name"]
        area = metrics.auc(curve["false_positive_rate"], curve["true_positive_rate"])
        assert area == pytest.approx(run.summary["test"]["per_class"][name]["auc"], abs=0.005)
    hit = positive if classes == 2 else shares.idxmax(axis=1) == truth
    stated = judged if classes == 2 else shares.max(axis=1)
    observed, predicted = calibration_curve(hit, stated, n_bins=10, strategy="uniform")
    assert [one["observed"] for one in sample["calibration"]] == approx(list(observed))
    assert [one["predicted"] for one in sample["calibration"]] == pytest.approx(list(predicted))


@pytest.mark.parametrize("tested", [["a"], ["a", "c", "d"]])
def test_a_class_without_rows_is_left_out(gpurun, tested):
    run = gpurun.train(noisy_job(gpurun, 6, tested))
    scores = run.summary["test"]
    ranked = {name: own["auc"] for name, own in scores["per_class"].items() if "auc" in own}
    if len(tested) == 1:
        assert not ranked
        assert not {"auc", "average_precision"} & set(scores)
    else:
        assert list(ranked) == tested
        assert scores["auc"] == approx(np.mean(list(ranked.values())))


def test_the_trivial_model_is_scikit_learns_dummy(gpurun):
    job = noisy_job(gpurun, 6, epochs=1)
    run = gpurun.train(job, {"data.validation": "test.csv", "resources.workers": 2})
    train, test = (pd.read_csv(gpurun.folder / f"{name}.csv") for name in ("train", "test"))
    dummy = DummyClassifier().fit(train, train.y)
    shares, answered = dummy.predict_proba(test), dummy.predict(test)
    expected = {
        "rows": len(test),
        "loss": metrics.log_loss(test.y, shares),
        "accuracy": metrics.accuracy_score(test.y, answered),
        "macro_f1": metrics.f1_score(test.y, answered, average="macro"),
        "auc": 0.5,
        "average_precision": metrics.average_precision_score(pd.get_dummies(test.y), shares),
    }
    assert run.summary["baseline"] == dict.fromkeys(("validation", "test"), pytest.approx(expected))
    assert f"likeliest: loss {expected['loss']:.4g}, accuracy" in run.stdout

    run = train_on_homes(gpurun, "price", {"epochs": 1}, validation="none")
    train, test = (pd.read_csv(gpurun.folder / f"{name}.csv") for name in ("train", "test"))
    answered = DummyRegressor().fit(train, train.price).predict(test)
    ((split, scores),) = run.summary["baseline"].items()
    assert split == "test"
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(test.price, answered))
    assert scores["r2"] == pytest.approx(metrics.r2_score(test.price, answered), abs=1e-6)


@pytest.mark.parametrize(
    ("rare", "usual", "positive"),
    [("fraud", "legit", "fraud"), ("spam", "ham", "spam"), ("no", "Yes", "Yes"), ("0", "1", "1")],
)
def test_the_positive_class_is_the_yes_or_else_the_rarer(gpurun, rare, usual, positive):
    job = noisy_job(gpurun, 2, epochs=1, metric="average_precision")
    for name in ("train", "test"):
        table = pd.read_csv(gpurun.folder / f"{name}.csv")
        table["y"] = np.where((table.y == "yes") & (table.u > 1), rare, usual)
        table.to_csv(gpurun.folder / f"{name}.csv", index=False)
    run = gpurun.train(job)
    truth, shares = answers(gpurun, run)
    expected = metrics.average_precision_score(truth == positive, shares[positive])
    for scores in (run.summary["test"], evaluate(gpurun, run, "test.csv")):
        assert scores["positive_class"] == positive
        assert scores["average_precision"] == pytest.approx(expected)
    trivial = run.summary["baseline"]["test"]
    assert trivial["average_precision"] == approx((truth == positive).mean())
    assert f"AP {expected:.4f} for '{positive}'" in run.stdout
    assert (
        f"Test average precision for \u2018{positive}" in (run.folder / "report.html").read_text()
    )


def test_the_trivial_models_loss_is_the_least_under_the_jobs_weights(gpurun):
    job = noisy_job(gpurun, 6, epochs=1, class_weights="balanced")
    run = gpurun.train(job, {"data.validation": "test.csv"})
    train, test = (pd.read_csv(gpurun.folder / f"{name}.csv") for name in ("train", "test"))
    trivial = run.summary["baseline"]["test"]
    assert trivial["loss"] == pytest.approx(np.log(6))
    assert trivial["accuracy"] == approx((test.y == train.y.mode()[0]).mean())


@pytest.mark.parametrize(("metric", "target"), [("auc", "y"), ("r2", "v")])
def test_a_metric_that_the_validation_rows_cannot_give_is_refused(gpurun, metric, target):
    job = noisy_job(gpurun, 2, ["no"], metric=metric)
    pd.read_csv(gpurun.folder / "test.csv").assign(v=1).to_csv(
        gpurun.folder / "test.csv", index=False
    )
    task = "regression" if metric == "r2" else "classification"
    settings = {"data.validation": "test.csv", "data.target": target, "data.task": task}
    assert f"so they have no {metric}" in gpurun.train(job, settings, expect=2).stderr


def test_the_best_epoch_goes_by_the_jobs_metric_also_after_a_resume(gpurun):
    job = noisy_job(gpurun, 2, epochs=12, keep="best", metric="auc", learning_rate=0.3)
    run = gpurun.train(job)
    lines = [line for line in run.metrics if line["split"] == "validation"]
    best = max(lines, key=lambda line: (line["auc"], -line["loss"]))
    assert best != min(lines, key=lambda line: line["loss"])
    assert run.summary["kept_epoch"] == best["epoch"] < 12
    assert run.summary["validation"]["auc"] == best["auc"]
    assert "had the best validation auc" in run.stderr

    resumed = gpurun.train(job, {"train.epochs": best["epoch"], "data.test": "none"})
    sample = json.loads((resumed.folder / "sample.json").read_text())
    gpurun.run("job.yaml", "--output", resumed.folder, "--set", "data.test=none")
    assert resumed.summary["validation"] == run.summary["validation"]
    again = json.loads((resumed.folder / "sample.json").read_text())
    assert again == sample | {"steps": run.summary["steps"]}


def test_a_sweep_is_ranked_by_the_jobs_metric(gpurun):
    job = noisy_job(gpurun, 2, epochs=2, metric="average_precision")
    sweep = gpurun.train(job | {"sweep": {"train.learning_rate": [1e-6, 0.02, 1e-3]}})
    state = json.loads((sweep.folder / "sweep.json").read_text())
    assert state["ranked_by"] == {"split": "validation", "metric": "average_precision"}
    trials = sorted(state["trials"], key=lambda trial: trial["rank"])
    scores = [trial["validation"]["average_precision"] for trial in trials]
    assert scores[0] >= scores[1] >= scores[2] != scores[0]
    assert sweep.stdout.count("average_precision") == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"train.metric": "rmse"}, "rmse is for numbers"),
        ({"train.metric": "auc", "data.target": "u", "data.task": "regression"}, "for classes"),
        ({"train.metric": "auc", "data.validation": "none"}, "no validation rows"),
        ({"train.metric": "roc"}, "average_precision"),
    ],
)
def test_a_metric_that_the_run_lacks_is_refused(gpurun, settings, cause):
    assert cause in gpurun.train(noisy_job(gpurun, 2), settings, expect=2).stderr
