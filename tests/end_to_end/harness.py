"""Starts gpurun under a deadline, and reads what it leaves in a run folder."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import safetensors.numpy
import yaml

from scripts.commands import ROOT

DEADLINE = 120  # seconds
SIMULATE_GPUS = ROOT / "scripts/simulate-gpus"
NO_SIMULATION = 77  # its exit code where the simulated GPUs could not be built
CRASH = re.compile(r"terminate called|Segmentation fault|core dumped|Sanitizer|what\(\):")


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


class RunFolder:
    """What a run has stored, read anew each time."""

    def __init__(self, folder):
        self.folder = folder

    @property
    def summary(self):
        return summary_of(self.folder)

    @property
    def metrics(self):
        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    @property
    def resolved_job(self):
        return yaml.safe_load((self.folder / "job.yaml").read_text())

    @property
    def weights_file(self):
        return self.folder / "model.safetensors"

    @property
    def weights(self):
        return safetensors.numpy.load_file(self.weights_file)


@dataclass
class Run(RunFolder):
    """A command that has ended, and its run folder if it was given one."""

    code: int
    stdout: str
    stderr: str
    folder: Path | None = None


def call(*words, expect=0, deadline=DEADLINE, **options):
    """Runs any program to its end. `expect` is its exit code, or None for any."""
    words = list(map(str, words))
    options = {"input": "", "errors": "replace"} | options
    done = subprocess.run(words, capture_output=True, timeout=deadline, check=False, **options)
    run = Run(done.returncode, done.stdout, done.stderr)
    assert expect in (None, run.code), f"{words}: {run.code}\n{run.stdout[-5000:]}{run.stderr}"
    return run


def script_environment(program, **variables):
    """With this, the scripts take `program`'s build and this Python, and build nothing."""
    ours = {"GPURUN_BIN": str(program), "GPURUN_BUILD_DIR": str(program.parents[1])}
    return os.environ | ours | {"GPURUN_PYTHON": sys.executable} | variables


class Gpurun:
    """The program, run in `folder` with a private cache. It sees no GPU until `simulate`."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder
        self.env = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "NO_COLOR": "1"}
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        self._wrapper = []
        self._processes = []
        self._runs = 0

    def simulate(self, cards, *, without=None, fault=None, record=None, cuda=None):
        """From now on the program runs on simulated GPUs, or with `cards=None` on the CPU again.

        The arguments are those of scripts/simulate-gpus, as in `simulate("h100,h100:full")`.
        """
        self._wrapper = []
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        if cards is None:
            return self
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env.setdefault("GPURUN_BUILD_DIR", str(self.program.parents[1]))
        trial = call(SIMULATE_GPUS, cards, "--", "true", env=self.env, expect=None)
        if trial.code == NO_SIMULATION:
            pytest.skip(trial.stderr.strip())
        assert trial.code == 0, trial.stderr
        built = Path(self.env["GPURUN_BUILD_DIR"]) / "simulated_gpu/cuda13"
        for library in ("cublas", "cudnn", "nccl"):
            if not any((built / library).glob("lib*.so.*")):
                pytest.skip(f"there is no stand-in for {library}, since it is not installed")
        options = {"--without": without, "--fault": fault, "--record": record, "--cuda": cuda}
        given = [word for option in options.items() if option[1] for word in option]
        self._wrapper = [SIMULATE_GPUS, cards, *given, "--"]
        return self

    def write_job(self, job, name="job.yaml"):
        """Writes a job, given as text or as a dict, and returns its path."""
        path = self.folder / name
        path.write_text(job if isinstance(job, str) else yaml.safe_dump(job, sort_keys=False))
        return path

    def start(self, *arguments, **options):
        """Starts the program without waiting. `options` go to `subprocess.Popen`."""
        defaults = {
            "cwd": self.folder,
            "env": self.env,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "errors": "replace",
        }
        words = [*self._wrapper, self.program, *arguments]
        process = subprocess.Popen(list(map(str, words)), **(defaults | options))
        self._processes.append(process)
        return process

    def finish(self, process, *, expect=0, deadline=DEADLINE):
        """Waits for a started process. `expect` is its exit code, or None for any."""
        try:
            stdout, stderr = process.communicate(timeout=deadline)
        except subprocess.TimeoutExpired as late:
            pytest.fail(f"{process.args} still runs after {deadline} s:\n{late.stderr}")
        run = Run(process.returncode, stdout or "", stderr or "")
        assert expect in (None, run.code), f"exit code {run.code}, not {expect}:\n{run.stderr}"
        return run

    def run(self, *arguments, expect=0, deadline=DEADLINE):
        """Runs a command to its end, and checks that it did not crash."""
        run = self.finish(self.start(*arguments), expect=expect, deadline=deadline)
        assert run.code >= 0, f"killed by signal {-run.code}:\n{run.stderr}"
        assert not CRASH.search(run.stderr), run.stderr
        return run

    def train(self, job, settings=None, *, expect=0, deadline=DEADLINE):
        """Runs a job (a path, text or dict) into a new folder, with `settings` as `--set`."""
        self._runs += 1
        folder = self.folder / f"run-{self._runs}"
        arguments = [*self._job_arguments(job, settings), "--output", folder]
        run = self.run(*arguments, expect=expect, deadline=deadline)
        run.folder = folder
        return run

    def plan(self, job, settings=None):
        """What `gpurun plan --json` says of a job."""
        return json.loads(self.run("plan", *self._job_arguments(job, settings), "--json").stdout)

    def close(self):
        """Kills what a failed test has left running."""
        for process in self._processes:
            with process:
                process.kill()

    def _job_arguments(self, job, settings):
        arguments = [job if isinstance(job, Path) else self.write_job(job)]
        for key, value in (settings or {}).items():
            arguments += ["--set", f"{key}={json.dumps(value)}"]
        return arguments
