"""Times the preparation of a large CSV file beside pandas.read_csv.

gpurun's time is that of the whole `gpurun plan` with an empty cache: it reads, fits, encodes and
stores the table. That of pandas is the one call, without starting Python or importing.
The two alternate, and the file is in the page cache for both.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from scripts.commands import GPURUN
from scripts.processes import bytes_of, family_of

DISTINCT_ROWS = 50_000  # They repeat under new row numbers, since generating takes long.
PATIENCE = 600  # seconds
PANDAS = """
import sys, time, pandas
began = time.perf_counter()
frame = pandas.read_csv(sys.argv[1])
print(time.perf_counter() - began)
"""


def mixed_row(draw: random.Random) -> list[str]:
    return [
        f"{draw.randint(2015, 2024)}-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}",
        draw.choice(["basic", "plus", "premium"]),
        draw.choice(["New York", "Lagos", "Buenos Aires", "Oslo", "Mumbai", "Perth"]),
        f"product-{int(draw.paretovariate(0.7)) % 500}",
        *(str(draw.randrange(10**digits)) for digits in (1, 2, 3, 5)),
        *(f"{draw.lognormvariate(4, 1):.2f}" for _ in range(3)),
        *(f"{draw.gauss(0, 1):.6f}" if draw.random() > 0.02 else "" for _ in range(3)),
        draw.choice(["yes", "no"]),
    ]


def numeric_row(draw: random.Random) -> list[str]:
    return [f"{draw.gauss(0, 10):.5f}" for _ in range(21)]


TABLES = {"mixed": mixed_row, "numeric": numeric_row}


def write_table(path: Path, make_row: Callable[[random.Random], list[str]], size: int) -> None:
    draw = random.Random(0)
    rows = [",".join(make_row(draw)) for _ in range(DISTINCT_ROWS)]
    inputs = [f"x{column}" for column in range(rows[0].count(","))]
    with path.open("w") as file:
        size -= file.write(",".join(["id", *inputs, "y"]) + "\n")
        for number, row in enumerate(itertools.cycle(rows)):
            size -= file.write(f"{number},{row}\n")
            if size <= 0:
                break
        file.flush()
        os.fsync(file.fileno())


def watch(words: list[str], variables: dict[str, str]) -> tuple[float, int, str]:
    """The seconds that a command takes, its peak of anonymous memory, and its output."""
    peak = 0
    began = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(words, env=os.environ | variables, stdout=output, stderr=output) as child,
    ):
        while child.poll() is None:
            peak = max(peak, sum(bytes_of(pid, "RssAnon") for pid in family_of(child.pid)))
            if time.perf_counter() - began > PATIENCE:
                child.kill()
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        output.seek(0)
        text = output.read()
    if child.returncode != 0:
        sys.exit(f"{words[0]} failed:\n{text}")
    return seconds, peak, text


def time_gpurun(table: Path) -> tuple[float, int]:
    job = table.with_suffix(".yaml")
    job.write_text(f"data: {{train: {table.name}, target: y}}\nresources: {{device: cpu}}\n")
    with tempfile.TemporaryDirectory(dir=table.parent) as cache:
        seconds, peak, _ = watch([str(GPURUN), "plan", str(job)], {"XDG_CACHE_HOME": cache})
    return seconds, peak


def time_pandas(table: Path) -> tuple[float, int]:
    _, peak, text = watch([sys.executable, "-c", PANDAS, str(table)], {})
    return float(text.split()[-1]), peak


def summarise(name: str, runs: list[tuple[float, int]]) -> float:
    seconds = [run[0] for run in runs]
    median = statistics.median(seconds)
    print(
        f"  {name}: {median:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}),"
        f" at most {max(run[1] for run in runs) / 1e6:.0f} MB of anonymous memory"
    )
    return median


def compare(name: str, megabytes: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory(prefix="benchmark-tables-") as folder:
        whole, tenth = Path(folder, "whole.csv"), Path(folder, "tenth.csv")
        write_table(whole, TABLES[name], megabytes * 10**6)
        write_table(tenth, TABLES[name], megabytes * 10**5)
        runs = [
            (time_gpurun(whole), time_pandas(whole), time_gpurun(tenth)) for _ in range(repeats)
        ]
    print(f"{name}, {megabytes} MB, median of {repeats}:")
    ours = summarise("gpurun", [run[0] for run in runs])
    theirs = summarise("pandas.read_csv", [run[1] for run in runs])
    small = summarise("gpurun on a tenth", [run[2] for run in runs])
    print(f"  gpurun takes {ours / theirs:.2f} of pandas' time", end="; ")
    print(f"ten times the rows take {ours / small:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-tables", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)} (default: both)")
    parser.add_argument("--megabytes", type=int, default=1000, help="(default: 1000)")
    parser.add_argument("--repeats", type=int, default=3, help="(default: 3)")
    options = parser.parse_args()
    if options.megabytes < 1 or options.repeats < 1:
        parser.error("--megabytes and --repeats are at least 1")
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    for name in options.tables or TABLES:
        compare(name, options.megabytes, options.repeats)


if __name__ == "__main__":
    main()
