"""Small jobs on generated data, which between them use every kind of layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scripts.gpu_check.weights import AFTER_20_STEPS, AFTER_ONE_STEP

Section = dict[str, Any]
# Every epoch ends with a short batch, which two workers cannot share evenly.
ROWS, VALIDATION_ROWS, BATCH = 101, 37, 16


@dataclass
class Model:
    """After `steps` of training, two runs of it must be within `tolerance` of each other."""

    name: str
    tokens: bool
    layers: list[str | Section]
    steps: int = 20
    tolerance: float = AFTER_20_STEPS
    regression: bool = False
    rows: int = ROWS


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
        # cuDNN can fuse the bias and the ReLU into these.
        {"conv2d": {"filters": 8, "kernel": 3, "padding": "same", "activation": "relu"}},
        {"conv2d": {"filters": 8, "kernel": 3, "padding": "same", "activation": "relu"}},
        {"conv2d": {"filters": 8, "kernel": 3, "bias": False}},
        {"batch_norm": {"activation": "relu"}},
        {"max_pool": 2},
        "flatten",
        {"dense": {"units": 16, "activation": "relu"}},
    ],
    steps=1,
    tolerance=AFTER_ONE_STEP,
)
NUMBERS = Model(
    "regression",
    tokens=False,
    layers=["flatten", {"dense": {"units": 12, "activation": "tanh"}}],
    regression=True,
)
# Its sizes suit tensor cores and vector loads. The dense layer has 1.1 MiB of gradients, which are
# on their way between the ranks when batch norm needs its sums.
LARGE = Model(
    "large",
    tokens=False,
    layers=[
        {"conv2d": {"filters": 16, "kernel": 3, "padding": "same", "bias": False}},
        {"batch_norm": {"activation": "gelu"}},
        {"conv2d": {"filters": 16, "kernel": 3, "padding": "same", "bias": False}},
        {"batch_norm": {"activation": "tanh"}},
        "flatten",
        {"dense": {"units": 320, "activation": "tanh"}},
    ],
)


def make_job(model: Model, folder: Path) -> Section:
    """Plain SGD in fp32, on three classes or one number. The data is written into `folder`."""
    random = np.random.default_rng(0)
    data = {}
    for split, rows in (("train", model.rows), ("validation", VALIDATION_ROWS)):
        x = (
            random.integers(11, size=(rows, 16), dtype=np.int32)
            if model.tokens
            else random.standard_normal((rows, 8, 7, 3), dtype=np.float32)
        )
        first = x.reshape(rows, -1)[:, :3]
        data[split] = {"inputs": f"{split}-x.npy", "targets": f"{split}-y.npy"}
        np.save(folder / data[split]["inputs"], x)
        y = first.sum(axis=1) if model.regression else first.argmax(axis=1)
        np.save(folder / data[split]["targets"], y)
    return {"data": data, "model": {"layers": model.layers}, "train": plain_sgd(model.steps)}


def plain_sgd(steps: int) -> Section:
    train: Section = {"epochs": steps, "max_steps": steps, "batch_size": BATCH}
    return train | {"optimizer": "sgd", "learning_rate": 0.1, "precision": "fp32"}


def table_job(link: str, folder: Path) -> Section:
    """A small ensemble, on amounts with `link: log`, and else on classes."""
    lines = ["size,age,town,y"]
    for size, age, chance in np.random.default_rng(0).standard_normal((ROWS + VALIDATION_ROWS, 3)):
        y = f"{np.exp(size):.3f}" if link == "log" else "abc"[int(size > 0) + int(age > 0)]
        lines.append(f"{size:.3f},{age:.3f},{'ash' if chance > 0 else 'elm'},{y}")
    (folder / "table.csv").write_text("\n".join(lines) + "\n")
    return {
        "data": {"train": "table.csv", "target": "y", "validation": 0.25},
        "model": {"layers": [{"ensemble": {"layers": 2, "units": 16, "link": link}}]},
        "train": plain_sgd(20),
    }
