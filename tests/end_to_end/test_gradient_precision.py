"""Gradients that travel in bfloat16 change a run by their rounding, and only if the job says so."""

import pytest

from agreement import assert_agree, train_reference
from resumable import assert_identical, cut_at, run_in
from samples import array_job, arrays
from scripts.gpu_check.weights import distance

BF16 = {"train.gradient_precision": "bf16"}


def smooth_job(gpurun):
    """Under SGD the weights move by the sum of the gradients, and so err as those do."""
    layers = [{"dense": {"units": 37, "activation": "tanh"}}] * 2

    job = array_job(gpurun.folder, *arrays("vector"), layers, clip_norm=0.5)
    return job | {"checkpoint": {"every": "5 steps", "keep": 9}}


@pytest.mark.parametrize("shard", ["none", "optimizer", "gradients"])
@pytest.mark.parametrize(
    ("cards", "without"), [(None, None), ("h100,h100,h100", None), ("h100,h100,h100", "nccl")]
)
def test_a_run_stays_near_fp32_and_resumes_to_the_same_bytes(gpurun, shard, cards, without):
    job = smooth_job(gpurun)
    alone = train_reference(gpurun, job)
    gpurun.simulate(cards, without=without)
    job["train"]["gradient_precision"] = "bf16"
    run = gpurun.train(job | {"resources": {"workers": 3, "shard": shard}})
    assert run.summary["gradient_precision"] == "bf16"
    assert run.resolved_job["train"]["gradient_precision"] == "bf16"
    assert "exchange gradients in bf16" in run.stderr
    assert distance(run.weights, alone.weights) > 1e-6
    assert_agree(run.weights, alone.weights, 2**-10)
    assert_identical(run_in(gpurun, cut_at(run, 5)), run)


def test_one_worker_has_nothing_to_round(gpurun):
    job = smooth_job(gpurun)
    plain, asked = (gpurun.train(job, {"resources.workers": 1} | more) for more in ({}, BF16))
    assert asked.summary["gradient_precision"] == "fp32"
    assert distance(asked.weights, plain.weights) == 0
    assert "gradient_precision" not in plain.resolved_job["train"]
