"""`task: multilabel`: reading labels, training, scores, predictions and exports."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from sklearn import metrics

from agreement import assert_agree, assert_moved
from harness import RunFolder
from image_samples import write_classes
from predictions import BRIEF, SMALL, column, evaluate, predict
from small_models import Peer, Rows, probabilities, save_model, sgd_job
from test_export import assert_agrees, export

LABELS = ["=sum", "big one", "café"]
COLUMNS = {"target": LABELS}
LISTED = {"target": "tags"}


def labelled(rows=400, seed=0):
    """Inputs that take few values, so that rows tie. Some rows have no label, and some all."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"u": random.integers(5, size=rows), "v": random.choice([*"abc"], rows)})
    signals = [table.u - 2, 2 * (table.v == "a") - 1, table.u + 2 * (table.v == "b") - 4]
    noise = random.standard_normal((3, rows))
    return table.join(pd.DataFrame(np.transpose(signals + noise) > 0, columns=LABELS).astype(int))


def as_lists(table, write=";".join):
    lists = [[name for name in LABELS if row[name]] for _, row in table.iterrows()]
    return table.drop(columns=LABELS).assign(tags=[write(labels) for labels in lists])


def job_on(gpurun, table, **data):
    table.to_csv(gpurun.folder / "t.csv", index=False)
    data = {"train": "t.csv", "task": "multilabel"} | data
    return {"data": data, "model": SMALL, "train": BRIEF}


@pytest.mark.parametrize(("listed", "workers"), [(False, 1), (True, 3)])
def test_scores_equal_scikit_learns_and_answers_agree_everywhere(gpurun, listed, workers):
    form = as_lists if listed else pd.DataFrame
    test = labelled(211, seed=1)
    form(test).to_csv(gpurun.folder / "test.csv", index=False)
    job = job_on(gpurun, form(labelled()), test="test.csv", **(LISTED if listed else COLUMNS))
    run = gpurun.train(job, {"resources.workers": workers, "train.micro_batch": 1})
    assert run.summary["data"]["classes"] == LABELS
    assert run.summary["warnings"] == []
    assert set(run.summary["importance"]) == {"u", "v"}

    rows = predict(gpurun, run, "test.csv", "--exact")
    shares, truth = probabilities(rows, LABELS), test[LABELS].to_numpy()
    answers = pd.DataFrame(shares > 0.5, columns=LABELS).astype(int)
    if listed:
        assert column(rows) == list(as_lists(answers).tags)
        assert column(predict(gpurun, run, "test.csv", "--no-probabilities")) == [
            "'" + cell if cell.startswith("=") else cell for cell in column(rows)
        ]
        assert "" in column(rows)
    else:
        assert [[int(row[f"prediction_{n}"]) for n in LABELS] for row in rows] == (
            answers.to_numpy().tolist()
        )

    scores = run.summary["test"]
    assert evaluate(gpurun, run, "test.csv")["per_class"] == scores["per_class"]
    per_class = scores.pop("per_class")
    assert scores == pytest.approx(
        {
            "rows": len(test),
            "loss": metrics.log_loss(truth.ravel(), shares.ravel()),
            "accuracy": metrics.accuracy_score(truth, answers),
            "macro_f1": metrics.f1_score(truth, answers, average="macro"),
            "micro_f1": metrics.f1_score(truth, answers, average="micro"),
            "auc": metrics.roc_auc_score(truth, shares),
            "average_precision": metrics.average_precision_score(truth, shares),
        }
    )
    assert scores["auc"] > 0.85
    found = [
        [one[key] for one in per_class.values()] for key in ("precision", "recall", "f1", "rows")
    ]
    expected = metrics.precision_recall_fscore_support(truth, answers, average=None)
    np.testing.assert_allclose(found, expected)
    prior = np.broadcast_to(labelled()[LABELS].mean(), truth.shape)
    trivial = metrics.log_loss(truth.ravel(), prior.ravel())
    assert run.summary["baseline"]["test"]["loss"] == pytest.approx(trivial, rel=0.01)

    inputs = {"u": test.u.to_numpy(float), "v": test.v.to_numpy(object)}
    assert_agrees(export(gpurun, run.folder), inputs, rows)


@pytest.mark.parametrize("cards", [None, "h100,h100"])
def test_training_agrees_with_pytorch(gpurun, cards):
    table = labelled(96).assign(u=lambda rows: rows.u.map("u{}".format))
    job = job_on(gpurun, table, features=["u"], validation="none", **COLUMNS)
    torch.manual_seed(0)
    # Its rows are alike, since the order of the categories is gpurun's.
    twin = torch.nn.Linear(6, 3)
    twin.weight.data[:] = twin.weight.data[:, :1]
    start = {f"output.{name}": one.numpy().copy() for name, one in twin.state_dict().items()}
    safetensors.numpy.save_file(start, gpurun.folder / "start.safetensors")
    job["model"] = {"layers": [], "weights": "start.safetensors"}
    job["train"] = {"epochs": 20, "optimizer": "sgd", "learning_rate": 1, "precision": "fp32"}
    run = gpurun.simulate(cards).train(job, {"resources.device": "gpu"} if cards else {})

    with safetensors.safe_open(run.weights_file, "numpy") as file:
        (feature,) = json.loads(file.metadata()["preprocessing"])["features"]
    x = torch.eye(6)[[feature["categories"].index(value) for value in table.u]]
    y = torch.tensor(table[LABELS].to_numpy(), dtype=torch.float32)
    optimizer = torch.optim.SGD(twin.parameters(), lr=1)
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(twin(x), y).backward()
        optimizer.step()
    trained = {f"output.{name}": one.numpy() for name, one in twin.state_dict().items()}
    assert_moved(trained, start)
    assert_agree(run.weights, trained)


def test_every_way_to_write_the_labels_gives_the_same_weights(gpurun):
    table = labelled(120)
    words = table.replace(
        {"=sum": {0: "No", 1: "YES"}, "big one": {0: "False", 1: "True"}, "café": {1: "1.0"}}
    )
    shouted = as_lists(table)
    shouted.loc[:9, "tags"] = shouted.tags[:10].str.upper()
    forms = [
        (words, COLUMNS),
        (shouted, LISTED),
        (as_lists(table, ", ".join), LISTED),
        (as_lists(table, lambda labels: "|".join(2 * labels[::-1]) + "|"), LISTED),
        (as_lists(table, "/".join), LISTED | {"label_separator": "/"}),
        *((as_lists(table, write), LISTED) for write in (str, json.dumps, np.array)),
    ]
    quick = {"train.epochs": 1}
    expected = gpurun.train(job_on(gpurun, table, **COLUMNS), quick).weights
    for form, data in forms:
        run = gpurun.train(job_on(gpurun, form, **data), quick)
        assert run.summary["data"]["classes"] == LABELS
        np.testing.assert_equal(run.weights, expected)
    again = gpurun.train(run.folder / "job.yaml")
    assert again.weights_file.read_bytes() == run.weights_file.read_bytes()


def test_rows_with_unknown_labels_are_left_out(gpurun):
    table = labelled(100).astype(object)
    listed = as_lists(table)
    table.loc[:6, "café"] = ""
    listed.loc[:6, "tags"] = "NA"
    for form, data in ((table, COLUMNS), (listed, LISTED | {"missing": "NA"})):
        run = gpurun.train(job_on(gpurun, form, **data), {"train.epochs": 1})
        assert run.summary["data"]["train_rows"] + run.summary["data"]["validation_rows"] == 93
        assert evaluate(gpurun, run, "t.csv")["rows"] == 93
        assert len(predict(gpurun, run, "t.csv")) == 100
    listed.loc[8, "tags"] = "café;tea"
    listed.to_csv(gpurun.folder / "t.csv", index=False)
    assert (
        "t.csv:10: the label 'tea'" in gpurun.run("evaluate", run.folder, "t.csv", expect=2).stderr
    )


@pytest.mark.parametrize(
    ("cells", "settings", "said"),
    [
        ({"a": ["1", "0"], "b": ["0", "2"]}, {}, "t.csv:3: the label 'b' is '2' here"),
        ({"a": ["1", "0"], "b": ["yes", ""]}, {}, "'b' is either yes or empty"),
        ({"a": ["yes", "no"], "b": ["no", "yes"]}, {"data.task": "auto"}, "data.task: multilabel"),
        ({"a": ["x, y|z", "z"]}, {}, "data.label_separator"),
        ({"a": ["x y", "z"]}, {}, "data.label_separator"),
        ({"a": ["x;y", "NA"]}, {}, "t.csv:3: 'NA' in the target 'a'"),
        ({"a": ["[]", ""]}, {}, "no cell of 'a' has a label"),
        ({"a": ["x;y", "y"]}, {"train.class_weights": "balanced"}, "remove train.class_weights"),
        ({"a": ["x;y", "y"]}, {"train.loss": "mse"}, "remove train.loss"),
        ({"a": ["x", "y"]}, {"data.task": "auto", "data.label_separator": ";"}, "is for `task"),
        ({"a": ["x", "y"]}, {"data.task": "auto", "train.loss": "binary_cross_entropy"}, "labels"),
    ],
)
def test_what_is_unclear_is_refused(gpurun, cells, settings, said):
    table = pd.concat([pd.DataFrame(cells)] * 20).assign(u=np.linspace(0, 1, 40))
    job = job_on(gpurun, table, target=list(cells))
    assert said in gpurun.train(job, settings, expect=2).stderr


def test_starting_weights_keep_their_labels_by_name(gpurun):
    table = labelled()
    first = gpurun.train(job_on(gpurun, as_lists(table), **LISTED))
    job = job_on(gpurun, table, target=LABELS[:0:-1], ignore=LABELS[0])
    second = gpurun.train(job, {"model.weights": str(first.weights_file), "train.learning_rate": 0})
    np.testing.assert_equal(second.weights["output.weight"], first.weights["output.weight"][:0:-1])
    settings = {"model.weights": str(first.weights_file), "data.task": "regression"}
    assert "predict several labels" in gpurun.train(job, settings, expect=2).stderr


def test_folds_average_each_labels_probability(gpurun):
    table = labelled(150)
    run = gpurun.train(job_on(gpurun, as_lists(table), validation={"folds": 2}, **LISTED))
    held = pd.read_csv(run.folder / "out_of_fold.csv").to_dict("records")
    expected = metrics.roc_auc_score(table[LABELS], probabilities(held, LABELS))
    assert run.summary["validation"]["auc"] == pytest.approx(expected)
    rows = predict(gpurun, run, "t.csv")
    each = [predict(gpurun, RunFolder(run.folder / f"fold-{fold}"), "t.csv") for fold in (1, 2)]
    mean = np.mean([probabilities(own, LABELS) for own in each], axis=0)
    np.testing.assert_allclose(probabilities(rows, LABELS), mean, rtol=1e-5)
    inputs = {"u": table.u.to_numpy(float), "v": table.v.to_numpy(object)}
    assert_agrees(export(gpurun, run.folder), inputs, rows)


def test_images_have_labels_too(gpurun):
    paths = sorted(write_classes(gpurun.folder / "pictures").glob("*/*"))
    tags = [{"red": "warm;bright", "blue": "cold"}[path.parent.name] for path in paths]
    table = pd.DataFrame({"file": paths, "tags": tags})
    job = job_on(gpurun, table, image={"column": "file", "size": 8}, **LISTED)
    run = gpurun.train(job | {"model": {"layers": ["flatten"]}}, {"train.epochs": 40})
    assert evaluate(gpurun, run, "t.csv")["accuracy"] == 1
    assert "only a table" in gpurun.run("evaluate", run.folder, "pictures", expect=2).stderr


def test_a_fine_tuned_model_exports_as_transformers_multi_label_classifier(gpurun):
    rows = Rows("distilbert", gpurun.folder)
    table = pd.read_csv(rows.file, keep_default_na=False)
    table.assign(verdict=table.verdict + "|any").to_csv(rows.file, index=False)
    job = sgd_job(rows, save_model("distilbert", gpurun.folder / "model"), steps=3)
    run = gpurun.train(job, {"data.task": "multilabel"})
    gpurun.run("export", run.folder, "-o", "exported", "--format", "huggingface")
    peer = Peer(gpurun.folder / "exported")
    assert peer.model.config.problem_type == "multi_label_classification"
    ours = probabilities(predict(gpurun, run, rows.file), peer.labels)
    np.testing.assert_allclose(ours, peer.outputs(rows.inputs).sigmoid(), atol=1e-5)
