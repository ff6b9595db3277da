"""A job as a PyTorch script, alone or under torchrun: twin_command.py JOB INPUTS TARGETS.

It prints the monotonic clock when it is ready for its first step.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

from benchmarks.twin_model import Twin, as_inputs
from benchmarks.twin_training import as_targets, count_outputs, fit


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    torch.manual_seed(0)
    layers = job["model"]["layers"]
    inputs = as_inputs(torch.from_numpy(np.load(sys.argv[2])), layers)
    targets = as_targets(torch.from_numpy(np.load(sys.argv[3])))
    model: nn.Module = Twin(layers, inputs, count_outputs(targets))
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    sys.stdout.write(f"{time.monotonic()}\n")
    fit(model, inputs, targets, job["train"], fused=True)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
