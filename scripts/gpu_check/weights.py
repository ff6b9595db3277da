"""Reads trained weights with NumPy alone, and says when two trainings count as the same."""

import json
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts.gpu_check.outcome import Failure

Weights = dict[str, NDArray[np.float32]]

# ReLU and max pooling amplify rounding, and at a tiny learning rate a wrong update would pass.
# So smooth models are compared after 20 steps that move the weights, and ReLU with batch norm
# after one.
AFTER_20_STEPS = 1e-4
AFTER_ONE_STEP = 1e-6
LEAST_MOVEMENT = 1e-2
# bfloat16's eight bits leave the weights this near to fp32's. They move over ten times as far.
IN_BF16 = 5e-3
# TF32 has three bits more, but tensor cores may cut a factor short where bfloat16 is rounded.
IN_TF32 = 2e-3
STATISTICS = re.compile(r"\.running_|\.knots$")


def read_weights(path: Path) -> Weights:
    """A safetensors file is the length of its header, that header in JSON, and the data."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    weights = {}
    for name, entry in json.loads(content[8:start]).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "F32":
            raise Failure(f"the tensor {name} is {entry['dtype']}, not F32")
        begin, end = (start + offset for offset in entry["data_offsets"])
        weights[name] = np.frombuffer(content[begin:end], "<f4").reshape(entry["shape"])
    return weights


def distance(weights: Weights, reference: Weights, *, running: bool = False) -> float:
    """The relative L2 distance over all trained weights, or over the statistics of the data.

    Those are batch norm's running ones, and the knots of bins, whose size would hide all else.
    """
    names = [name for name in reference if bool(STATISTICS.search(name)) == running]
    if not names:
        return 0.0
    a, b = (np.concatenate([w[name].ravel() for name in names]) for w in (weights, reference))
    return float(np.linalg.norm(a.astype(np.float64) - b) / np.linalg.norm(b))
