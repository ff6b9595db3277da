"""The recovery benchmark's job as a DDP script for torchrun, resuming from its own checkpoint.

After its first step each worker writes its pid to FOLDER/training-RESTART-RANK.
"""

import itertools
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn


def main() -> None:
    folder = Path(sys.argv[1])
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    layers = [nn.Linear(2, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Dropout(0.2), nn.Linear(32, 2)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters())
    checkpoint, draft = folder / "checkpoint.pt", folder / "draft.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])

    for step in itertools.count(1):
        inputs = torch.randn(8, 2)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), (inputs.prod(dim=1) > 0).long()).backward()
        optimizer.step()
        if step == 1:
            restart = os.environ["TORCHELASTIC_RESTART_COUNT"]
            (folder / f"training-{restart}-{rank}").write_text(str(os.getpid()))
        if step % 100 == 0 and rank == 0:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, draft)
            draft.replace(checkpoint)


if __name__ == "__main__":
    main()
