"""When two trainings count as the same."""

import numpy as np

# ReLU and max pooling amplify rounding, and at a tiny learning rate a wrong update would pass.
# So smooth models are compared after 20 steps that move the weights, and ReLU with batch norm
# after one.
AFTER_20_STEPS = 1e-4
AFTER_ONE_STEP = 1e-6
LEAST_MOVEMENT = 1e-2


def distance(weights, reference, *, running=False):
    """The relative L2 distance over all trained weights, or over batch norm's running ones."""
    assert {name: w.shape for name, w in weights.items()} == {
        name: w.shape for name, w in reference.items()
    }
    names = [name for name in reference if (".running_" in name) == running]
    if not names:
        return 0.0
    a, b = (np.concatenate([w[name].ravel() for name in names]) for w in (weights, reference))
    return np.linalg.norm(a.astype(np.float64) - b) / np.linalg.norm(b)


def assert_agree(weights, reference, tolerance=AFTER_20_STEPS):
    worst = max(reference, key=lambda name: np.abs(weights[name] - reference[name]).max())
    assert distance(weights, reference) <= tolerance, f"{worst} differs most"
    assert distance(weights, reference, running=True) <= tolerance


def assert_moved(weights, start):
    assert distance(weights, start) >= LEAST_MOVEMENT, "too little training to compare"
