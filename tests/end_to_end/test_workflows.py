"""What a user does with a job: train it with defaults, plan it, repeat it, move the program."""

import gzip
import json
import shutil

import numpy as np
import pytest

from harness import call
from samples import array_job, arrays, save_arrays, table_job, write_reviews


def test_a_file_and_a_target_are_a_whole_job(gpurun):
    gpurun.run(gpurun.write_job(table_job(gpurun.folder), "homes.yaml"))
    folder = gpurun.folder / "runs/homes/001"
    assert (gpurun.folder / "runs/homes/latest").resolve() == folder.resolve()
    for name in ("job.yaml", "summary.json", "metrics.jsonl", "model.safetensors"):
        assert (folder / name).stat().st_size > 0
    assert (folder / "logs/rank-0.log").is_file()


def test_the_default_model_classifies_a_table(gpurun):
    run = gpurun.train(table_job(gpurun.folder))
    summary = run.summary
    assert (summary["format"], summary["status"]) == (1, "finished")
    assert summary["data"]["classes"] == ["flat", "house", "villa"]
    assert (summary["data"]["train_rows"], summary["data"]["validation_rows"]) == (540, 60)
    assert summary["epochs"] >= 10
    assert summary["steps"] >= 1000
    assert summary["validation"]["accuracy"] >= 0.95
    # `epochs: auto` keeps the weights with the best validation loss.
    losses = [line["loss"] for line in run.metrics if line["split"] == "validation"]
    assert summary["validation"]["loss"] == pytest.approx(min(losses), rel=1e-5)


def test_the_default_model_fits_numbers_in_a_table(gpurun):
    scores = gpurun.train(table_job(gpurun.folder, "price")).summary["validation"]
    # The noise in the prices has a deviation of 3,000.
    assert 2000 < scores["rmse"] < 8000
    assert scores["r2"] > 0.99


def test_the_default_model_reads_free_text(gpurun):
    data = {"train": write_reviews(gpurun.folder / "reviews.csv"), "target": "mood"}
    run = gpurun.train({"data": data, "train": {"epochs": 15, "batch_size": 32}})
    assert "columns.terms" in run.weights
    assert run.summary["validation"]["accuracy"] >= 0.95


def test_the_default_model_fits_vectors(gpurun):
    data = {"train": save_arrays(gpurun.folder, "train", *arrays("vector", "numbers", rows=1000))}
    run = gpurun.train({"data": data, "train": {"epochs": 20, "batch_size": 32}})
    assert run.summary["validation"]["r2"] >= 0.85


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, dtype=">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))
    return path.name


def test_the_default_model_classifies_images(gpurun):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    images = random.integers(100, size=(400, 12, 12))
    images[labels == 0, ::2, :] += 150
    images[labels == 1, :, ::2] += 150
    train = {
        "inputs": write_idx(gpurun.folder / "images.gz", images),
        "targets": write_idx(gpurun.folder / "labels.gz", labels),
    }
    run = gpurun.train({"data": {"train": train}, "train": {"epochs": 5, "batch_size": 32}})
    assert "conv2d" in run.resolved_job["model"]["layers"][0]
    assert run.summary["validation"]["accuracy"] >= 0.95


def test_early_stopping_ends_a_run_that_overfits_and_keeps_its_best_weights(gpurun):
    x, y = arrays("vector", rows=200)
    layers = [{"dense": {"units": 128, "activation": "relu"}}]
    job = array_job(gpurun.folder, x, y[::-1], layers, epochs=200, max_steps=9999, early_stopping=3)
    job["data"]["validation"] = 0.3
    run = gpurun.train(job)
    losses = [line["loss"] for line in run.metrics if line["split"] == "validation"]
    assert run.summary["epochs"] == len(losses) == np.argmin(losses) + 1 + 3
    assert run.summary["validation"]["loss"] == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.parametrize("kind", ["table", "text", "arrays"])
def test_the_resolved_job_runs_as_it_is_and_gives_the_same_weights(gpurun, kind):
    if kind == "table":
        job = table_job(gpurun.folder, "price")
    elif kind == "text":
        job = {"data": {"train": write_reviews(gpurun.folder / "reviews.csv"), "target": "mood"}}
    else:
        job = {"data": {"train": save_arrays(gpurun.folder, "train", *arrays("image"))}}
    first = gpurun.train(job, {"train.max_steps": 12, "train.seed": 7})
    assert first.resolved_job["train"]["seed"] == 7
    assert first.resolved_job["model"]["layers"]

    shutil.rmtree(gpurun.folder / "cache")
    second = gpurun.train(first.folder / "job.yaml")
    assert second.weights_file.read_bytes() == first.weights_file.read_bytes()


def test_plan_says_what_a_run_does_and_leaves_nothing(gpurun):
    job = table_job(gpurun.folder, train={"epochs": 1}, resources={"workers": 2})
    plan = gpurun.plan(job)
    assert not (gpurun.folder / "runs").exists()
    summary = gpurun.train(job).summary
    for key in ("data", "communicator", "fallbacks"):
        assert plan[key] == summary[key]
    assert [worker["rank"] for worker in plan["workers"]] == [0, 1]


def test_an_installed_tree_can_be_moved(gpurun):
    build = gpurun.program.parents[1]
    if not (build / "CMakeCache.txt").is_file():
        pytest.skip(f"{gpurun.program} is not in a build folder")
    prefix = gpurun.folder / "prefix"
    call("cmake", "--install", build, "--prefix", prefix)
    moved = prefix.rename(gpurun.folder / "moved elsewhere")
    link = gpurun.folder / "gpurun"
    link.symlink_to(moved / "bin/gpurun")
    job = table_job(gpurun.folder, train={"epochs": 1}, resources={"workers": 2})

    gpurun.program = link
    assert gpurun.train(job).summary["status"] == "finished"
    # It was the moved trainer that ran, and not the build folder's.
    (moved / "bin/gpurun-trainer").unlink()
    assert "gpurun-trainer" in gpurun.train(job, expect=3).stderr


def test_latest_means_the_newest_run_that_suits_the_command(gpurun):
    gpurun.run(gpurun.write_job(table_job(gpurun.folder, train={"epochs": 1}), "homes.yaml"))
    gpurun.run(gpurun.write_job({"command": ["true"]}, "later.yaml"))
    (newest,) = json.loads(gpurun.run("status", "latest", "--json").stdout)["runs"]
    assert newest["folder"] == "runs/later/001"
    assert "is not running" in gpurun.run("stop", "latest").stdout
    assert "runs/homes/001" in gpurun.run("predict", "latest", "homes.csv").stderr
