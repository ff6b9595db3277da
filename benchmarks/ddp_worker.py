"""A rank of DDP: ddp_worker.py FOLDER RANK RANKS. For each line, it trains and prints its speed."""

import pickle
import sys
from pathlib import Path

from torch import distributed

from benchmarks.contestants import prepare_pytorch, pytorch_timer


def serve(folder: Path, rank: int, ranks: int) -> None:
    job, dataset = pickle.loads((folder / "job.pickle").read_bytes())
    prepare_pytorch(job["resources"]["threads"])
    rendezvous = (folder / "rendezvous").as_uri()
    distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=ranks)
    timer = pytorch_timer(job, dataset, "DDP")
    print(0, flush=True)
    for _ in sys.stdin:
        distributed.barrier()
        print(timer(), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
