"""PyTorch's DistributedDataParallel over gloo, in processes that wait for the word to train."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from torch import distributed

from benchmarks.contestants import Job, Timer, prepare_pytorch, pytorch_timer
from benchmarks.datasets import Dataset


def serve(job: Job, dataset: Dataset, folder: Path, rank: int, line: Connection) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    prepare_pytorch(job["resources"]["threads"])
    distributed.init_process_group(
        "gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=job["resources"]["workers"]
    )
    timer = pytorch_timer(job, dataset, "DDP")
    line.send(0.0)
    while line.recv():
        distributed.barrier()
        line.send(timer())


@contextmanager
def ddp_timer(job: Job, dataset: Dataset, folder: Path, deadline: float) -> Iterator[Timer]:
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(job["resources"]["workers"])]
    workers = [
        context.Process(target=serve, args=(job, dataset, folder, rank, theirs))
        for rank, (_, theirs) in enumerate(pipes)
    ]

    def answers() -> list[float]:
        if not all(ours.poll(deadline) for ours, _ in pipes):
            sys.exit(f"DDP gave no answer in {deadline:.0f} seconds")
        return [ours.recv() for ours, _ in pipes]

    def run() -> float:
        for ours, _ in pipes:
            ours.send(True)
        return min(answers())

    try:
        for worker, (_, theirs) in zip(workers, pipes, strict=True):
            worker.start()
            theirs.close()
        answers()
        yield run
    finally:
        for worker in workers:
            if worker.is_alive():
                worker.terminate()
                worker.join()
