"""Memory is known before the first step, and a batch that does not fit is split."""

import re
import sys

import numpy as np
import pytest

from agreement import assert_agree
from harness import call, summary_of
from samples import array_job, arrays

LAYERS = {
    "vector": [{"dense": {"units": 1024, "activation": "tanh"}}, {"dense": 512}, {"dropout": 0.1}],
    "tokens": [{"embedding": 64}, {"conv1d": {"filters": 128, "kernel": 3}}, "global_max_pool"],
    "image": [
        {"conv2d": {"filters": 64, "kernel": 3, "padding": "same", "activation": "gelu"}},
        {"residual": {"layers": [{"conv2d": {"filters": 16, "kernel": 3, "padding": 1}}]}},
        {"avg_pool": 2},
        "flatten",
    ],
}
# In an interpreter of its own, since a child starts with the peak of the process that forked it.
PEAK_RESIDENT_BYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def make_job(gpurun, kind, rows=523, **train):
    return array_job(gpurun.folder, *arrays(kind, rows=rows), LAYERS[kind], **train)


def planned_bytes(gpurun, job, settings=None):
    return gpurun.plan(job, settings)["workers"][0]["planned_bytes"]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("kind", LAYERS)
def test_planned_bytes_are_within_a_tenth_of_the_allocations(gpurun, kind, workers):
    job = make_job(gpurun, kind, batch_size=200, max_steps=4, optimizer="adam", learning_rate=1e-3)
    job["resources"] = {"workers": workers}
    planned = gpurun.plan(job)["workers"]
    for before, after in zip(planned, gpurun.train(job).summary["workers"], strict=True):
        assert before["planned_bytes"] == after["planned_bytes"]
        assert after["planned_bytes"] == pytest.approx(after["peak_bytes"], rel=0.1)


def test_the_system_sees_the_planned_bytes_too(gpurun):
    path = gpurun.write_job(make_job(gpurun, "image", rows=2000, batch_size=2000, max_steps=2))

    def planned_and_resident(micro_batch):
        folder = gpurun.folder / f"run-{micro_batch}"
        command = [sys.executable, "-c", PEAK_RESIDENT_BYTES, gpurun.program, path]
        command += ["--set", f"train.micro_batch={micro_batch}", "--output", folder]
        resident = int(call(*command, env=gpurun.env).stdout)
        return summary_of(folder)["workers"][0]["planned_bytes"], resident

    # The difference leaves out the libraries and the data, which are the same in both runs.
    small, large = planned_and_resident(100), planned_and_resident(2000)
    assert large[0] - small[0] > 100 * 2**20
    assert large[0] - small[0] == pytest.approx(large[1] - small[1], rel=0.1)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_limit_below_the_batchs_need_splits_it_and_changes_nothing(gpurun, workers):
    job = make_job(gpurun, "image", batch_size=128) | {"resources": {"workers": workers}}
    whole = gpurun.train(job)
    need = whole.summary["workers"][0]["planned_bytes"]
    one_row = planned_bytes(gpurun, job, {"train.micro_batch": 1})
    limit = (one_row + (need - one_row) // 3) // 1024

    limited = gpurun.train(job, {"resources.memory": f"{limit}KiB"})
    for worker in limited.summary["workers"]:
        assert one_row < worker["planned_bytes"] <= limit * 1024
        assert worker["peak_bytes"] <= limit * 1024
    assert "micro" in limited.stderr
    assert_agree(limited.weights, whole.weights)


def test_a_limit_below_one_rows_need_is_refused_with_both_figures(gpurun):
    job = make_job(gpurun, "vector")
    one_row = planned_bytes(gpurun, job, {"train.micro_batch": 1})
    run = gpurun.train(job, {"resources.memory": "1MiB"}, expect=3)

    units = {"K": 2**10, "M": 2**20, "G": 2**30}
    sizes = [float(n) * units[unit] for n, unit in re.findall(r"([\d.]+) ?([KMG])iB", run.stderr)]
    assert 2**20 in sizes
    assert pytest.approx(one_row, rel=0.02) in sizes
    assert not run.folder.exists()


@pytest.mark.parametrize(("kernel", "padding"), [(7, "same"), (15, "same"), (31, "same"), (3, 4)])
def test_long_kernels_and_wide_padding_are_planned_for(gpurun, kernel, padding):
    conv = {"conv1d": {"filters": 16, "kernel": kernel, "padding": padding}}
    x = np.random.default_rng(0).standard_normal((16, 2000), dtype=np.float32)
    job = array_job(
        gpurun.folder, x, np.arange(16) % 2, [conv, conv, "global_avg_pool"], max_steps=2
    )
    [worker] = gpurun.train(job).summary["workers"]
    assert worker["planned_bytes"] == pytest.approx(worker["peak_bytes"], rel=0.1)


@pytest.mark.parametrize(
    "norm", ["batch_norm", {"residual": {"layers": ["batch_norm"]}}], ids=["plain", "in a block"]
)
def test_memory_does_not_decide_what_batch_norm_sees(gpurun, norm):
    x, y = arrays("vector", rows=512)
    job = array_job(gpurun.folder, x, y, [{"dense": 4096}, norm], batch_size=512, max_steps=2)
    tight = {"resources.memory": f"{planned_bytes(gpurun, job) * 3 // 4}B"}
    refused = gpurun.train(job, tight, expect=3)
    assert not refused.folder.exists()
    rows = int(re.search(r"train.micro_batch to (\d+)", refused.stderr)[1])
    gpurun.train(job, tight | {"train.micro_batch": rows + 50}, expect=3)
    allowed = {"train.micro_batch": rows}
    cramped, roomy = gpurun.train(job, tight | allowed), gpurun.train(job, allowed)
    assert cramped.weights_file.read_bytes() == roomy.weights_file.read_bytes()


def test_batch_norm_without_sync_may_be_split(gpurun):
    layers = [{"dense": 1024}, {"batch_norm": {"sync": False}}]
    job = array_job(gpurun.folder, *arrays("vector", rows=512), layers, batch_size=512)
    tight = {"resources.memory": f"{planned_bytes(gpurun, job) * 3 // 4}B"}
    assert gpurun.plan(job, tight)["workers"][0]["micro_batch"] < 512
