"""What hosts send each other for a step."""

import numpy as np
import pytest

from agreement import assert_agree
from harness import DEADLINE, call, script_environment
from samples import array_job
from scripts.commands import ROOT

STEPS = 4


def large_job(gpurun):
    """Its gradients make several buckets, and more rounds than travel at once."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(24, 701)).astype(np.float32), random.integers(3, size=24)
    layers = [{"dense": {"units": units, "activation": "tanh"}} for units in (1501, 2003)]
    train = {"optimizer": "sgd", "learning_rate": 0.1, "batch_size": 6, "max_steps": STEPS}
    return array_job(gpurun.folder, x, y, layers, **train)


@pytest.mark.parametrize(
    ("precision", "shard", "value_bytes", "tolerance"),
    [("fp32", "none", 4, 1e-5), ("bf16", "none", 2, 2**-10), ("bf16", "gradients", 3, 2**-10)],
)
def test_a_host_sends_each_gradient_less_than_twice(bed, precision, shard, value_bytes, tolerance):
    gpurun = bed.gpurun(bed.n1)
    job = large_job(gpurun)
    gpurun.distribute()
    alone = gpurun.train(job)
    settings = {"resources.hosts": ["n1", "n2", "n3"], "resources.shard": shard}
    settings["train.gradient_precision"] = precision

    def sent_in(steps):
        before = bed.n3.bytes_sent()
        run = gpurun.train(job, settings | {"train.max_steps": steps})
        return bed.n3.bytes_sent() - before, run

    (first, _), (sent, run) = sent_in(1), sent_in(STEPS)
    assert_agree(run.weights, alone.weights, tolerance)
    # Two thirds to be added up, and as many to be handed out. Weights always travel whole.
    values = sum(tensor.size for tensor in alone.weights.values())
    assert (sent - first) / (STEPS - 1) == pytest.approx(4 / 3 * values * value_bytes, rel=0.05)
    bed.assert_idle()


def test_the_benchmark_counts_the_bytes_of_gpurun_and_ddp(bed, program):
    options = ["wide", "--hosts=2", "--links=1", "--steps=40", "--repeats=1"]
    script = ROOT / "scripts/benchmark-scaling"
    done = call(script, *options, env=script_environment(program), deadline=4 * DEADLINE)
    row = [cell.strip() for cell in done.stdout.splitlines()[-2].strip("|").split("|")]
    assert row[:2] == ["2", "1 Gbit/s"]
    assert list(map(float, row[6:9])) == pytest.approx([0.39, 0.2, 0.39], abs=0.02)
