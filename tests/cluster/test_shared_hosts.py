"""Hosts that several runs share, runs that outlive a login, and hosts that come back."""

import json
import signal

from agreement import assert_agree
from gpu_jobs import causes, dense_job, hosts_of
from programs import await_logs, log_of, shell_job
from resumable import await_checkpoint, saved_step
from scripts.processes import wait_until
from tenants import start, status_of

UNTIL_GO = "echo ready; until [ -e $0 ]; do sleep 0.05; done; echo done; exit $1"


def until_go(name, code=0):
    return {"command": ["sh", "-c", UNTIL_GO, f"{name}.go", str(code)]}


def test_a_detached_run_survives_its_ssh_connection_and_is_followed_from_another(bed):
    gpurun = bed.gpurun(bed.n1)
    gpurun.write_job(until_go("job", 7))
    there = f"cd {gpurun.folder} && {gpurun.program}"
    login = bed.hub.start("ssh", "-tt", "n1", f"{there} job.yaml --detach; exec sleep 600")
    folder = gpurun.folder / "runs/job/001"
    await_logs(folder, 1)
    wait_until(lambda: any(each.words == ["sleep", "600"] for each in bed.n1.processes()), "return")
    login.kill()
    wait_until(
        lambda: not any(each.words == ["sleep", "600"] for each in bed.n1.processes()), "hang-up"
    )
    follower = bed.hub.start("ssh", "n1", f"{there} logs -f job")
    assert follower.stdout.readline().startswith("Command: ")
    (gpurun.folder / "job.go").touch()
    assert "done" in follower.communicate(timeout=60)[0]
    assert follower.returncode == 7
    # Without a terminal, ssh itself waits for whatever holds its pipes.
    (gpurun.folder / "job.go").unlink()
    assert bed.hub.run("ssh", "n1", f"{there} job.yaml --detach --fresh") == "runs/job/002\n"
    gpurun.run("stop", "job")
    bed.assert_idle()


def test_jobs_that_want_the_same_hosts_take_turns_on_both(bed):
    bed.n1.simulate("h100")
    bed.n2.simulate("h100")
    on_n1, on_n2 = bed.gpurun(bed.n1, shared=True), bed.gpurun(bed.n2, shared=True)
    holder = start(on_n2, "holder", until_go("holder")).holds()
    runs = [
        start(gpurun, f"run-{number}", until_go(f"run-{number}"), hosts=hosts).waits()
        for number, (gpurun, hosts) in enumerate(
            [(on_n1, ["n1", "n2"]), (on_n2, ["n2", "n1"]), (on_n1, ["n2", "n1"])]
        )
    ]
    assert runs[0].summary["waiting_for"].startswith("1 GPU on n2: GPU 0 is held by root")
    shown = json.loads(on_n1.run("status", "--gpus", "--json").stdout)
    assert (shown["gpus"][0]["holders"], len(shown["waiting"])) == ([], 3)
    holder.finish()
    for number, run in enumerate(runs):
        run.holds()
        assert not any(later.is_ready for later in runs[number + 1 :])
        assert sorted(hosts_of(run.summary)) == ["n1", "n2"]
        if number == 1:
            run.process.kill()
        else:
            run.finish()
    bed.assert_idle()


def test_a_sweep_leaves_a_host_that_others_hold(bed):
    bed.n1.simulate("h100")
    bed.n2.simulate("h100")
    gpurun = bed.gpurun(bed.n1, shared=True)
    holder = start(bed.gpurun(bed.n2, shared=True), "holder", until_go("holder")).holds()
    job = shell_job("hostname", sweep={"env.TRIAL": [1, 2, 3]})
    run = gpurun.train(job, {"resources.hosts": ["n1", "n2"]})
    assert [log_of(folder, 0) for folder in run.folder.glob("trial-*")] == ["n1\n"] * 3
    holder.finish()
    bed.assert_idle()


def test_a_host_that_is_cut_off_and_restored_rejoins(bed):
    gpurun = bed.gpurun(bed.n1)
    job = dense_job(gpurun, learning_rate=0.0002)
    job["train"] |= {"epochs": 1000000}
    job["train"].pop("max_steps", None)
    job["resources"] = {"threads": 1, "device": "cpu"}
    job["checkpoint"] = {"every": "200ms"}
    gpurun.distribute()
    recovery = {"recovery": {"stall_timeout": "3s", "rejoin": "1s"}}
    run = start(gpurun, "run", job | recovery, hosts=["n1", "n2", "n3"])

    def trains_on(*hosts):
        run.until(
            lambda: status_of(run.folder) and hosts_of(run.summary) == list(hosts), str(hosts)
        )
        await_checkpoint(run.folder, saved_step(run.folder))

    trains_on("n1", "n2", "n3")
    bed.n2.cut()
    trains_on("n1", "n3")
    assert causes(run.summary) == ["host_lost"]
    bed.n2.reconnect()
    trains_on("n1", "n2", "n3")
    run.process.send_signal(signal.SIGTERM)
    assert "n2 answers again, and rejoins the run" in run.finish(143).stderr
    assert (run.summary["fallbacks"], run.summary["restarts"]) == ([], 1)
    unbroken = gpurun.train(job, {"train.max_steps": run.summary["steps"]})
    assert_agree(run.weights, unbroken.weights)
    bed.assert_idle()
