"""Sharding and recomputation save memory, and change nothing beyond rounding."""

import json
import shutil

import numpy as np
import pytest

from agreement import assert_agree
from resumable import (
    assert_identical,
    await_checkpoint,
    checkpoints,
    cut_at,
    index_of,
    run_in,
    stateful_job,
    tensors_of,
)
from samples import array_job

LLAMA_1B = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
LLAMA_1B |= {"tie_word_embeddings": True}
LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}


def clipped_job(gpurun, **train):
    """With a norm over all shards, and best weights that are not the last."""
    return stateful_job(gpurun, clip_norm=0.5, keep="best", epochs=3, **train)


@pytest.mark.parametrize("shard", ["optimizer", "gradients"])
@pytest.mark.parametrize(
    ("cards", "without"), [(None, None), ("h100,h100,h100", None), ("h100,h100,h100", "nccl")]
)
def test_a_sharded_run_agrees_with_one_worker_and_resumes_to_the_same_bytes(
    gpurun, shard, cards, without
):
    job = clipped_job(gpurun, precision="fp32")
    alone = gpurun.train(job, {"resources.workers": 1})
    job["resources"] |= {"workers": 3, "shard": shard, "recompute": True}
    run = gpurun.simulate(cards, without=without).train(job)
    assert (run.summary["shard"], run.summary["recompute"]) == (shard, True)
    assert_agree(run.weights, alone.weights)
    assert run.summary["test"]["loss"] == pytest.approx(alone.summary["test"]["loss"], rel=1e-4)
    assert_identical(run_in(gpurun, cut_at(run, 8)), run)


def test_each_rank_saves_its_own_parts_of_the_same_state(gpurun):
    job = clipped_job(gpurun)
    whole = tensors_of(checkpoints(gpurun.train(job, {"resources.workers": 3}).folder)[9])
    run = gpurun.train(job, {"resources.workers": 3, "resources.shard": "optimizer"})
    checkpoint = checkpoints(run.folder)[9]
    assert index_of(checkpoint)["format"] == 3
    assert len(list(checkpoint.glob("shard-*"))) > 1
    joined = {name: np.full(tensor.size, np.nan) for name, tensor in whole.items()}
    for name, part in tensors_of(checkpoint).items():
        tensor, first = name.split("@")
        joined[tensor][int(first) :][: len(part)] = part
    for name, tensor in whole.items():
        np.testing.assert_allclose(joined[name], tensor.ravel(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("before", "after"), [("gradients", "none"), ("none", "gradients")])
def test_filters_keep_their_layout_between_kinds_of_checkpoint(gpurun, before, after):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(40, 6, 6, 5)).astype(np.float32), random.integers(3, size=40)
    layers = [{"conv2d": {"filters": 7, "kernel": 3, "activation": "tanh"}}, "global_avg_pool"]
    job = array_job(gpurun.folder, x, y, layers, optimizer="adam", learning_rate=0.02)
    job |= {"checkpoint": {"every": "5 steps", "keep": 9}}
    run = gpurun.train(job | {"resources": {"workers": 2, "shard": before}})
    resumed = run_in(gpurun, cut_at(run, 5), "--set", f"resources.shard={after}")
    assert resumed.summary["shard"] == after
    assert_agree(resumed.weights, run.weights)


def test_a_killed_run_on_four_workers_resumes_on_three(gpurun):
    rising = {"name": "constant", "warmup_steps": 1000}  # It does not depend on the last step.
    job = stateful_job(gpurun, epochs=10**6, max_steps=None, schedule=rising, learning_rate=0.004)
    job["checkpoint"] = {"every": "2 steps"}
    job["resources"] |= {"workers": 4, "shard": "gradients"}
    folder = gpurun.folder / "killed"
    process = gpurun.start(gpurun.write_job(job), "--output", folder)
    await_checkpoint(folder, after=10)
    process.kill()
    gpurun.finish(process, expect=None)
    job["train"]["max_steps"] = max(checkpoints(folder)) + 500
    unbroken = gpurun.train(job | {"checkpoint": {}})
    resumed = run_in(gpurun, folder, "--set", "resources.workers=3")
    assert "Resuming" in resumed.stderr
    assert len(resumed.summary["workers"]) == 3
    assert_agree(resumed.weights, unbroken.weights)


def wide_job(gpurun):
    """Of 4.2 million parameters, and next to no activations."""
    x = np.random.default_rng(0).normal(size=(16, 512)).astype(np.float32)
    layers = [{"dense": {"units": 512, "activation": "tanh"}}] * 16
    job = array_job(gpurun.folder, x, x[:, 0], layers, optimizer="adam", batch_size=8, max_steps=2)
    return job | {"resources": {"workers": 4, "threads": 1}}


def test_sharded_gradients_halve_a_workers_memory(gpurun):
    def peak(shard):
        workers = gpurun.train(wide_job(gpurun), {"resources.shard": shard}).summary["workers"]
        return max(worker["peak_bytes"] for worker in workers)

    assert 2 * peak("gradients") <= peak("none")


def test_auto_takes_the_least_that_lets_the_model_fit(gpurun):
    job = wide_job(gpurun)
    for memory, shard in (("80MiB", "none"), ("50MiB", "optimizer"), ("36MiB", "gradients")):
        plan = gpurun.plan(job, {"resources.memory": memory})
        assert (plan["shard"], plan["recompute"]) == (shard, False)
    refusal = gpurun.train(job, {"resources.memory": "26MiB"}, expect=3).stderr
    workers = int(refusal.partition("fix: use ")[2].split()[0])
    assert gpurun.plan(job, {"resources.memory": "26MiB", "resources.workers": workers})
    settings = {"resources.memory": "50MiB", "resources.shard": "none"}
    assert "to auto, with which it fits" in gpurun.train(job, settings, expect=3).stderr


def llama_job(gpurun, shape, length):
    """A folder with a config and nothing else."""
    config = {"model_type": "llama", "vocab_size": 128256, "max_position_embeddings": 131072}
    config |= {"num_attention_heads": 32, "num_key_value_heads": 8} | shape
    shutil.rmtree(gpurun.folder / "llama", ignore_errors=True)
    (gpurun.folder / "llama").mkdir()
    (gpurun.folder / "llama/config.json").write_text(json.dumps(config))
    (gpurun.folder / "text.txt").write_text("Some words. " * 20_000)
    data = {"train": "text.txt", "text": {"length": length}}
    return {"data": data, "model": {"pretrained": "llama"}, "resources": {"device": "gpu"}}


def test_a_plan_fits_adapters_for_a_billion_parameters_into_a_small_card(gpurun):
    job = llama_job(gpurun, LLAMA_1B, 2048)
    plan = gpurun.simulate("rtx3060").plan(job, {"model.lora": 8})
    assert (plan["precision"], plan["recompute"]) == ("bf16", False)
    assert (
        "set model.lora to 8, with which it fits"
        in gpurun.train(job, {"model.from_scratch": True}, expect=3).stderr
    )
    long = gpurun.plan(job, {"model.lora": 8, "data.text.length": 16384})
    assert (long["recompute"], long["workers"][0]["micro_batch"] < 8) == (True, True)


def test_a_plan_fits_eight_billion_parameters_into_eight_cards(gpurun):
    job = llama_job(gpurun, LLAMA_8B, 2048)
    plan = gpurun.simulate(",".join(["h100"] * 8)).plan(job)
    assert plan["parameters"] == 8_030_261_248
    assert (plan["shard"], len(plan["workers"])) == ("gradients", 8)
    refusal = gpurun.simulate("h100,h100").run("plan", "job.yaml", expect=3).stderr
    assert "GPUs with this much memory each" in refusal
