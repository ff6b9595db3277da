"""`data.validation.folds`: the runs, their predictions, and the other commands on them."""

import json
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gpu_jobs import FOUR, causes
from harness import DEADLINE, RunFolder, summary_of
from live_run import await_first_step, install_with_trainer, processes_of
from mirrors import copies, lose_the_disk
from predictions import BRIEF, SMALL, evaluate, predict
from samples import write_table
from scripts.processes import wait_until
from sweeps import record, trials
from tables import metadata

KINDS = ["flat", "house", "villa"]
SHARES = [f"probability_{kind}" for kind in KINDS]


def homes(gpurun, folds=3, target="kind", rows=150, **train):
    """The classes overlap, so that the folds' scores differ."""
    path = gpurun.folder / "homes.csv"
    write_table(path, rows)
    table = pd.read_csv(path)
    table["size"] = (table["size"] + np.random.default_rng(0).normal(0, 30, rows)).round(2)
    table.to_csv(path, index=False)
    data = {"train": path.name, "target": target, "features": ["size", "age", "district"]}
    data["validation"] = {"folds": folds}
    return {"data": data, "model": SMALL, "train": BRIEF | {"epochs": 3} | train}


def table_of(gpurun):
    return pd.read_csv(gpurun.folder / "homes.csv")


def out_of_fold(folder):
    return pd.read_csv(folder / "out_of_fold.csv")


def results(folder):
    return [(folder / name).read_bytes() for name in ("model.safetensors", "out_of_fold.csv")]


def test_each_row_is_predicted_by_the_fold_that_did_not_see_it(gpurun):
    job = homes(gpurun)
    job["data"]["test"] = write_table(gpurun.folder / "test.csv", rows=70, seed=1, size_offset=20)
    run = gpurun.train(job)
    table, found, summary = table_of(gpurun), out_of_fold(run.folder), run.summary
    assert list(found) == ["fold", "prediction", *SHARES]
    counts = pd.crosstab(table["kind"], found["fold"])
    assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 1

    for entry, fold in zip(summary["folds"], trials(run.folder), strict=True):
        held = found["fold"] == entry["fold"]
        own = pd.DataFrame(predict(gpurun, fold, "homes.csv"))[SHARES].astype("float32")
        np.testing.assert_allclose(found[held][SHARES], own[held], rtol=1e-4)
        assert entry["rows"] == held.sum() == len(table) - fold.summary["data"]["train_rows"]
        assert entry["loss"] == pytest.approx(
            metrics.log_loss(table["kind"][held], own[held]), 1e-4
        )
        reported = {k: v for k, v in fold.summary["validation"].items() if isinstance(v, float)}
        assert reported.items() <= entry.items()
        assert reported.keys() == summary["mean"].keys()
    scores = pd.DataFrame(summary["folds"])[list(summary["mean"])]
    assert summary["mean"] == pytest.approx(scores.mean().to_dict())
    assert summary["deviation"] == pytest.approx(scores.std().to_dict())
    assert summary["validation"]["accuracy"] == (found["prediction"] == table["kind"]).mean()
    assert summary["validation"]["loss"] == pytest.approx(
        metrics.log_loss(table["kind"], found[SHARES].astype("float32")), 1e-4
    )
    assert summary["validation"]["auc"] == pytest.approx(
        metrics.roc_auc_score(table["kind"], found[SHARES], multi_class="ovr")
    )
    rises = pd.DataFrame(fold.summary["importance"] for fold in trials(run.folder))
    assert summary["importance"] == pytest.approx(rises.mean().to_dict())
    assert summary["baseline"]["validation"]["loss"] > summary["validation"]["loss"]
    assert summary["test"] == evaluate(gpurun, run, "test.csv")
    assert summary["test"]["loss"] < np.mean(
        [f.summary["test"]["loss"] for f in trials(run.folder)]
    )
    assert run.stdout.count(" trained 300 rows on ") == 3

    listed = json.loads(gpurun.run("status", run.folder, "--json").stdout)["runs"]
    assert listed[0]["folds"] == {"total": 3, "finished": 3, "failed": 0}
    assert "fold 3 finished after" in gpurun.run("logs", run.folder).stdout


def test_a_fold_fits_nothing_to_the_rows_that_it_is_scored_on(gpurun):
    job = homes(gpurun, target="price")
    # Without groups, other prices would give other folds.
    job["data"]["validation"]["column"] = "owner"
    table_of(gpurun).assign(owner=np.arange(150) % 30).to_csv(
        gpurun.folder / "homes.csv", index=False
    )
    before = gpurun.train(job)
    table, found = table_of(gpurun), out_of_fold(before.folder)
    assert before.summary["validation"]["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(table["price"], found["prediction"]), 1e-5
    )
    assert len({json.loads(metadata(fold))["preprocessing"] for fold in trials(before.folder)}) == 3

    held = found["fold"] == 2
    table.loc[held, ["size", "age", "price"]] *= 3
    table.loc[held, "district"] = "east"
    table.to_csv(gpurun.folder / "homes.csv", index=False)
    after = gpurun.train(job, {"data.validation.fold": 2})
    assert after.summary["validation"]["loss"] > 2 * before.summary["folds"][1]["loss"]
    assert after.weights_file.read_bytes() == trials(before.folder)[1].weights_file.read_bytes()


def test_groups_stay_whole_and_rows_without_a_target_keep_their_place(gpurun):
    job = homes(gpurun)
    table = table_of(gpurun)
    table["owner"] = [f"owner {row % 11}" for row in range(len(table))]
    table.loc[[0, 40, 149], "kind"] = None
    table.loc[7, "kind"] = "barn"
    table.to_csv(gpurun.folder / "homes.csv", index=False)
    run = gpurun.train(job, {"data.validation.column": "owner"})
    found = out_of_fold(run.folder)
    assert list(found["prediction"].isna()) == list(table["kind"].isna())
    assert set(found.groupby(table["owner"])["fold"].nunique()) == {1}
    assert run.summary["validation"]["rows"] == 147
    assert causes(run.summary, "warnings").count("class_not_in_every_fold") == 1
    assert "has never seen it" in run.stderr


def test_the_copies_of_a_row_are_in_one_fold(gpurun):
    job = homes(gpurun, folds=2, rows=60)
    pd.concat([table_of(gpurun)] * 2).to_csv(gpurun.folder / "homes.csv", index=False)
    folds = out_of_fold(gpurun.train(job).folder)["fold"]
    assert list(folds[:60]) == list(folds[60:])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.validation.folds": 1}, "from 2 to 50"),
        ({"data.validation.folds": 21}, "the data has 20 rows, and each of 21 folds needs one"),
        ({"data.validation": {"folds": 4, "column": "district"}}, "set `folds: 3`"),
        ({"data.validation.fraction": 0.2}, "only for one split"),
        ({"data.validation.by": "last"}, "would train on the future"),
        ({"data.validation.fold": 4}, "there are only 3 folds"),
        ({"resources.device": "fastest"}, "`folds` give each device a run"),
        ({"sweep": {"train.seed": [1, 2]}, "checkpoint.mirror": "m"}, "not the folds of trials"),
        ({"data.task": "language_model", "data.target": [], "data.features": []}, "has none"),
    ],
)
def test_what_folds_cannot_do_is_refused_before_anything_starts(gpurun, settings, message):
    run = gpurun.train(homes(gpurun, rows=20), settings, expect=2)
    assert run.stderr.count(message) == 1
    assert not run.folder.exists()


def test_five_folds_use_four_gpus_and_resume_after_a_kill(gpurun):
    job = homes(gpurun, folds=5, rows=80, precision="fp32")
    path = gpurun.write_job(job | {"checkpoint": {"every": "1 step"}})
    plan = gpurun.simulate(FOUR).plan(path)
    assert (plan["folds"], len(plan["slots"]), plan["data"]["validation_rows"]) == (5, 4, 16)
    unbroken = gpurun.train(path)
    assert unbroken.stderr.partition(" finished after")[0].count(" starts on GPU") == 4
    workers = unbroken.summary["workers"]
    assert len({worker["uuid"] for worker in workers if worker["samples"] > 0}) == 4

    folder = gpurun.folder / "runs/job/001"
    fifth, program = folder / "fold-5/experiment.json", gpurun.program
    install_with_trainer(gpurun, f"[ ! -e '{fifth}' ] || exec sleep {DEADLINE}")
    process = gpurun.start(path)
    wait_until(fifth.exists, "the fifth fold")
    process.kill()
    gpurun.finish(process, expect=-signal.SIGKILL)
    wait_until(lambda: not processes_of(gpurun), "the end of the folds")
    gpurun.program = program
    assert "has no model yet" in gpurun.run("predict", "latest", "homes.csv", expect=2).stderr
    summaries = folder.glob("fold-*/summary.json")
    done = [file for file in summaries if summary_of(file.parent)["status"] == "finished"]
    stamps = [file.stat().st_mtime_ns for file in done]
    assert 0 < len(done) < 5

    assert "Resuming runs/job/001" in gpurun.run(path).stderr
    assert [file.stat().st_mtime_ns for file in done] == stamps
    assert results(folder) == results(unbroken.folder)
    assert summary_of(folder)["mean"] == unbroken.summary["mean"]

    on_cpu, on_gpu = (
        evaluate(gpurun, unbroken, "homes.csv", "--device", device) for device in ("cpu", "gpu")
    )
    assert on_gpu["loss"] == pytest.approx(on_cpu["loss"], 1e-5)


def test_running_the_job_again_does_only_what_is_left(gpurun):
    job = homes(gpurun, folds=2, schedule="constant")
    path = gpurun.write_job(job | {"checkpoint": {"mirror": "mirror"}})
    gpurun.run(path)
    folder = gpurun.folder / "runs/job/001"
    whole, summary = results(folder), summary_of(folder)
    assert RunFolder(folder).resolved_job["data"]["validation"]["folds"] == 2
    assert "no fold left to run" in gpurun.run(folder / "job.yaml", "--output", folder).stderr
    assert summary_of(folder) == summary

    assert len(copies(gpurun.folder / "mirror", "finished")) == 2
    lose_the_disk(gpurun)
    assert " starts on " not in gpurun.run(path, "--resume").stderr
    assert results(folder) == whole

    (folder / "out_of_fold.csv").unlink()
    assert " starts on " not in gpurun.run(path, "--output", folder).stderr
    assert results(folder) == whole
    shutil.rmtree(folder / "fold-2")
    assert gpurun.run(path, "--output", folder).stderr.count(" starts on ") == 1
    assert results(folder) == whole

    other = gpurun.run(path, "--output", folder, "--set", "data.validation.folds=3", expect=2)
    assert "holds another job" in other.stderr
    assert "runs/job/002" in gpurun.run(path).stdout

    gpurun.run(path, "--output", folder, "--set", "train.epochs=4")
    assert summary_of(folder)["epochs"] == 4
    kept = folder / f"model-step-{summary['steps']}.safetensors"
    assert kept.read_bytes() == whole[0] != results(folder)[0]


def test_detached_folds_can_be_stopped(gpurun):
    gpurun.run(gpurun.write_job(homes(gpurun, epochs=1000000)), "--detach")
    folder = gpurun.folder / "runs/job/001"
    await_first_step(folder / "fold-1")
    assert "is stopped: 0 of 3 folds finished" in gpurun.run("stop", "latest").stdout
    gpurun.run("wait", "latest", expect=128 + signal.SIGTERM)
    summary = summary_of(folder)
    assert (summary["status"], summary["folds"][0]["status"]) == ("stopped", "stopped")
    assert "mean" not in summary
    wait_until(lambda: not processes_of(gpurun), "the end of the run")


def test_folds_fail_as_a_single_run_would(gpurun):
    job = homes(gpurun, folds=2, target="price", optimizer="sgd", learning_rate=1000000)
    single = gpurun.train(job, {"data.validation.fold": 1}, expect=None)
    run = gpurun.train(job, expect=single.code)
    assert (run.summary["status"], run.summary["error"]["cause"]) == ("failed", "diverged")
    assert not run.weights_file.exists()


def test_a_sweep_ranks_its_trials_by_their_folds(gpurun):
    job = homes(gpurun, folds=2) | {"sweep": {"train.learning_rate": [0.0001, 0.02]}}
    run = gpurun.train(job)
    slow, fast = trials(run.folder)
    assert list(out_of_fold(slow.folder)["fold"]) == list(out_of_fold(fast.folder)["fold"])
    assert record(run.folder)["best"] == "trial-002"
    ranked = record(run.folder)["trials"][1]["validation"]
    assert ranked["loss"] == fast.summary["validation"]["loss"]
    assert len(record(fast.folder)["slots"]) == 1
    assert predict(gpurun, run, "homes.csv") == predict(gpurun, fast, "homes.csv")
    assert "no trial left" in gpurun.run(run.folder / "job.yaml", "--output", run.folder).stderr
    write_table(gpurun.folder / "homes.csv", seed=1)
    assert "its data differs" in gpurun.run("job.yaml", "--output", run.folder, expect=2).stderr
