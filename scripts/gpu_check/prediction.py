"""`gpurun predict` on the GPU, which must agree with the CPU."""

import csv
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts.gpu_check.check import Check
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import IMAGES, VALIDATION_ROWS, make_job, table_job
from scripts.gpu_check.outcome import Failure
from scripts.gpu_check.runs import ON_THE_CPU, train
from scripts.gpu_check.shell import Shell

TOLERANCE = 1e-4


def predict(host: Host, shell: Shell, run: Path, inputs: str, device: str) -> NDArray[np.float64]:
    """The probabilities, [rows, classes]."""
    table = shell.folder / f"{device}.csv"
    command = [str(host.programs.gpurun), "predict", str(run), inputs, "--device", device]
    shell.run(command, stdout=table).require_success("gpurun predict")
    rows = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    if len(rows) != VALIDATION_ROWS:
        raise Failure(f"the {device} predicted {len(rows)} rows, not {VALIDATION_ROWS}")
    return np.array([[float(row[n]) for n in row if n.startswith("probability_")] for row in rows])


def compare_predictions(host: Host, shell: Shell) -> str:
    job = make_job(IMAGES, shell.folder)
    run, inputs = train(host, shell, job, ON_THE_CPU), job["data"]["validation"]["inputs"]
    return compare_devices(host, shell, run.folder, inputs)


def compare_averages(host: Host, shell: Shell) -> str:
    """The average of folds has a back end for each in one process."""
    job = table_job("none", shell.folder)
    job["resources"] = {"device": "cpu"}
    job["data"]["validation"] = {"folds": 3}
    (shell.folder / "job.yaml").write_text(json.dumps(job))
    shell.run([host.programs.gpurun, "job.yaml", "--output", "run"]).require_success("gpurun")
    lines = (shell.folder / "table.csv").read_text().splitlines(keepends=True)
    (shell.folder / "new.csv").write_text("".join(lines[: 1 + VALIDATION_ROWS]))
    return compare_devices(host, shell, shell.folder / "run", "new.csv")


def compare_devices(host: Host, shell: Shell, run: Path, inputs: str) -> str:
    ours, reference = (predict(host, shell, run, inputs, device) for device in ("gpu", "cpu"))
    found = np.abs(ours - reference).max()
    if not found <= TOLERANCE:  # Also where it is NaN.
        raise Failure(f"{found:.1e} from the CPU's probabilities, above {TOLERANCE:.0e}")
    return f"{found:.1e} from the CPU's probabilities, at most {TOLERANCE:.0e}"


CHECKS = [
    Check("predictions", 5, compare_predictions),
    Check("the average of folds", 2, compare_averages),
]
