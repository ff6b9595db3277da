"""A CPU multiplies in bfloat16 only where it has instructions for that, and the job asks."""

from pathlib import Path

import numpy as np
import pytest

from agreement import assert_agree
from gpu_jobs import causes
from resumable import assert_identical, cut_at, run_in
from samples import array_job
from scripts.gpu_check.weights import distance

HAS_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def in_both_precisions(gpurun, workers=1):
    """The runs in fp32 and in bf16 of a model whose matmuls are large enough to be rounded."""
    x = np.random.default_rng(0).normal(size=(2400, 200)).astype(np.float32)
    layers = [{"dense": {"units": 230, "activation": "tanh"}}] * 2
    job = array_job(gpurun.folder, x, x[:, :3].argmax(1), layers, batch_size=256)
    job |= {"checkpoint": {"every": "5 steps", "keep": 9}, "resources": {"workers": workers}}
    return gpurun.train(job), gpurun.train(job | {"train": job["train"] | {"precision": "bf16"}})


@pytest.mark.skipif(not HAS_BF16, reason="this processor has no AVX-512 BF16")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_stays_near_fp32_and_resumes_to_the_same_bytes(gpurun, workers):
    plain, run = in_both_precisions(gpurun, workers)
    assert (plain.summary["precision"], run.summary["precision"]) == ("fp32", "bf16")
    assert "bf16_unavailable" not in causes(run.summary, "notices")
    assert ["in bf16" in each.stderr for each in (plain, run)] == [False, True]
    assert distance(run.weights, plain.weights) > 1e-6
    assert_agree(run.weights, plain.weights, 2**-10)
    assert_identical(run_in(gpurun, cut_at(run, 5)), run)


def test_a_gpu_scores_its_weights_in_fp32_as_the_run_did(gpurun):
    _, run = in_both_precisions(gpurun)
    words = ["predict", run.folder, "train-x.npy", "--device", "gpu"]
    assert ", in fp32" in gpurun.simulate("h100").run(*words).stderr


@pytest.mark.skipif(HAS_BF16, reason="this processor has AVX-512 BF16")
def test_another_processor_computes_in_fp32_and_says_so(gpurun):
    plain, run = in_both_precisions(gpurun)
    assert run.summary["precision"] == "fp32"
    assert "bf16_unavailable" in causes(run.summary, "notices")
    assert "has no AVX-512 BF16" in run.stderr
    assert distance(run.weights, plain.weights) == 0
