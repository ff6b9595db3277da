"""Runs that hold their GPUs until a test lets them go, and notice if another is on them."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from harness import RunFolder, summary_of
from programs import log_of
from scripts.processes import wait_until

# Its arguments are a folder that all tenants share, and the file that it waits for.
HOLD = """
for gpu in $(echo "${CUDA_VISIBLE_DEVICES-0,1,2,3}" | tr , ' '); do
  eval "exec $((gpu + 3))<$0/gpu-$gpu"
  flock -n $((gpu + 3)) || echo "$gpu" >>"$0/clashes"
done
echo "ready on ${CUDA_VISIBLE_DEVICES-all}"
while [ ! -e "$1" ]; do sleep 0.05; done
"""


def prepare(folder):
    for name in ("gpu-0", "gpu-1", "gpu-2", "gpu-3", "clashes"):
        (folder / name).touch()
        (folder / name).chmod(0o666)


def holding_job(folder, go, **resources):
    prepare(folder)
    return {"command": ["sh", "-c", HOLD, str(folder), str(go)], "resources": resources}


def status_of(folder):
    with contextlib.suppress(FileNotFoundError):
        return summary_of(folder)["status"]
    return None


@dataclass
class Tenant(RunFolder):
    gpurun: object
    process: object
    folder: Path

    @property
    def is_ready(self):
        return "ready" in log_of(self.folder, 0)

    @property
    def gpus(self):
        return [gpu["index"] for gpu in self.summary["gpus"]]

    def until(self, condition, what):
        def check():
            assert self.process.poll() is None or condition(), self.process.communicate()
            return condition()

        wait_until(check, f"{what} of {self.folder.name}")
        return self

    def holds(self):
        return self.until(lambda: self.is_ready, "start")

    def waits(self):
        return self.until(lambda: status_of(self.folder) == "waiting", "wait")

    def finish(self, expect=0):
        self.folder.with_suffix(".go").touch()
        return self.gpurun.finish(self.process, expect=expect)


def start(gpurun, name, job=None, *options, **resources):
    """A holding command, unless another `job` is given."""
    folder = gpurun.folder / name
    job = job or holding_job(gpurun.folder, folder.with_suffix(".go"))
    file = gpurun.write_job(
        job | {"resources": job.get("resources", {}) | resources}, f"{name}.yaml"
    )
    return Tenant(gpurun, gpurun.start(file, "--output", folder, *options), folder)


def board(gpurun):
    return json.loads(gpurun.run("status", "--gpus", "--json").stdout)
