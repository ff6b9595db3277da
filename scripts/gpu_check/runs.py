"""Trains a job with gpurun, and keeps what is needed to study the run."""

import contextlib
import json
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.datasets import lasting
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Failure, OutOfTime
from scripts.gpu_check.programs import LIBRARY_PATH
from scripts.gpu_check.shell import Shell

ON_THE_CPU: Section = {"device": "cpu", "workers": 1, "threads": 1}
ON_THE_FIRST_GPU: Section = {"device": "gpu", "gpus": [0]}
NO_LIBRARIES = {LIBRARY_PATH: ""}
# The causes that NO_LIBRARIES leads to.
FALLBACK_KERNEL_CAUSES = {"library_missing", "driver_too_old"}


@dataclass
class Run:
    folder: Path
    summary: Section
    output: str

    @property
    def weights(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def log(self) -> str:
        return (self.folder / "logs/rank-0.log").read_text("utf-8", errors="replace")

    @property
    def methods(self) -> set[str]:
        """The kernels, engines and algorithms that its profile names."""
        events = json.loads((self.folder / "trace.json").read_text("utf-8"))["traceEvents"]
        return {event.get("args", {}).get("method") for event in events} - {None}

    def require_no_fallback(
        self, host: Host, intended: Collection[str] = (), lead: str = ""
    ) -> None:
        """Else a fallback kernel would pass in place of what is to be checked."""
        for fallback in self.summary["fallbacks"]:
            if fallback["cause"] not in {*host.inevitable, *intended}:
                raise Failure(f"{lead}{fallback['cause']}: {fallback['message']}")


def keep_profile(host: Host, shell: Shell, folder: Path, title: str) -> None:
    title += ", on a simulated GPU whose times mean nothing" if host.simulated else ""
    shell.output.profiles.attach(title, folder / "profile.txt")
    shell.output.profiles.attach(f"{title}: rank-0.log", folder / "logs/rank-0.log")
    shell.output.add_trace(f"{title}.json", folder / "trace.json")


def train(
    host: Host,
    shell: Shell,
    job: Section,
    resources: Section,
    variables: dict[str, str] | None = None,
    *,
    timed: bool = False,
    profile: str = "",
    resumed: Run | None = None,
) -> Run:
    """The job's paths start from the check's folder. `profile` is the title to keep one under."""
    folder = resumed.folder if resumed else Path(tempfile.mkdtemp(dir=shell.folder)) / "run"
    # A restart would hide a crash, and a late run has nothing worth saving.
    recovery = {"restarts": 0, "grace": "1s"}
    text = json.dumps(job | {"resources": resources | {"wait": "0s"}, "recovery": recovery})
    (shell.folder / "job.yaml").write_text(text)
    shell.note(f"job.yaml: {text}")
    command: list[str | Path] = [host.programs.gpurun, "job.yaml", "--output", folder]
    try:
        done = shell.run([*command, *["--profile"] * bool(profile)], variables, timed=timed)
    finally:
        if resources is not ON_THE_CPU:
            shell.output.log.attach("summary.json", folder / "summary.json")
        for log in sorted(folder.glob("logs/*")):
            shell.output.log.attach(log.name, log)
    done.require_success("gpurun")
    if profile:
        keep_profile(host, shell, folder, profile)
    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    if {worker["device"] for worker in summary["workers"]} != {resources["device"]}:
        raise Failure(f"the job did not train on the {resources['device']}")
    precision = job["train"].get("precision", "auto")
    if precision not in ("auto", summary["precision"]):
        raise Failure(f"the job trained in {summary['precision']}, not in {precision}")
    return Run(folder, summary, done.output)


@contextlib.contextmanager
def studied_on_failure(host: Host, shell: Shell, job: Section) -> Iterator[None]:
    """A timed run has no logs of the libraries, so after a failure three steps are run for them."""
    try:
        yield
    except OutOfTime:
        raise
    except Failure:
        shell.note("Again, with the libraries' logs:")
        short = job | {"train": lasting(job["train"], 3)}
        # It must choose its algorithms anew, and no timed run may inherit that choice.
        cache = {"XDG_CACHE_HOME": str(shell.folder / "cache")}
        with contextlib.suppress(Failure):
            train(host, shell, short, ON_THE_FIRST_GPU, cache)
        raise
