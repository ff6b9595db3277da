"""`--detach`, `logs`, `wait` and `notify`."""

import json
import os
import signal
import subprocess

import pytest

from gpu_jobs import dense_job
from harness import summary_of
from live_run import processes_of
from programs import await_logs, shell_job, write_files
from scripts.processes import read_proc, wait_until
from tenants import start

UNTIL_GO = "echo ready; until [ -e go ]; do sleep 0.05; done; echo last words >&2; exit $0"


def detach(gpurun, job, *options, name="job"):
    """The command returns only when nothing holds its pipes open."""
    run = gpurun.run(gpurun.write_job(job, f"{name}.yaml"), "--detach", *options)
    assert "Detached" in run.stderr
    return gpurun.folder / run.stdout.removesuffix("\n")


def waiting_job(code):
    return {"command": ["sh", "-c", UNTIL_GO, str(code)]}


def test_a_detached_run_outlives_its_terminal_and_is_followed_to_its_exit_code(gpurun):
    terminal, line = os.openpty()
    streams = {"stdin": line, "stdout": line, "stderr": line, "start_new_session": True}
    command = gpurun.start(gpurun.write_job(waiting_job(7)), "--detach", **streams)
    assert command.wait(60) == 0
    os.close(line)
    os.close(terminal)
    with pytest.raises(ProcessLookupError):
        os.killpg(command.pid, signal.SIGHUP)

    await_logs(gpurun.folder / "runs/job/001", 1)
    so_far = wait_until(lambda: "ready" in (out := gpurun.run("logs", "job").stdout) and out, "log")
    assert "Run folder: runs/job/001" in so_far
    follower = gpurun.start("logs", "-f", "latest")
    (gpurun.folder / "go").touch()
    followed = gpurun.finish(follower, expect=7).stdout
    assert followed.startswith(so_far)
    assert "last words" in followed
    assert "The run failed" in followed
    assert gpurun.run("logs", "job").stdout == followed
    assert gpurun.run("logs", "job", "--rank", 0).stdout == "ready\nlast words\n"
    assert "no log of a rank 1" in gpurun.run("logs", "job", "--rank", 1, expect=2).stderr
    wait_until(lambda: not processes_of(gpurun), "the end")


def test_a_detached_training_gives_the_same_model_and_its_log_has_the_results(gpurun):
    job = dense_job(gpurun)
    attached = gpurun.train(job)
    log = gpurun.run("logs", attached.folder).stdout
    assert sorted(log.splitlines()) == sorted((attached.stderr + attached.stdout).splitlines())
    folder = detach(gpurun, job)
    assert "Rank 0 trained" in gpurun.run("logs", "-f", folder).stdout
    assert (folder / "model.safetensors").read_bytes() == attached.weights_file.read_bytes()
    again = gpurun.run("job.yaml", "--detach", "--resume")
    assert (again.stdout, "Detached" in again.stderr) == ("runs/job/001\n", False)


@pytest.mark.parametrize("job", [{"command": "no-such-program"}, {"data": {"train": "job.yaml"}}])
def test_a_job_that_is_refused_is_refused_in_the_foreground(gpurun, job):
    file = gpurun.write_job(job)
    attached, detached = gpurun.run(file, expect=2), gpurun.run(file, "--detach", expect=2)
    assert (detached.stdout, detached.stderr) == ("", attached.stderr)
    assert not (gpurun.folder / "runs").exists()
    assert not processes_of(gpurun)


def test_wait_gives_the_first_code_that_is_not_zero(gpurun):
    folders = [detach(gpurun, waiting_job(code), name=f"ends-{code}") for code in (0, 5, 9)]
    stopped, killed = (detach(gpurun, shell_job("sleep 600"), name=name) for name in "ab")
    waiter = gpurun.start("wait", "ends-0", *folders[1:])
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(0.2)
    (gpurun.folder / "go").touch()
    assert gpurun.finish(waiter, expect=5).stderr.count("failed") == 2
    gpurun.run("wait", folders[0])

    gpurun.run("stop", stopped)
    gpurun.run("wait", stopped, expect=143)
    (pid,) = (
        pid
        for pid in processes_of(gpurun)
        if os.getsid(pid) == pid and "b.yaml" in read_proc(pid, "cmdline")
    )
    os.kill(pid, signal.SIGKILL)
    assert "interrupted" in gpurun.run("wait", killed, expect=137).stderr
    assert "no such run folder" in gpurun.run("wait", stopped, "typo", expect=2).stderr
    wait_until(lambda: not processes_of(gpurun), "the end")


def test_a_detached_command_runs_its_code_as_it_was_and_may_wait_for_gpus(gpurun):
    gpurun.simulate("h100")
    scripts = {
        "train.sh": "until [ -e go ]; do sleep 0.05; done; . ./part.sh",
        "part.sh": "echo first",
    }
    write_files(gpurun.folder, scripts)
    running, waiting = (detach(gpurun, {"command": "sh train.sh"}) for _ in range(2))
    assert [summary_of(folder)["status"] for folder in (running, waiting)] == ["running", "waiting"]
    write_files(gpurun.folder, {"part.sh": "echo edited", "go": ""})
    for folder in (running, waiting):
        assert gpurun.run("logs", "-f", folder, "--rank", 0).stdout == "first\n"


def test_a_detached_sweep_is_followed_and_notifies_once(gpurun):
    notify = ["sh", "-c", 'echo "$GPURUN_STATUS" >>told']
    folder = detach(gpurun, shell_job("exit $CODE", sweep={"env.CODE": [0, 4]}, notify=notify))
    assert "1 of 2 trials finished, 1 failed" in gpurun.run("logs", "-f", folder, expect=1).stdout
    assert (gpurun.folder / "told").read_text() == "failed\n"


def test_notify_runs_without_a_shell_once_the_summary_is_final(gpurun):
    tell = """#!/bin/sh
        cp "$GPURUN_RUN_DIR/summary.json" seen
        echo "$GPURUN_STATUS $GPURUN_EXIT_CODE $*" >told
    """
    write_files(gpurun.folder / "project", {"tell": tell})
    line = "./tell 'https://chat.example/hook/s3cr3t' '; touch hacked' $GPURUN_STATUS"
    job = dense_job(gpurun) | {"notify": line}
    job["data"]["train"] = {k: str(gpurun.folder / v) for k, v in job["data"]["train"].items()}
    run = gpurun.train(gpurun.write_job(job, "project/job.yaml"))
    told = gpurun.folder / "project/told"
    expected = "finished 0 https://chat.example/hook/s3cr3t ; touch hacked finished\n"
    assert told.read_text() == expected
    assert json.loads((told.parent / "seen").read_text()) == run.summary

    public = [file for file in run.folder.rglob("*") if file.is_file() and file.stat().st_mode & 4]
    assert not [file for file in public if b"s3cr3t" in file.read_bytes()]
    assert (run.folder / "logs").stat().st_mode & 0o77 == 0
    told.unlink()
    gpurun.train(run.folder / "job.yaml")
    assert told.read_text() == expected


def test_notify_tells_of_a_stop_and_its_own_failure_changes_nothing(gpurun):
    gpurun.simulate("h100")
    start(gpurun, "holder").holds()
    job = shell_job("true", notify=["sh", "-c", 'echo "it is $GPURUN_STATUS"; exit 3'])
    waiter = start(gpurun, "waiter", job).waits()
    waiter.process.send_signal(signal.SIGINT)
    said = waiter.finish(130).stderr
    assert "it is stopped" in said
    assert "warning: `notify` has failed: it ended with exit code 3" in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("no-such-program", "which is no program here"),
        ("echo $NOT_SET", "$NOT_SET, which is not set"),
        ("echo done | mail me", "`notify` "),
    ],
)
def test_a_notify_that_cannot_work_is_refused_before_the_run(gpurun, line, cause):
    run = gpurun.train(shell_job("true", notify=line), expect=2)
    assert cause in run.stderr
    assert not run.folder.exists()


def test_a_host_that_kills_a_logins_processes_is_pointed_out(gpurun):
    write_files(gpurun.folder / "tools", {"busctl": "#!/bin/sh\necho b true\n"})
    gpurun.env |= {"PATH": f"{gpurun.folder / 'tools'}:{gpurun.env['PATH']}", "XDG_SESSION_ID": "3"}
    run = gpurun.run(gpurun.write_job(shell_job("true")), "--detach")
    assert "loginctl enable-linger" in run.stderr
    gpurun.run("wait", "job")
