"""A model, not a measurement, of how training would scale from 1 to 64 GPUs.

A step takes a fixed overhead, its arithmetic at a constant rate, and an all-reduce of the gradients
that is not hidden behind the arithmetic. The all-reduce is a ring within each host, and then
between hosts a tree for its latency and a ring for its bytes. PyTorch counts a job's work on its
twin.
"""

import argparse
import math
import tempfile
from dataclasses import dataclass, fields
from pathlib import Path

from torch.utils.flop_counter import FlopCounterMode

from benchmarks.compare import markdown
from benchmarks.datasets import DATASETS, read_job
from benchmarks.twin_training import make_twin

COUNTS = (2, 8, 64)
BATCH_FACTORS = (1, 64)


@dataclass(frozen=True)
class Work:
    flops_per_row: float
    gradient_bytes: int
    batch: int


@dataclass(frozen=True)
class Cluster:
    """Assumptions, each of which is an option."""

    gpu_tflops: float = 30
    step_microseconds: float = 100
    gpus_per_host: int = 8
    link_gigabytes_per_second: float = 200
    link_microseconds: float = 2
    network_gigabytes_per_second: float = 25
    network_microseconds: float = 10

    def all_reduce_seconds(self, size: int, gpus: int) -> float:
        near = min(gpus, self.gpus_per_host)
        hosts = math.ceil(gpus / self.gpus_per_host)
        microseconds = 2 * (near - 1) * self.link_microseconds
        microseconds += 2 * math.ceil(math.log2(hosts)) * self.network_microseconds
        nanoseconds = 2 * (1 - 1 / near) * size / self.link_gigabytes_per_second
        nanoseconds += 2 * (1 - 1 / hosts) * size / self.network_gigabytes_per_second
        return microseconds * 1e-6 + nanoseconds * 1e-9

    def step_seconds(self, work: Work, batch: int, gpus: int) -> float:
        arithmetic = math.ceil(batch / gpus) * work.flops_per_row / (self.gpu_tflops * 1e12)
        exchange = self.all_reduce_seconds(work.gradient_bytes, gpus)
        return self.step_microseconds * 1e-6 + arithmetic + exchange

    def speed_up(self, work: Work, batch: int, gpus: int) -> float:
        return self.step_seconds(work, batch, 1) / self.step_seconds(work, batch, gpus)


def count_work(name: str) -> Work:
    job = read_job(name)
    layers, batch = job["model"]["layers"], job["train"]["batch_size"]
    with tempfile.TemporaryDirectory(prefix="gpurun-scaling-") as folder:
        dataset = DATASETS[name](Path(folder), job["data"])
    twin, inputs, _ = make_twin(layers, dataset.inputs, dataset.targets)
    with FlopCounterMode(display=False) as counter:
        twin(inputs[:batch]).sum().backward()
    parameters = sum(parameter.numel() for parameter in twin.parameters())
    return Work(counter.get_total_flops() / batch, 4 * parameters, batch)


def format_model(cluster: Cluster, works: dict[str, Work]) -> str:
    rows = [["Job", "MFLOP a row", "Gradients, MB", "Batch", *(f"{gpus} GPUs" for gpus in COUNTS)]]
    for name, work in works.items():
        sizes = [f"{work.flops_per_row / 1e6:.3g}", f"{work.gradient_bytes / 1e6:.2f}"]
        for batch in (factor * work.batch for factor in BATCH_FACTORS):
            gains = (f"{cluster.speed_up(work, batch, gpus):.1f}x" for gpus in COUNTS)
            rows.append([f"`{name}`", *sizes, f"{batch:,}", *gains])
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=DATASETS, metavar="JOB")
    for field in fields(Cluster):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default, help="(%(default)s)")
    options = vars(parser.parse_args())
    jobs = options.pop("jobs")
    if min(options.values()) <= 0:
        parser.error("every figure must be above zero")
    print("A model, not a measurement: the speed as a multiple of one GPU's at the same batch.\n")
    print(format_model(Cluster(**options), {name: count_work(name) for name in jobs}))


if __name__ == "__main__":
    main()
