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

from benchmarks.twin_training import fit, make_twin


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    torch.manual_seed(0)
    if "pretrained" in job["model"] or job["data"].get("task") == "language_model":
        from benchmarks.datasets import Dataset  # Other jobs' memory is measured without these.
        from benchmarks.twin_pretrained import LargeModel

        rows = Dataset(np.load(sys.argv[2]), np.load(sys.argv[3]), real=False)
        tuning = LargeModel(job["model"], rows)
        sys.stdout.write(f"{time.monotonic()}\n")
        tuning.fit(job["train"])
        return
    twin, inputs, targets = make_twin(job["model"]["layers"], *map(np.load, sys.argv[2:]))
    model: nn.Module = twin
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    sys.stdout.write(f"{time.monotonic()}\n")
    fit(model, inputs, targets, job["train"], fused=True)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
