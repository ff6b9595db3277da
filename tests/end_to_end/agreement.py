"""Asserts that two trainings count as the same, by the measure that scripts/gpu-check uses."""

import numpy as np

from scripts.gpu_check.weights import AFTER_20_STEPS, LEAST_MOVEMENT, distance

UNTRAINED = {"train.max_steps": 1, "train.learning_rate": 1e-9}


def assert_agree(weights, reference, tolerance=AFTER_20_STEPS):
    assert {name: w.shape for name, w in weights.items()} == {
        name: w.shape for name, w in reference.items()
    }
    worst = max(reference, key=lambda name: np.abs(weights[name] - reference[name]).max())
    assert distance(weights, reference) <= tolerance, f"{worst} differs most"
    assert distance(weights, reference, running=True) <= tolerance


def assert_moved(weights, start):
    assert distance(weights, start) >= LEAST_MOVEMENT, "too little training to compare"


def train_reference(gpurun, job, settings=None):
    """The run on one worker, after checking that it trains enough to be worth comparing."""
    settings = (settings or {}) | {"resources.workers": 1}
    run = gpurun.train(job, settings)
    assert_moved(run.weights, gpurun.train(job, settings | UNTRAINED).weights)
    return run
