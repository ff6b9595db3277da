"""What a release has stored opens whole: its runs resume, and its models answer as they did."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from harness import RunFolder
from predictions import assert_alike, rows_of
from released.make import INPUTS, JOBS, PLACE, RELEASE
from resumable import index_of
from sweeps import record, trials
from test_export import assert_agrees, export

MODELS = ("table", "text", "image")


@pytest.fixture
def stored(gpurun):
    """Lays the release's files out in the current folder, which it returns."""
    shutil.copytree(RELEASE, gpurun.folder, symlinks=True, dirs_exist_ok=True)
    for path in [*gpurun.folder.rglob("*.yaml"), *gpurun.folder.rglob("*.json")]:
        path.write_text(path.read_text("utf-8").replace(PLACE, str(gpurun.folder)), "utf-8")
    return gpurun.folder


def as_newest(stored, state, kind):
    (stored / "runs" / kind).mkdir(parents=True)
    return (stored / state / kind).rename(stored / "runs" / kind / "001")


def assert_ends_as_released(folder, finished):
    """Up to the rounding of another processor."""
    run, unbroken = RunFolder(folder), RunFolder(RELEASE / "finished" / finished)
    assert run.summary["status"] == "finished"
    assert run.summary["steps"] == unbroken.summary["steps"]
    assert run.weights.keys() == unbroken.weights.keys()
    for name, tensor in unbroken.weights.items():
        np.testing.assert_allclose(run.weights[name], tensor, atol=1e-4)
    loss = unbroken.summary["validation"]["loss"]
    assert run.summary["validation"]["loss"] == pytest.approx(loss, rel=1e-3)


def expected_rows(kind):
    return rows_of((RELEASE / f"expected/{kind}.csv").read_text())


@pytest.mark.parametrize("kind", INPUTS)
def test_a_model_predicts_and_scores_as_it_did(gpurun, stored, kind):
    model = (f"finished/{kind}", INPUTS[kind])
    assert_alike(rows_of(gpurun.run("predict", *model).stdout), expected_rows(kind))
    scores = json.loads(gpurun.run("evaluate", *model, "--json").stdout)
    expected = json.loads((stored / f"expected/{kind}.json").read_text())
    for key in ("rows", "loss", "accuracy", "macro_f1"):
        assert scores[key] == pytest.approx(expected[key], rel=1e-5)
    assert len(rows_of(gpurun.run("predict", f"stopped/{kind}", model[1]).stdout)) == scores["rows"]


def graph_inputs(kind):
    if kind == "image":
        files = [RELEASE / row["file"] for row in expected_rows(kind)]
        return {"inputs": np.array([Image.open(file) for file in files])}
    table = pd.read_csv(RELEASE / INPUTS[kind])
    if kind == "text":
        # That release left the case of Polish letters alone.
        texts = [re.sub("[FΩ]", lambda m: m[0].lower(), note).split() for note in table["note"]]
        return {"tokens": np.array([[*words, ""][:6] for words in texts], object)}
    # And it passed over time zones.
    since = pd.to_datetime(table["when"].str[:19]) - pd.Timestamp(0, unit="s")
    numbers = {name: table[name].to_numpy(float) for name in ("amount", "weight")}
    return numbers | {
        "when": since.dt.total_seconds().to_numpy(),
        "town": table["town"].to_numpy(object),
    }


@pytest.mark.parametrize("kind", INPUTS)
def test_a_models_export_predicts_as_it_did(gpurun, stored, kind):
    session = export(gpurun, stored / "finished" / kind)
    assert_agrees(session, graph_inputs(kind), expected_rows(kind))


def test_every_run_is_listed_and_reported(gpurun, stored):
    for state in ("finished", "stopped"):
        for kind in JOBS:
            folder = stored / state / kind
            listed = json.loads(gpurun.run("status", folder, "--json").stdout)["runs"]
            assert state in [run["status"] for run in listed]
            gpurun.run("report", folder)
            assert f"<title>{kind} · {state}" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("kind", MODELS)
def test_a_stopped_run_resumes(gpurun, stored, kind):
    folder = as_newest(stored, "stopped", kind)
    step = RunFolder(folder).summary["steps"]
    assert f"from step {step} of" in gpurun.run(f"{kind}.yaml").stderr
    assert_ends_as_released(folder, kind)
    assert not folder.with_name("002").exists()
    assert_alike_roughly(rows_of(gpurun.run("predict", folder, INPUTS[kind]).stdout), kind)


def test_a_checkpoint_of_format_1_passes_on_its_history_and_its_rows(gpurun, stored):
    folder = as_newest(stored, "stopped", "image")
    earlier = RunFolder(folder).metrics
    (folder / "metrics.jsonl").unlink()
    gpurun.run("image.yaml", "--set", "checkpoint.keep=1")
    run, unbroken = RunFolder(folder), RunFolder(RELEASE / "finished/image")
    assert run.metrics[: len(earlier)] == earlier
    assert run.summary["workers"][0]["samples"] == unbroken.summary["workers"][0]["samples"]
    (checkpoint,) = (folder / "checkpoints").iterdir()
    assert index_of(checkpoint)["format"] == 2
    assert len((checkpoint / "history.jsonl").read_text().splitlines()) == len(unbroken.metrics)


@pytest.mark.parametrize("other", ["finished/text", "stopped/sweep/trial-001", "damaged"])
def test_a_foreign_or_damaged_checkpoint_of_format_1_is_set_aside(gpurun, stored, other):
    folder = as_newest(stored, "stopped", "table")
    (own,) = (folder / "checkpoints").iterdir()
    if other == "damaged":
        (folder / "checkpoints/step-00000200.safetensors").write_bytes(own.read_bytes()[:-1])
    else:
        shutil.copytree(stored / other / "checkpoints", own.parent, dirs_exist_ok=True)
    assert "from step 183 of" in gpurun.run("table.yaml").stderr
    assert len(list(own.parent.glob("*.damaged" if other == "damaged" else "*.foreign"))) == 1
    assert_ends_as_released(folder, "table")


def assert_alike_roughly(rows, kind):
    name = list(rows[0])[-1]
    expected = [float(row[name]) for row in expected_rows(kind)]
    assert [float(row[name]) for row in rows] == pytest.approx(expected, abs=1e-3)


def test_a_stopped_run_resumes_from_its_own_job(gpurun, stored):
    gpurun.run("stopped/table/job.yaml", "--output", "stopped/table")
    assert_ends_as_released(stored / "stopped/table", "table")


def test_a_finished_run_is_left_alone_or_extended(gpurun, stored):
    run = RunFolder(as_newest(stored, "finished", "table"))
    model, steps = run.weights_file.read_bytes(), run.summary["steps"]
    gpurun.run("table.yaml", "--resume")
    assert run.weights_file.read_bytes() == model
    gpurun.run("table.yaml", "--resume", "--set", "train.epochs=13")
    assert run.summary["steps"] == steps // 12 * 13
    assert (run.folder / f"model-step-{steps}.safetensors").read_bytes() == model
    assert not run.folder.with_name("002").exists()


@pytest.mark.parametrize("job", ["sweep.yaml", "runs/sweep/001/job.yaml"])
def test_a_stopped_sweep_resumes_and_its_waiting_trial_is_like_the_others(gpurun, stored, job):
    folder = as_newest(stored, "stopped", "sweep")
    first = (folder / "trial-001/summary.json").read_bytes()
    gpurun.run(job)
    assert (folder / "trial-001/summary.json").read_bytes() == first
    assert [trial.folder.name for trial in trials(folder)] == [f"trial-00{n}" for n in (1, 2, 3)]
    for trial in trials(folder):
        assert_ends_as_released(trial.folder, f"sweep/{trial.folder.name}")
    assert record(folder)["best"] == record(RELEASE / "finished/sweep")["best"]


def test_a_stopped_command_starts_again_in_its_folder(gpurun, stored):
    folder = as_newest(stored, "stopped", "command")
    gpurun.run("command.yaml")
    gpurun.run(folder / "job.yaml", "--resume")
    assert RunFolder(folder).summary["status"] == "finished"
    assert (folder / "starts").read_text().split() == ["13", "13"]
    assert not folder.with_name("002").exists()


def rules_of(folder):
    return json.loads((folder / "experiment.json").read_text()).get("rules", 1)


def test_a_plan_and_a_submission_are_for_the_stopped_run(gpurun, stored):
    folder = as_newest(stored, "stopped", "table")
    assert gpurun.plan(stored / "table.yaml")["data"] == RunFolder(folder).summary["data"]
    assert str(folder) in gpurun.run("submit", "table.yaml", "--dry-run").stdout


def test_a_run_keeps_its_rules_when_it_is_taken_up_twice(gpurun, stored):
    folder = as_newest(stored, "stopped", "table")
    gpurun.run("table.yaml", "--set", "train.max_steps=1000")
    gpurun.run("table.yaml", "--fresh", "--set", "train.seed=1", "--set", "train.max_steps=1")
    gpurun.run("table.yaml", "--resume")
    assert_ends_as_released(folder, "table")


@pytest.mark.parametrize(
    ("state", "change"),
    [("finished", []), ("stopped", ["--fresh"]), ("stopped", ["--set", "train.learning_rate=0.1"])],
)
def test_a_run_that_only_follows_one_has_the_current_rules(gpurun, stored, state, change):
    folder = as_newest(stored, state, "table")
    gpurun.run("table.yaml", *change)
    assert (rules_of(folder), rules_of(folder.with_name("002"))) == (1, 3)


@pytest.mark.parametrize("kind", ["table", "sweep"])
def test_other_data_does_not_go_on_with_a_stopped_run(gpurun, stored, kind):
    folder = as_newest(stored, "stopped", kind)
    rows = (stored / "orders.csv").read_bytes().splitlines(keepends=True)
    (stored / "orders.csv").write_bytes(b"".join(rows[:-1]))
    assert "put back the files" in gpurun.run(f"{kind}.yaml", "--output", folder, expect=2).stderr
    assert "put back the files" in gpurun.run(f"{kind}.yaml").stderr
    new = folder.with_name("002")
    assert rules_of(new / "trial-003" if kind == "sweep" else new) == 3


def test_a_report_leaves_out_the_values_of_env_that_the_job_has(gpurun, stored):
    gpurun.run("report", "finished/command")
    page = (stored / "finished/command/report.html").read_text("utf-8")
    assert "count.sh" in page
    assert JOBS["command"]["env"]["WORD"] not in page
