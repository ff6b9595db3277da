"""Times gpurun and DDP in turn across hosts that are namespaces, on links of a set speed."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

# No PyTorch may be loaded here: its OpenMP fails in a child that starts in a host's namespaces.
import bed as cluster
from benchmarks.datasets import ALL_DATASETS, Dataset, lasting, read_job
from benchmarks.ddp import Worker, ddp_timer
from benchmarks.gpurun_runs import Job, Timer, gpurun_timer
from benchmarks.printing import markdown, processor_name
from scripts.commands import GPURUN

CORES = len(os.sched_getaffinity(0))
DEADLINE = 900
UNSHAPED = 0.0
# A link's time shows in that of a step only if it is more than the host's drift.
LEAST_LINK_SHARE = 0.2


@dataclass
class Series:
    """One contestant's runs on some hosts."""

    timer: Timer
    step_bytes: float = 0  # What one host sends.
    speeds: dict[float, list[float]] = field(default_factory=dict)  # By the links' Gbit/s.

    def speed(self, link: float) -> float:
        return median(self.speeds[link])

    def hidden(self, link: float, batch: int) -> str:
        """The share of its bytes' time on the link by which a step has not grown."""
        if link == UNSHAPED:
            return ""
        on_link, step = 8 * self.step_bytes / (link * 1e9), batch / self.speed(UNSHAPED)
        if on_link < LEAST_LINK_SHARE * step:
            return ""
        return f"{1 - (batch / self.speed(link) - step) / on_link:.0%}"


def measure(
    bed: cluster.Bed, job: Job, dataset: Dataset, count: int, options: argparse.Namespace
) -> dict[str, Series]:
    hosts, steps = bed.machines[:count], job["train"]["max_steps"]
    job = job | {"resources": job["resources"] | {"hosts": [host.name for host in hosts]}}

    def ours(**train: object) -> Timer:
        changed = job | {"train": job["train"] | train}
        return gpurun_timer(
            changed, bed.shared, DEADLINE, start=lambda words: hosts[0].start(*words)
        )

    def start_rank(rank: int, words: list[str]) -> Worker:
        env = os.environ | {"GLOO_SOCKET_IFNAME": "eth0"}
        worker: Worker = hosts[rank].start(*words, env=env, stdin=subprocess.PIPE, stderr=None)
        return worker

    def sent_by(timer: Timer) -> int:
        before = hosts[-1].bytes_sent()
        timer()
        return int(hosts[-1].bytes_sent() - before)

    def our_series(precision: str) -> Series:
        # The difference leaves out what a run sends at its start and its end.
        timer = ours(gradient_precision=precision)
        first = sent_by(ours(gradient_precision=precision, max_steps=1))
        return Series(timer, (sent_by(timer) - first) / (steps - 1))

    with ddp_timer(job, dataset, bed.shared, DEADLINE, count, start_rank) as ddp:
        series = {"gpurun": our_series("fp32"), "bf16": our_series("bf16")}
        series["DDP"] = Series(ddp, sent_by(ddp) / steps)
        for repeat in range(options.repeats):
            for link in [*options.links, UNSHAPED] if count > 1 else [UNSHAPED]:
                bed.shape_links(link)
                for each in series.values():
                    each.speeds.setdefault(link, []).append(each.timer())
            print(f"{count} hosts {repeat + 1}/{options.repeats}", file=sys.stderr)
    return series


def rows_of(series: dict[str, Series], count: int, batch: int) -> Iterator[list[str]]:
    ours, _, theirs = everyone = list(series.values())
    for link in ours.speeds:
        yield [
            str(count),
            "unshaped" if link == UNSHAPED else f"{link:g} Gbit/s",
            *(f"{each.speed(link):,.1f}" for each in everyone),
            f"{ours.speed(link) / theirs.speed(link):.2f}x",
            *(f"{each.step_bytes / 1e6:.2f}" for each in everyone),
            # Hosts that share a core compute while others wait, which would pass for overlap.
            *(each.hidden(link, batch) if count <= CORES else "" for each in (ours, theirs)),
        ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-scaling", description=__doc__)
    add = parser.add_argument
    add("job", nargs="?", default="shakespeare", choices=ALL_DATASETS, help="default: shakespeare")
    add("--hosts", type=int, nargs="+", default=[1, 2, 3, 4], choices=range(1, 5), help="how many")
    add("--links", type=float, nargs="+", default=[1, 10], help="in Gbit/s (default: 1 10)")
    add("--steps", type=int, default=30, help="of each run (default: 30)")
    add("--repeats", type=int, default=3, help="runs of each contestant (default: 3)")
    options = parser.parse_args()
    if min(options.repeats, options.steps - 1, *options.links) <= 0:
        parser.error("--repeats and --links must be above zero, and --steps above one")
    if obstacle := cluster.obstacle():
        parser.error(obstacle)
    return options


def main() -> None:
    options = parse_options()
    job = read_job(options.job)
    job["train"] = lasting(job["train"], options.steps)
    job["resources"] = {"device": "cpu", "workers": 1, "threads": 1, "balance": "even"}
    rows = [["Hosts", "Links", "gpurun", "In bf16", "DDP", "Ratio"]]
    rows[0] += ["MB a step", "In bf16", "DDP's", "Hidden", "DDP's"]
    with closing(cluster.Bed(Path(GPURUN))) as bed:
        bed.open()
        dataset = ALL_DATASETS[options.job](bed.shared, job["data"])
        for count in options.hosts:
            series = measure(bed, job, dataset, count, options)
            rows += rows_of(series, count, job["train"]["batch_size"])
    print(f"Rows per second of {options.job}, median of {options.repeats} alternating runs.")
    print(f"{processor_name()}; each host has one thread, and all share {CORES} cores.\n")
    print(markdown(rows))


if __name__ == "__main__":
    main()
