"""The default model for a table: an ensemble on binned numbers, and how it trains."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional

from agreement import assert_agree, assert_moved, train_reference
from harness import RunFolder
from predictions import column, predict
from resumable import assert_identical, cut_at, run_in
from samples import array_job, write_table
from test_export import assert_agrees, export

TINY = {"members": 4, "layers": 2, "units": 8}
PENALTIES = [0.05, 0.15, 0.05, 0.15]


def two_line_job(gpurun, **columns):
    pd.DataFrame(columns).to_csv(gpurun.folder / "t.csv", index=False)
    return {"data": {"train": "t.csv", "target": "y"}}


def predicted_at(gpurun, run, x):
    pd.DataFrame({"x": x}).to_csv(gpurun.folder / "new.csv", index=False)
    return np.array(column(predict(gpurun, run, "new.csv")), float)


def homes_job(gpurun, target, **layer):
    data = {"train": write_table(gpurun.folder / "homes.csv", rows=200), "target": target}
    train = {"epochs": 3, "batch_size": 23, "optimizer": "sgd", "learning_rate": 0.05}
    model = {"layers": [{"ensemble": TINY | layer}]}
    return {"data": data, "model": model, "train": train | {"precision": "fp32"}}


def member_outputs(weights, member, x):
    own = {k.removeprefix(f"layers.0.members.{member}."): w for k, w in weights.items()}
    y = own["gates"] * x / (1 + (x / 3) ** 2).sqrt()
    if "knots" in own:
        start, slope, level = own["knots"]
        ramps = ((x[:, :, None] - start) * slope).clamp(0, 1) - level
        y = torch.cat([y, (ramps * own["gates"][:, None]).flatten(1)], 1)
    for i in range(TINY["layers"]):
        y = functional.silu(functional.linear(y, own[f"{i}.weight"], own[f"{i}.bias"]))
    return functional.linear(y, *(weights[f"output.{member}.{n}"] for n in ("weight", "bias")))


@pytest.mark.parametrize("task", ["classes", "numbers", "amounts"])
def test_it_trains_as_its_twin_in_pytorch(gpurun, task):
    random = np.random.default_rng(0)
    x = random.standard_normal((64, 3), dtype=np.float32)
    y = x.argmax(1) if task == "classes" else np.exp(x[:, 0]) + x[:, 1] ** 2
    layer = TINY | {"dropout": 0, "link": "log" if task == "amounts" else "none"}
    job = array_job(gpurun.folder, x, y, [{"ensemble": layer}], shuffle=False)
    start = gpurun.train(job, {"train.max_steps": 1})
    ours = gpurun.train(job, {"model.weights": str(start.weights_file)}).weights

    weights = {name: torch.tensor(w) for name, w in start.weights.items()}
    trained = {n: w.requires_grad_() for n, w in weights.items() if f"{n}_average" in weights}
    inputs, targets = torch.tensor(x), torch.tensor(y)
    loss_of = {
        "classes": functional.cross_entropy,
        "numbers": lambda z, t: functional.mse_loss(z[:, 0], (t - y.mean()) / y.std()),
        "amounts": lambda z, t: (
            2 * ((z / 2).exp() + (t / y.mean())[:, None] / (z / 2).exp()).mean()
        ),
    }[task]
    for step in range(20):
        rows = slice(step % 4 * 16, step % 4 * 16 + 16)
        for member, penalty in enumerate(PENALTIES):
            loss = loss_of(member_outputs(weights, member, inputs[rows]), targets[rows])
            gates = weights[f"layers.0.members.{member}.gates"].abs().sum()
            (loss + gates * penalty / 8 * (1 if task == "classes" else 0.3)).backward()
        with torch.no_grad():
            for name, weight in trained.items():
                weight -= 0.1 * (6 if name.endswith("gates") else 1) * weight.grad
                weight.grad = None
                weights[f"{name}_average"].lerp_(weight, 6 / (step + 6))
    theirs = {name: w.detach().numpy() for name, w in weights.items()}
    assert_moved(theirs, start.weights)
    assert_agree(ours, theirs)


@pytest.mark.parametrize(("target", "link"), [("kind", "none"), ("price", "log")])
def test_workers_shards_and_gpus_do_not_change_it(gpurun, target, link):
    job = homes_job(gpurun, target, link=link)
    reference = train_reference(gpurun, job).weights
    split = {"resources.workers": 3, "resources.shard": "gradients", "train.micro_batch": 5}
    assert_agree(gpurun.train(job, split | {"resources.recompute": True}).weights, reference)
    gpurun.simulate("h100,h100")
    assert_agree(gpurun.train(job, {"resources.device": "gpu"}).weights, reference)
    in_bf16 = gpurun.train(job, {"resources.device": "gpu", "train.precision": "bf16"})
    assert in_bf16.summary["precision"] == "bf16"
    assert_agree(in_bf16.weights, reference, tolerance=5e-3)


def test_a_resumed_run_equals_an_unbroken_one(gpurun):
    job = homes_job(gpurun, "kind") | {"checkpoint": {"every": "5 steps", "keep": 10}}
    unbroken = gpurun.train(job, {"train.keep": "best"})
    assert_identical(run_in(gpurun, cut_at(unbroken, 10)), unbroken)


def test_bins_are_where_the_rows_are_and_a_crowd_of_zeros_takes_few(gpurun):
    random = np.random.default_rng(0)
    x = np.stack([random.standard_normal(800), np.zeros(800), np.arange(800) % 2], 1)
    x[:100, 1] = 1 + random.random(100)
    job = array_job(gpurun.folder, x.astype("f"), np.arange(800) % 3, ["ensemble"], max_steps=1)
    start, slope, level = gpurun.train(job).weights["layers.0.members.0.knots"]
    assert np.abs(np.searchsorted(np.sort(x[:, 0]), start[0]) - np.arange(0, 800, 50)).max() <= 1
    assert (slope[1] > 0).sum() >= 13
    assert not slope[2].any(), "two values need no bins"
    ramps = np.clip((x[:, :, None] - start) * slope, 0, 1) - level
    np.testing.assert_allclose(ramps.mean(0), 0, atol=1e-5)


def test_the_small_values_of_a_skewed_amount_are_right_too(gpurun):
    x = np.random.default_rng(0).uniform(0, 10, 1000)
    run = gpurun.train(two_line_job(gpurun, x=x, y=np.exp(x)))
    assert run.resolved_job["model"]["layers"][0]["ensemble"]["link"] == "log"
    places = np.array([0, 1, 2, 5, 9.5])
    np.testing.assert_allclose(predicted_at(gpurun, run, places), np.exp(places), rtol=0.2)
    assert (predicted_at(gpurun, run, [-1e9, -50, 1e9]) > 0).all()

    rows = predict(gpurun, run, "t.csv")
    assert_agrees(export(gpurun, run.folder), {"x": x}, rows)

    # Its predictions carry over to rows with another mean.
    job = two_line_job(gpurun, x=x[x < 6], y=np.exp(x[x < 6]))
    settings = {"train.max_steps": 1, "train.learning_rate": 1e-9}
    later = gpurun.train(job | {"model": {"weights": str(run.weights_file)}}, settings)
    np.testing.assert_allclose(predicted_at(gpurun, later, [3, 5]), np.exp([3, 5]), rtol=0.2)


def test_it_stops_once_validation_stops_improving_and_its_job_repeats_it(gpurun):
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, 600)
    noise = {f"noise{i}": random.standard_normal(600) for i in range(3)}
    run = gpurun.train(two_line_job(gpurun, x=x, **noise, y=(x > 1) * 3 + random.normal(size=600)))
    train = run.resolved_job["train"]
    assert run.summary["epochs"] == run.summary["kept_epoch"] + train["early_stopping"]
    assert run.summary["epochs"] < train["epochs"]
    assert run.resolved_job["model"]["layers"][0]["ensemble"]["link"] == "none"
    again = gpurun.train(run.folder / "job.yaml")
    assert again.weights_file.read_bytes() == run.weights_file.read_bytes()


def test_what_a_job_states_is_taken_as_stated(gpurun):
    job = two_line_job(gpurun, x=np.arange(200), y=np.exp(np.arange(200) / 20))
    stated = {"epochs": 2, "batch_size": 50, "learning_rate": 0.01, "loss": "mae"}
    resolved = gpurun.train(job | {"train": stated}).resolved_job
    assert resolved["train"].items() >= (stated | {"early_stopping": "none"}).items()
    assert resolved["model"]["layers"][0]["ensemble"]["link"] == "none"


def test_an_option_of_the_optimiser_leaves_the_others_as_they_are(gpurun):
    job = two_line_job(gpurun, x=np.arange(50) / 7, y=np.arange(50) / 3)
    job |= {"train": {"max_steps": 1}, "sweep": {"train.optimizer.weight_decay": [0.1, 0.2]}}
    trial = RunFolder(gpurun.train(job).folder / "trial-001")
    expected = {"name": "adamw", "weight_decay": 0.1, "betas": [0.9, 0.99]}
    assert trial.resolved_job["train"]["optimizer"].items() >= expected.items()


@pytest.mark.parametrize("offset", [37, 1000])
def test_a_skewed_target_far_from_zero_is_learnt_as_it_is(gpurun, offset):
    x = np.random.default_rng(0).standard_normal(1000)
    run = gpurun.train(two_line_job(gpurun, x=x, y=offset + np.exp(0.6 * x)), {"train.epochs": 25})
    assert run.summary["validation"]["r2"] > 0.95


def test_more_epochs_lengthen_a_default_run(gpurun):
    job = two_line_job(gpurun, x=np.arange(50) / 7, y=np.arange(50) / 3)
    run = gpurun.train(job, {"train.max_steps": 5})
    gpurun.run(gpurun.write_job(job), "--output", run.folder, "--set", "train.epochs=9")
    assert run.summary["steps"] == 9
    assert (run.folder / "model-step-5.safetensors").exists()


def test_a_run_that_began_with_dense_layers_goes_on_with_them(gpurun):
    job = homes_job(gpurun, "kind") | {"checkpoint": {"every": "5 steps", "keep": 10}}
    dense = [{"dense": {"units": units, "activation": "relu"}} for units in (256, 128)]
    job["model"]["layers"] = [dense[0], {"dropout": 0.1}, dense[1]]
    unbroken = gpurun.train(job)
    folder = cut_at(unbroken, 10)
    del job["model"]
    resumed = gpurun.run(gpurun.write_job(job), "--output", folder)
    assert "keeps the layers" in resumed.stderr
    assert (folder / "model.safetensors").read_bytes() == unbroken.weights_file.read_bytes()


@pytest.mark.parametrize(
    ("layers", "y", "cause"),
    [
        (["ensemble", {"dense": 8}], np.arange(50) / 7, "does not go with other layers"),
        ([{"dense": 8}, "ensemble"], np.arange(50) / 7, "does not go with other layers"),
        ([{"ensemble": {"link": "log"}}], np.arange(50) / 7 - 1, "cannot learn a negative target"),
        ([{"ensemble": {"link": "log"}}], ["a", "b"] * 25, "is for one target of amounts"),
    ],
)
def test_an_ensemble_that_cannot_work_is_refused(gpurun, layers, y, cause):
    job = two_line_job(gpurun, x=np.arange(50) % 9, y=y) | {"model": {"layers": layers}}
    assert cause in gpurun.train(job, expect=2).stderr
