"""A sweep whose trials are spread over ssh hosts, or over the nodes of a Slurm job."""

import sweeps
from harness import summary_of
from programs import log_of
from resumable import saved_step, stateful_job
from samples import ENDLESS
from scripts.processes import wait_until
from slurm import submit


def hosts_of(trials):
    return sorted(worker["host"] for trial in trials for worker in trial.summary["workers"])


def test_each_host_gets_a_trial(bed):
    gpurun = bed.gpurun(bed.hub)
    job = stateful_job(gpurun) | {"sweep": {"train.seed": [1, 2]}}
    sweep = gpurun.train(job, {"resources.hosts": ["n1", "n2"]})
    assert hosts_of(sweeps.trials(sweep.folder)) == ["n1", "n2"]
    bed.assert_idle()


def test_a_host_with_files_of_its_own_is_sent_the_snapshot(bed):
    gpurun = bed.gpurun(bed.hub)
    (gpurun.folder / "train.sh").write_text("echo stale")
    gpurun.distribute()
    (gpurun.folder / "train.sh").write_text("echo swept $X")
    job = {"command": "sh train.sh", "sweep": {"env.X": [1, 2]}}
    trials = sweeps.trials(gpurun.train(job, {"resources.hosts": ["n1", "n2"]}).folder)
    assert [log_of(trial.folder, 0) for trial in trials] == ["swept 1\n", "swept 2\n"]
    bed.assert_idle()


def test_a_submitted_sweep_uses_each_node_and_resumes_after_a_requeue(bed, slurm):
    gpurun = bed.gpurun(bed.hub, shared=True)
    job = stateful_job(gpurun, **ENDLESS)
    job |= {"checkpoint": {"every": "100 steps"}, "slurm": {"nodes": 2}}
    sweep = submit(gpurun, job | {"sweep": {"train.seed": [1, 2]}})
    trials = sweeps.trials(sweep.folder)
    assert "already" in gpurun.run("submit", "job.yaml", expect=2).stderr

    def saved():
        return [saved_step(trial.folder) for trial in trials]

    wait_until(lambda: all(saved()), "checkpoints")
    assert hosts_of(trials) == ["n1", "n2"]
    slurm.warn(sweep.id)
    slurm.await_field(sweep.id, "JobState", "PENDING")
    before = saved()
    assert [trial.summary["steps"] for trial in trials] == before

    slurm.start_now(sweep.id)
    wait_until(lambda: all(map(int.__gt__, saved(), before)), "progress")
    assert "is stopped" in gpurun.run("stop", sweep.folder).stdout
    assert slurm.wait(sweep.id)["Restarts"] == "1"
    assert sweeps.record(sweep.folder)["keys"] == ["train.seed"]
    bed.assert_idle()


def test_submitted_folds_use_each_node_and_end_in_their_average(bed, slurm):
    gpurun = bed.gpurun(bed.hub, shared=True)
    job = stateful_job(gpurun) | {"checkpoint": {"every": "auto"}, "slurm": {"nodes": 2}}
    job["data"]["validation"] = {"folds": 2}
    run = submit(gpurun, job)
    assert slurm.wait(run.id)["JobState"] == "COMPLETED"
    assert hosts_of(sweeps.trials(run.folder)) == ["n1", "n2"]
    assert summary_of(run.folder)["validation"]["rows"] == 105
    assert "no fold left" in gpurun.run("submit", "job.yaml", "--resume").stderr
    bed.assert_idle()
