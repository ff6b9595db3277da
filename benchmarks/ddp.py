"""PyTorch's DistributedDataParallel over gloo, in processes that wait for the word to train."""

import os
import pickle
import select
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.datasets import Dataset
from benchmarks.gpurun_runs import Job, Timer

Worker = subprocess.Popen[str]
Starter = Callable[[int, list[str]], Worker]  # Starts a rank's words, with pipes in and out.


def start_here(_rank: int, words: list[str]) -> Worker:
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        words, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def answer_of(worker: Worker, deadline: float) -> float:
    assert worker.stdout is not None
    ready, _, _ = select.select([worker.stdout], [], [], deadline)
    if not ready or not (line := worker.stdout.readline()):
        sys.exit(f"DDP has ended, or gave no answer in {deadline:.0f} seconds")
    return float(line)


@contextmanager
def ddp_timer(
    job: Job,
    dataset: Dataset,
    folder: Path,
    deadline: float,
    ranks: int,
    start: Starter = start_here,
) -> Iterator[Timer]:
    """All ranks must see `folder`."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "job.pickle").write_bytes(pickle.dumps((job, dataset)))
    workers: list[Worker] = []

    def run() -> float:
        for worker in workers:
            print(file=worker.stdin, flush=True)
        return min(answer_of(worker, deadline) for worker in workers)

    try:
        for rank in range(ranks):
            words = [sys.executable, "-m", "benchmarks.ddp_worker", folder, rank, ranks]
            workers.append(start(rank, list(map(str, words))))
        for worker in workers:
            answer_of(worker, deadline)
        yield run
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
