"""Checks gpurun on this host's GPUs in under eight minutes, and ends with one table."""

import argparse
import math
import signal
import sys
import tempfile
import time
from pathlib import Path

from scripts.gpu_check import conformance, doctor, speed, training
from scripts.gpu_check.bundle import pack
from scripts.gpu_check.check import Check, Host, run_checks
from scripts.gpu_check.outcome import Failure
from scripts.gpu_check.programs import Programs, find_programs
from scripts.gpu_check.report import RESULTS, write_report

# In the order in which they run. The sanitizer's time is the least certain, so it has what is left.
STEPS: dict[str, list[Check]] = {
    "doctor": doctor.CHECKS,
    "conformance": conformance.PLAIN,
    "graphs": training.GRAPHS,
    "cpu": training.CPU,
    "stand-by": training.STAND_BY,
    "ptx": conformance.PTX + training.PTX,
    "bf16": training.BF16,
    "nccl": training.NCCL,
    "speed": speed.CHECKS,
    "sanitizer": conformance.SANITIZED,
}
# Eight minutes, less the time to unpack a bundle and to stop a check that is late.
TOTAL_SECONDS = 460


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)} (default: all)")
    add("--output", type=Path, metavar="DIR", help="for the logs (default: runs/gpu-check/TIME)")
    add("--cases", default="*", metavar="FILTER", help="conformance cases, as in --gtest_filter")
    add("--time-factor", type=float, default=1, metavar="X", help="multiplies every time limit")
    add("--pack", type=Path, metavar="DIR", help="check nothing, but write a bundle into DIR")
    options = parser.parse_args()
    if unknown := [step for step in options.steps if step not in STEPS]:
        parser.error(f"no step is called {unknown[0]}; choose from {', '.join(STEPS)}")
    if not 0 < options.time_factor < math.inf:
        parser.error("--time-factor must be a number above zero")
    if options.pack and (
        options.steps or options.output or options.cases != "*" or options.time_factor != 1
    ):
        parser.error("--pack takes no steps or other options; give them to the bundle's gpu-check")
    return options


def check_host(programs: Programs, options: argparse.Namespace) -> bool:
    output: Path = options.output or Path("runs/gpu-check", time.strftime("%Y%m%d-%H%M%S"))
    output = output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    for name in [RESULTS, *(f"{step}.log" for step in STEPS)]:
        if (output / name).exists():
            raise Failure(f"{output} already holds {name}; give --output another folder")

    # The doctor always runs, since it tells the other steps which GPUs there are.
    chosen = {"doctor", *(options.steps or STEPS)}
    steps = {step: checks for step, checks in STEPS.items() if step in chosen}
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        host = Host(programs, options.cases, Path(scratch))
        rows = run_checks(steps, host, output, TOTAL_SECONDS, options.time_factor)
    return write_report(host, rows, output)


def main() -> int:
    options = parse_options()
    # As an exception, it stops the command that is running and removes the scratch folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        programs = find_programs()
        if options.pack:
            pack(programs, options.pack)
            return 0
        return 0 if check_host(programs, options) else 1
    except (Failure, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
