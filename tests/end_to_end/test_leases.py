"""Runs share a machine's GPUs: each holds its own, and waits its turn for them."""

import getpass
import json
import os
import random
import signal
import tempfile
from pathlib import Path

import pytest

from gpu_jobs import FOUR, causes, dense_job, gpus_of
from harness import Gpurun, call, summary_of
from live_run import await_first_step, await_restart, processes_of, start_training
from programs import free_port, log_of, shell_job, write_files
from scripts.processes import read_proc, wait_until
from tenants import Tenant, board, holding_job, start, status_of

NOBODY = 65534
TWO = "h100,h100"


def test_runs_take_free_gpus_and_start_in_the_order_in_which_they_came(gpurun):
    gpurun.simulate(FOUR)
    first = start(gpurun, "first", gpus=1).holds()
    second = start(gpurun, "second", gpus=2).holds()
    assert (first.gpus, second.gpus) == ([0], [1, 2])
    large = start(gpurun, "large", gpus=4).waits()
    small = start(gpurun, "small", gpus=1).waits()
    user = getpass.getuser()
    assert (
        f"GPU 3 is promised to {user} (process {large.process.pid})" in small.summary["waiting_for"]
    )
    assert small.summary["workers"] == []

    shown = board(gpurun)
    holders = [[one["folder"] for one in gpu["holders"]] for gpu in shown["gpus"]]
    assert holders == [["first"], ["second"], ["second"], []]
    assert [(one["folder"], one["needs"]) for one in shown["waiting"]] == [
        ("large", 4),
        ("small", 1),
    ]
    table = gpurun.run("status", "--gpus").stdout
    assert f"(process {first.process.pid})" in table
    assert "no run" in table
    assert "waits for 4 GPUs: GPU 0 is held by" in gpurun.run("status", "large").stdout
    page = large.folder / "report.html"
    assert "Waiting for 4 GPUs" in wait_until(lambda: page.exists() and page.read_text(), "report")

    first.finish()
    second.finish()
    assert large.holds().gpus == [0, 1, 2, 3]
    assert status_of(small.folder) == "waiting"
    said = large.finish().stderr
    assert said.index("Waiting for 4 GPUs") < said.index("Waited") < said.index("Command:")
    assert large.summary["seconds"]["waiting"] > 0
    small.finish()
    assert (gpurun.folder / "clashes").read_text() == ""
    assert not processes_of(gpurun)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_twenty_jobs_of_two_users_all_finish_though_some_are_killed(program):
    if call("test", "-x", program, user=NOBODY, expect=None).code:
        pytest.skip("the build is in a folder that other users cannot enter")
    draw = random.Random(20)
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o777)
        users = {}
        for user in (0, NOBODY):
            (top / str(user)).mkdir(0o700)
            os.chown(top / str(user), user, user)
            users[user] = Gpurun(program, top / str(user)).simulate(FOUR)
        try:
            runs = []
            for number in range(20):
                user = (0, NOBODY)[number % 2]
                gpurun, folder = users[user], top / f"{user}/run-{number}"
                job = holding_job(top, folder.with_suffix(".go"), gpus=draw.choice([1, 1, 2, 4]))
                file = gpurun.write_job(job, f"{number}.yaml")
                runs.append(
                    Tenant(gpurun, gpurun.start(file, "--output", folder, user=user), folder)
                )
            wait_until(lambda: all(status_of(run.folder) for run in runs), "twenty runs")

            seen = json.loads(
                users[NOBODY]
                .finish(users[NOBODY].start("status", "--gpus", "--json", user=NOBODY))
                .stdout
            )
            claims = [*seen["waiting"], *(one for gpu in seen["gpus"] for one in gpu["holders"])]
            assert {(one["user"], one["folder"] is None) for one in claims} == {
                ("root", True),
                ("nobody", False),
            }

            killed = draw.sample(runs, 6)
            for run in killed[:3]:
                run.process.kill()
            left = [run for run in runs if run not in killed[:3]]
            while left:
                run = wait_until(
                    lambda: next((one for one in left if one.is_ready), None), "a turn"
                )
                left.remove(run)
                if run in killed:
                    run.process.kill()
                else:
                    run.finish()
            assert (top / "clashes").read_text() == ""
            for gpurun in users.values():
                wait_until(lambda gpurun=gpurun: not processes_of(gpurun), "the end of all")
        finally:
            for gpurun in users.values():
                gpurun.close()


def test_all_means_those_that_are_free_and_others_gpus_are_not_touched(gpurun):
    gpurun.simulate("h100,h100,h100")
    holder = start(gpurun, "holder", gpus=[1]).holds()
    gpurun.simulate("h100,h100,h100", record=gpurun.folder / "calls")
    run = gpurun.train(dense_job(gpurun), {"resources.device": "gpu"})
    assert gpus_of(run.summary) == [0, 2]
    assert causes(run.summary) == ["device_busy"]
    assert f"(process {holder.process.pid})" in run.summary["fallbacks"][0]["message"]
    doctor = json.loads(gpurun.run("doctor", "--json").stdout)
    assert "is held by" in json.dumps(doctor)
    touched = {
        uuid
        for file in gpurun.folder.glob("calls/*")
        for uuid in json.loads(file.read_text())["cards"]
    }
    assert touched == {worker["uuid"] for worker in run.summary["workers"]}


def test_after_its_wait_a_run_steps_down_or_is_refused(gpurun):
    gpurun.simulate(TWO)
    start(gpurun, "holder", gpus=1).holds()
    job = dense_job(gpurun)
    fewer = gpurun.train(job, {"resources.gpus": 2, "resources.wait": "300ms"})
    assert (gpus_of(fewer.summary), causes(fewer.summary)) == ([1], ["device_busy"])
    assert fewer.summary["seconds"]["waiting"] > 0.1
    on_cpu = gpurun.train(job, {"resources.gpus": [0], "resources.wait": "0s"})
    assert gpus_of(on_cpu.summary) == [None]
    assert "Waiting" not in on_cpu.stderr

    insists = {"resources.gpus": 2, "resources.device": "gpu"}
    at_once = gpurun.train(job, insists | {"resources.wait": "0s"}, expect=3)
    assert "GPU 0 (NVIDIA H100 80GB HBM3 (simulated)) is held by" in at_once.stderr
    assert not at_once.folder.exists()
    late = gpurun.train(job, insists | {"resources.wait": "200ms"}, expect=3)
    assert (late.summary["status"], late.summary["workers"]) == ("failed", [])
    gpurun.run("wait", late.folder, expect=3)
    assert "would_wait" in causes(gpurun.plan(job, insists), "notices")


def test_a_job_that_cannot_run_is_refused_before_it_waits(gpurun):
    gpurun.simulate("h100")
    start(gpurun, "holder").holds()
    assert "no-such-program" in gpurun.train({"command": "no-such-program"}, expect=2).stderr
    too_many = {"resources.gpus": 2, "resources.device": "gpu"}
    assert not gpurun.train(dense_job(gpurun), too_many, expect=3).folder.exists()


def test_a_waiting_run_is_stopped_and_later_gives_the_bytes_of_one_that_never_waited(gpurun):
    gpurun.simulate("h100")
    job = dense_job(gpurun)
    expected = gpurun.train(job).weights_file.read_bytes()
    holder = start(gpurun, "holder").holds()
    waiter = start(gpurun, "waiter", job).waits()
    assert gpurun.run("stop", "waiter").stdout == "waiter is stopped.\n"
    assert "was stopped by SIGTERM" in waiter.finish(143).stderr
    killed = start(gpurun, "waiter", job).waits()
    killed.process.kill()
    killed.finish(-signal.SIGKILL)
    assert "interrupted" in gpurun.run("status", "waiter").stdout
    again = start(gpurun, "waiter", job)
    wait_until(lambda: board(gpurun)["waiting"], "the queue")
    holder.finish()
    assert "Resuming" not in again.finish().stderr
    assert again.weights_file.read_bytes() == expected


def test_a_resumed_run_that_waits_keeps_its_summary(gpurun):
    gpurun.simulate("h100")
    job = dense_job(gpurun)
    short = start(gpurun, "run", job)
    short.finish()
    before = short.summary
    start(gpurun, "holder").holds()
    longer = start(gpurun, "run", job, "--set", "train.max_steps=40").waits()
    gpurun.run("stop", "run")
    longer.finish(143)
    before["seconds"]["waiting"] = longer.summary["seconds"]["waiting"]
    assert longer.summary == before | {"status": "stopped", "exit_code": 143}


def test_the_folder_of_a_run_that_only_waited_takes_a_changed_job(gpurun):
    gpurun.simulate("h100")
    holder = start(gpurun, "holder").holds()
    for job in (shell_job("echo typo"), dense_job(gpurun)):
        waiter = start(gpurun, "command" if "command" in job else "trainer", job).waits()
        gpurun.run("stop", waiter.folder)
    holder.finish()
    assert start(gpurun, "command", shell_job("echo mended")).finish().stdout == "mended\n"
    start(gpurun, "trainer", dense_job(gpurun, learning_rate=0.05)).finish()


def test_a_test_of_the_gpus_costs_a_run_none_of_them(gpurun):
    gpurun.simulate("h100:hangs,h100")
    doctor = gpurun.start("doctor", env=gpurun.env | {"GPURUN_PROBE_TIMEOUT": "5"})
    gpurun.simulate(TWO)
    wait_until(lambda: board(gpurun)["gpus"][0]["holders"], "the doctor's test")
    run = start(gpurun, "run", wait="0s").holds()
    assert (run.gpus, run.summary["fallbacks"]) == ([0, 1], [])
    gpurun.finish(doctor)


def test_an_agent_that_is_killed_during_a_timing_trial_is_replaced_with_its_lease(gpurun):
    gpurun.simulate(TWO)
    job = dense_job(gpurun, max_steps=9999999, epochs=1000000)
    run = start(gpurun, "run", job, balance="measured")

    def named(ending):
        return [pid for pid in processes_of(gpurun) if read_proc(pid, "cmdline").endswith(ending)]

    wait_until(
        lambda: any("gpurun-trainer" in read_proc(pid, "cmdline") for pid in named("")), "trial"
    )
    for agent in named("\0agent\0"):
        os.kill(agent, signal.SIGKILL)
    await_first_step(run.folder, run.process)
    assert [len(gpu["holders"]) for gpu in board(gpurun)["gpus"]] == [1, 1]


def test_a_suspended_waiter_holds_nobody_up_and_keeps_its_place(gpurun):
    gpurun.simulate(TWO)
    holder = start(gpurun, "holder", gpus=1).holds()
    large = start(gpurun, "large", gpus=2).waits()
    large.process.send_signal(signal.SIGSTOP)
    small = start(gpurun, "small", gpus=1).holds()
    last = start(gpurun, "last", gpus=1).waits()
    large.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(board(gpurun)["waiting"]) == 2, "its return")
    holder.finish()
    small.finish()
    large.holds()
    assert not last.is_ready


def test_a_command_that_waits_runs_its_code_as_it_was(gpurun):
    gpurun.simulate("h100")
    holder = start(gpurun, "holder").holds()
    write_files(gpurun.folder, {"train.sh": "#!/bin/sh\necho first\n"})
    waiter = start(gpurun, "waiter", {"command": "./train.sh"}).waits()
    write_files(gpurun.folder, {"train.sh": "#!/bin/sh\necho edited\n"})
    holder.finish()
    assert waiter.finish().stdout == "first\n"


@pytest.mark.parametrize("condition", ["full", "exclusive", "free=200MiB"])
def test_a_gpu_that_another_program_fills_is_waited_for(gpurun, condition):
    stranger = gpurun.folder / "stranger"
    stranger.touch()
    gpurun.simulate(f"h100:{condition}:while={stranger},h100")
    trainer = start(gpurun, "trainer", dense_job(gpurun), gpus=2).waits()
    assert "GPU 0 (NVIDIA H100" in trainer.summary["waiting_for"]
    # It cannot begin anyway, so it leaves the other GPU to later runs.
    later = start(gpurun, "later", gpus=1).holds()
    assert later.gpus == [1]
    later.finish()
    command = start(gpurun, "command", gpus=[0]).waits()
    stranger.unlink()
    command.finish()
    trainer.finish()
    assert (gpus_of(trainer.summary), trainer.summary["fallbacks"]) == ([0, 1], [])


def test_a_run_keeps_its_gpu_between_attempts(gpurun):
    gpurun.simulate("h100")
    live = start_training(gpurun, gpurun.write_job(dense_job(gpurun)), 1, "train.max_steps=9999999")
    waiter = start(gpurun, "waiter").waits()
    since = board(gpurun)["gpus"][0]["holders"][0]
    os.kill(live.workers[0], signal.SIGKILL)
    await_restart(live, 1)
    assert board(gpurun)["gpus"][0]["holders"][0]["seconds"] > since["seconds"]
    assert not waiter.is_ready
    live.process.kill()
    waiter.holds()
    assert not Path(f"/proc/{live.summary['workers'][0]['pid']}").exists()


def test_a_gpurun_within_a_command_inherits_its_lease(gpurun):
    gpurun.simulate("h100,h100,h100")
    start(gpurun, "holder", gpus=1).holds()
    for name in "ab":
        job = holding_job(gpurun.folder, gpurun.folder / "inner.go", gpus=1)
        gpurun.write_job(job, f"{name}.yaml")
    script = f"{gpurun.program} a.yaml --output a & {gpurun.program} b.yaml --output b; wait"
    outer = start(
        gpurun,
        "outer",
        {"command": ["sh", "-c", "until [ -e go ]; do sleep 0.05; done; " + script]},
    )
    outer.until(lambda: status_of(outer.folder) == "running", "start")
    start(gpurun, "waiter", gpus=1).waits()
    (gpurun.folder / "go").touch()
    wait_until(lambda: all("ready" in log_of(gpurun.folder / name, 0) for name in "ab"), "both")
    inner = {summary_of(gpurun.folder / name)["gpus"][0]["uuid"] for name in "ab"}
    assert inner == {gpu["uuid"] for gpu in outer.summary["gpus"]}
    assert (gpurun.folder / "clashes").read_text() == ""


def test_slurms_grant_stands(gpurun):
    gpurun.simulate("h100,h100:full")
    start(gpurun, "holder", gpus=1).holds()
    gpurun.env["SLURM_JOB_ID"] = "7"
    run = gpurun.train(dense_job(gpurun), {"resources.gpus": 2})
    assert (gpus_of(run.summary), causes(run.summary)) == ([0], ["device_busy"])


def test_runs_that_say_so_share_a_gpu_and_its_memory(gpurun):
    gpurun.simulate("rtx3060")
    job = shell_job('echo "ready $GPURUN_GPU_FRACTION"; until [ -e go ]; do sleep 0.05; done')
    sharers = [start(gpurun, name, job, runs_per_gpu=2).holds() for name in "ab"]
    assert log_of(sharers[0].folder, 0) == "ready 0.5000\n"
    assert len(board(gpurun)["gpus"][0]["holders"]) == 2
    others = [start(gpurun, f"of-{n}", job, runs_per_gpu=n).waits() for n in (2, 1)]
    (gpurun.folder / "go").touch()
    for run in sharers + others:
        run.finish()

    wide = dense_job(gpurun) | {"model": {"layers": [{"dense": 9000}, {"dense": 9000}]}}
    assert gpus_of(gpurun.plan(wide, {"resources.runs_per_gpu": 2})) == [0]
    assert causes(gpurun.plan(wide, {"resources.runs_per_gpu": 12})) == ["out_of_memory"]


def test_a_sweeps_trials_take_whichever_gpu_is_free(gpurun):
    gpurun.simulate("h100,h100,h100")
    holders = [start(gpurun, f"holder-{index}", gpus=[index]).holds() for index in range(3)]
    job = shell_job("echo $CUDA_VISIBLE_DEVICES", sweep={"env.TRIAL": [1, 2]})
    sweep = start(gpurun, "sweep", job)

    def record():
        return json.loads((sweep.folder / "sweep.json").read_text())

    sweep.until(
        lambda: (sweep.folder / "sweep.json").exists() and record()["status"] == "waiting", "wait"
    )
    holders[2].finish()
    assert "trial 2 waits for 1 GPU" in sweep.finish().stderr
    assert [trial["device"][:5] for trial in record()["trials"]] == ["GPU 2"] * 2
    for trial in record()["trials"]:
        assert summary_of(sweep.folder / trial["folder"])["gpus"][0]["index"] == 2


def test_a_sweep_puts_several_trials_on_a_gpu(gpurun):
    gpurun.simulate(TWO)
    script = "touch $TRIAL.ready; until [ $(ls *.ready | wc -l) = 4 ]; do sleep 0.05; done"
    job = {"command": ["sh", "-c", script], "sweep": {"env.TRIAL": [1, 2, 3, 4]}}
    run = gpurun.train(job, {"resources.runs_per_gpu": 2})
    used = [summary_of(folder)["gpus"][0]["index"] for folder in run.folder.glob("trial-*")]
    assert sorted(used) == [0, 0, 1, 1]


def test_predict_and_bench_respect_leases(gpurun):
    gpurun.simulate("h100")
    job = dense_job(gpurun, precision="tf32")
    job["data"]["validation"] = 0.2
    model = gpurun.train(job).folder
    holder = start(gpurun, "holder").holds()
    rows = job["data"]["train"]["inputs"]
    automatic = gpurun.run("predict", model, rows)  # It was scored in tf32, so a GPU is sought.
    assert "Device: the CPU" in automatic.stderr
    assert "is held by" in automatic.stderr
    predict = gpurun.start("predict", model, rows, "--device", "gpu")
    bench = gpurun.start("bench", gpurun.write_job(job), "--json")
    wait_until(lambda: len(board(gpurun)["waiting"]) == 2, "both in the queue")
    holder.finish()
    assert "Device: GPU 0" in gpurun.finish(predict).stderr
    timed = json.loads(gpurun.finish(bench).stdout)["candidates"]
    assert [(one["device"], one["error"]) for one in timed] == [("cpu", None), ("gpu", None)]


def test_nodes_of_a_launch_share_a_hosts_gpus_and_never_queue(gpurun):
    gpurun.simulate("h100")
    flags = ["launch", "--nnodes", 2, "--master-port", free_port(), "--no-python"]
    nodes = [gpurun.start(*flags, "--node-rank", n, "printenv", "GPURUN_DEVICE") for n in (0, 1)]
    assert all("gpu" in gpurun.finish(node).stdout for node in nodes)
    start(gpurun, "holder").holds()
    refused = gpurun.run(*flags, "--node-rank", 0, "true", expect=3)
    assert "a node of several does not wait" in refused.stderr
