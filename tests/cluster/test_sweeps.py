"""A sweep whose trials are spread over ssh hosts, or over the nodes of a Slurm job."""

import json

from harness import Run
from live_run import wait_until
from resumable import checkpoints, stateful_job


def trials_of(folder):
    listed = json.loads((folder / "sweep.json").read_text())["trials"]
    return [Run(0, "", "", folder / trial["folder"]) for trial in listed]


def hosts_of(trials):
    return sorted(worker["host"] for trial in trials for worker in trial.summary["workers"])


def test_each_host_gets_a_trial(bed):
    gpurun = bed.gpurun(bed.hub)
    job = stateful_job(gpurun) | {"sweep": {"train.seed": [1, 2]}}
    sweep = gpurun.train(job, {"resources.hosts": ["n1", "n2"]})
    assert hosts_of(trials_of(sweep.folder)) == ["n1", "n2"]
    bed.assert_idle()


def test_a_submitted_sweep_uses_each_node_and_resumes_after_a_requeue(bed, slurm):
    gpurun = bed.gpurun(bed.hub, shared=True)
    job = stateful_job(gpurun, epochs=1_000_000, max_steps=10_000_000, schedule="constant")
    job |= {"checkpoint": {"every": "100 steps"}, "slurm": {"nodes": 2}}
    gpurun.write_job(job | {"sweep": {"train.seed": [1, 2]}})
    name, job_id = gpurun.run("submit", "job.yaml").stdout.splitlines()
    folder = gpurun.folder / name
    trials = trials_of(folder)
    assert "already" in gpurun.run("submit", "job.yaml", expect=2).stderr

    def saved():
        return [max(checkpoints(trial.folder), default=0) for trial in trials]

    wait_until(lambda: all(saved()), "checkpoints")
    assert hosts_of(trials) == ["n1", "n2"]
    slurm.run("scancel", "--batch", "--signal=USR1", job_id)
    wait_until(lambda: slurm.show(job_id)["JobState"] == "PENDING", "requeue", pause=0.1)
    before = saved()
    assert [trial.summary["steps"] for trial in trials] == before

    slurm.start_now(job_id)
    wait_until(lambda: all(map(int.__gt__, saved(), before)), "progress")
    assert "is stopped" in gpurun.run("stop", folder).stdout
    assert slurm.wait(job_id)["Restarts"] == "1"
    assert json.loads((folder / "sweep.json").read_text())["keys"] == ["train.seed"]
    bed.assert_idle()
