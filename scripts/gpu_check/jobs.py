"""Small jobs on generated data, which between them use every kind of layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scripts.gpu_check.weights import AFTER_20_STEPS, AFTER_ONE_STEP

Section = dict[str, Any]
# Every epoch ends with a short batch, which two workers cannot share evenly.
ROWS, BATCH = 101, 16


@dataclass
class Model:
    """After `steps` of training, two runs of it must be within `tolerance` of each other."""

    name: str
    tokens: bool
    layers: list[str | Section]
    steps: int = 20
    tolerance: float = AFTER_20_STEPS


IMAGES = Model(
    "images",
    tokens=False,
    layers=[
        {"conv2d": {"filters": 8, "kernel": 3, "bias": False}},
        {"batch_norm": {"activation": "gelu"}},
        {"avg_pool": 2},
        {"residual": {"layers": [{"conv2d": {"filters": 5, "kernel": 3, "padding": "same"}}]}},
        "flatten",
        {"dropout": 0.2},
        {"dense": {"units": 17, "activation": "tanh"}},
    ],
)
TEXT = Model(
    "text",
    tokens=True,
    layers=[
        {"embedding": 6},
        {"conv1d": {"filters": 9, "kernel": 3, "stride": 2, "padding": "same"}},
        {"layer_norm": {"activation": "silu"}},
        "flatten",
    ],
)
RELU = Model(
    "ReLU",
    tokens=False,
    layers=[
        {"conv2d": {"filters": 8, "kernel": 3, "bias": False}},
        {"batch_norm": {"activation": "relu"}},
        {"max_pool": 2},
        "flatten",
        {"dense": {"units": 16, "activation": "relu"}},
    ],
    steps=1,
    tolerance=AFTER_ONE_STEP,
)


def make_job(model: Model, folder: Path) -> Section:
    """Plain SGD in fp32 on three classes. The data is written into `folder`."""
    random = np.random.default_rng(0)
    x = (
        random.integers(11, size=(ROWS, 16), dtype=np.int32)
        if model.tokens
        else random.standard_normal((ROWS, 8, 7, 3), dtype=np.float32)
    )
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x.reshape(ROWS, -1)[:, :3].argmax(axis=1))
    return {
        "data": {"train": {"inputs": "x.npy", "targets": "y.npy"}, "validation": "none"},
        "model": {"layers": model.layers},
        "train": {
            "epochs": model.steps,
            "max_steps": model.steps,
            "batch_size": BATCH,
            "optimizer": "sgd",
            "learning_rate": 0.1,
            "precision": "fp32",
        },
    }
