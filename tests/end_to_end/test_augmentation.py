"""`data.augment` changes training images alike on any hardware, and nothing else."""

import numpy as np
import pytest

from agreement import assert_agree
from resumable import EVERY_STEP, assert_identical, cut_at, run_in
from samples import array_job, arrays, save_arrays
from scripts.gpu_check.weights import distance

LAYERS = [{"conv2d": {"filters": 5, "kernel": 3, "activation": "tanh"}}, {"avg_pool": 2}, "flatten"]


def augmented_job(gpurun, kind="pixels"):
    job = array_job(gpurun.folder, *arrays(kind), LAYERS)
    job["data"]["augment"] = {"flip": True, "shift": 2}
    return job


@pytest.mark.parametrize("kind", ["pixels", "image"])
def test_workers_and_micro_batches_see_the_same_images(gpurun, kind):
    job = augmented_job(gpurun, kind)
    one = gpurun.train(job)
    assert distance(one.weights, gpurun.train(job, {"data.augment": "none"}).weights) > 1e-2
    divided = gpurun.train(job, {"resources.workers": 3, "train.micro_batch": 2})
    assert_agree(divided.weights, one.weights)


def test_a_gpu_sees_the_same_images(gpurun):
    job = augmented_job(gpurun)
    on_cpu = gpurun.train(job)
    on_gpu = gpurun.simulate("h100").train(job, {"resources.device": "gpu"})
    assert_agree(on_gpu.weights, on_cpu.weights)


def test_it_is_part_of_the_experiment_but_not_of_the_store(gpurun):
    job = augmented_job(gpurun) | {"checkpoint": EVERY_STEP}
    unbroken = gpurun.train(job)
    assert unbroken.resolved_job["data"]["augment"] == {"flip": True, "shift": 2}
    assert_identical(run_in(gpurun, cut_at(unbroken, 9)), unbroken)

    stores = set((gpurun.folder / "cache").rglob("*.store"))
    other = run_in(gpurun, cut_at(unbroken, 5), "--set", "data.augment.shift=1", expect=2)
    assert "`data.augment` differs" in other.stderr
    assert set((gpurun.folder / "cache").rglob("*.store")) == stores


def test_only_training_rows_are_flipped(gpurun):
    """The class is the bright side, so flipping leaves nothing to learn, yet scores are exact."""
    y = np.arange(200) % 2
    x = np.zeros((200, 4, 4), np.uint8)
    x[y == 0, :, :2] = x[y == 1, :, 2:] = 255
    job = array_job(gpurun.folder, x, y, ["flatten"], learning_rate=1)
    job["data"]["test"] = save_arrays(gpurun.folder, "test", x, y)
    plain = gpurun.train(job)
    assert plain.summary["test"]["accuracy"] == 1

    frozen = {"model.weights": str(plain.weights_file), "train.learning_rate": 1e-9}
    flipped = gpurun.train(job, frozen | {"data.augment.flip": True})
    assert flipped.summary["test"]["accuracy"] == 1
    first_epoch = next(line for line in flipped.metrics if line["split"] == "train")
    assert 0.35 < first_epoch["accuracy"] < 0.65


@pytest.mark.parametrize(
    ("kind", "augment", "complaint"),
    [
        ("vector", {"flip": True}, "`data.augment` is for images"),
        ("pixels", {"shift": 10}, "out of sight"),
    ],
)
def test_what_cannot_be_augmented_is_refused(gpurun, kind, augment, complaint):
    job = array_job(gpurun.folder, *arrays(kind), [])
    del job["model"]
    job["data"]["augment"] = augment
    assert complaint in gpurun.train(job, expect=2).stderr
