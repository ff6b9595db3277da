"""What a check is, and the loop that goes through all of them whatever fails."""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from scripts.gpu_check.outcome import Failure, Skip, Slow
from scripts.gpu_check.programs import Programs
from scripts.gpu_check.shell import Shell

Result = Literal["pass", "FAIL", "skip", "slow"]


@dataclass
class Gpu:
    name: str
    uuid: str
    usable: bool
    capability: float = 9.0


@dataclass
class Host:
    """What all checks share."""

    programs: Programs
    cases: str  # A GoogleTest filter for the conformance suite.
    scratch: Path
    gpus: list[Gpu] = field(default_factory=list)  # The doctor's check fills it in,
    cuda: tuple[int, ...] = (13, 0)  # and the newest CUDA that the driver runs.

    @property
    def usable(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.usable]

    @property
    def has_bf16(self) -> bool:
        return all(gpu.capability >= 8.0 for gpu in self.usable)

    @property
    def inevitable(self) -> set[str]:
        """The causes of the steps down that come with the cards' age, and so are no fault."""
        causes = set()
        if any(gpu.capability < 5.0 for gpu in self.usable):
            causes.add("library_missing")
        if self.cuda < (11, 4):
            causes.add("graphs_unavailable")
        return causes

    @property
    def simulated(self) -> bool:
        # Where the doctor lists no card, only the variable of scripts/simulate-gpus tells.
        named = any("(simulated)" in gpu.name for gpu in self.gpus)
        return named or "GPURUN_SIMULATED_HOST" in os.environ

    def variables(self) -> dict[str, str]:
        variables = self.programs.variables | {
            "XDG_CACHE_HOME": str(self.scratch / "cache"),
            "NO_COLOR": "1",
        }
        # A sick card fails the doctor's check, and need not fail all the others too.
        if 0 < len(self.usable) < len(self.gpus):
            names = [gpu.uuid for gpu in self.usable]
            # The oldest drivers know no UUIDs.
            if not names[0].startswith("GPU-"):
                listed = os.environ.get("CUDA_VISIBLE_DEVICES")
                indices = listed.split(",") if listed else map(str, range(len(self.gpus)))
                names = [i for i, gpu in zip(indices, self.gpus, strict=False) if gpu.usable]
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(names)
        return variables


@dataclass
class Check:
    """One row of the table. `run` returns what it found, or raises one of outcome.py."""

    name: str
    seconds: float
    run: Callable[[Host, Shell], str]
    each_kind: bool = False  # Where the GPUs differ, it has a row for each compute capability.


@dataclass
class Row:
    step: str
    check: str
    result: Result
    details: str
    seconds: float


def rows_of(check: Check, host: Host) -> list[tuple[Check, Host]]:
    kinds = {gpu.capability: gpu for gpu in reversed(host.usable)}
    if not check.each_kind or len(kinds) < 2:
        return [(check, host)]
    return [
        (
            replace(check, name=f"{check.name}, on {chosen.name}"),
            replace(host, gpus=[replace(gpu, usable=gpu is chosen) for gpu in host.gpus]),
        )
        for _, chosen in sorted(kinds.items())
    ]


def attempt(check: Check, host: Host, shell: Shell) -> tuple[Result, str]:
    try:
        return "pass", check.run(host, shell)
    except Skip as reason:
        return "skip", str(reason)
    except Slow as figures:
        return "slow", str(figures)
    except Failure as cause:
        return "FAIL", str(cause)
    except Exception as error:  # Output that cannot be read must not cost the other checks.
        shell.note(traceback.format_exc())
        return "FAIL", f"{type(error).__name__}: {error}"


def run_checks(
    steps: dict[str, list[Check]], host: Host, output: Path, seconds: float, time_factor: float
) -> list[Row]:
    """Each step's log is `output`/STEP.log. All of them together take at most `seconds`."""
    deadline = time.monotonic() + seconds * time_factor
    rows = []
    for step, checks in steps.items():
        for check, part in [row for each in checks for row in rows_of(each, host)]:
            began = time.monotonic()
            limit = min(check.seconds * time_factor, deadline - began)
            folder = Path(tempfile.mkdtemp(dir=host.scratch))
            shell = Shell(folder, output / f"{step}.log", limit, part.variables())
            shell.note(f"=== {check.name}")
            result, details = (
                attempt(check, part, shell)
                if limit > 0
                else ("FAIL", f"no time was left for it; run the step {step} alone")
            )
            shell.note(f"=== {result}: {details}\n")
            print(f"{step}, {check.name}: {result}", file=sys.stderr, flush=True)
            rows.append(Row(step, check.name, result, details, time.monotonic() - began))
    return rows
