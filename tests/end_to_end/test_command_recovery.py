"""`command` jobs: failures, restarts, stalls, signals, and what is left behind."""

import os
import shlex
import signal
import time

import pytest

from harness import summary_of
from live_run import processes_of
from programs import MEETS, await_logs, log_of, python_job, shell_job, start_ready
from scripts.processes import parent_of, wait_until

# One descendant leaves its session, and one its parent as well.
DETACHES = "setsid sleep 600 & (setsid sleep 600 &); echo ready; exec sleep 600"
SAVES = """
    import os, signal, sys, time

    def save(number, frame):
        print("got", signal.Signals(number).name)
        time.sleep(float(sys.argv[1]))
        print("saved")
        sys.exit(0)

    for name in ("TERM", "INT", "HUP", "QUIT", "USR2"):
        signal.signal(getattr(signal, "SIG" + name), save)
    os.write(1, b"ready\\n")  # print writes twice, and the signal could come in between.
    time.sleep(600)
"""


def pid_of(folder, rank):
    return summary_of(folder)["workers"][rank]["pid"]


def test_the_first_failure_is_reported_with_its_rank_code_and_last_lines(gpurun):
    script = """
        trap 'echo later; exit 9' TERM; touch up-$RANK
        test $RANK = 1 || { sleep 600 & wait; }
        until test -e up-0 -a -e up-2; do sleep 0.01; done; seq 100; echo the cause >&2; exit 42"""
    run = gpurun.train(shell_job(script, 3), expect=42)
    error = run.summary["error"]
    assert (error["rank"], error["exit_code"], run.summary["restarts"]) == (1, 42, 0)
    report = run.stderr[run.stderr.index("error: rank 1: ") :]
    assert "exited with code 42" in report
    assert "    100\n    the cause\n" in report
    assert "later" not in report
    assert [worker["exit_code"] for worker in run.summary["workers"]] == [9, 42, 9]
    assert not processes_of(gpurun)


def test_a_worker_that_only_misses_its_peer_is_not_blamed(gpurun):
    script = "test $RANK = 0 && echo Connection closed by peer && exit 1; sleep 0.3; exit 5"
    assert gpurun.train(shell_job(script, 2), expect=5).summary["error"]["rank"] == 1


def test_an_early_end_without_an_error_is_no_failure(gpurun):
    run = gpurun.train(shell_job("test $RANK = 0 || { sleep 0.2; echo late; }", 2))
    assert run.stdout == "[rank 1] late\n"


def test_a_well_known_error_gets_its_cause_and_remedy(gpurun):
    run = gpurun.train(
        shell_job("echo 'CUDA error: no kernel image is available'; exit 1"), expect=1
    )
    error = run.summary["error"]
    assert error["cause"] == "no_kernel_image"
    assert "likely cause: " in run.stderr
    assert f"fix: {error['remedy']}" in run.stderr
    assert '"no_kernel_image"' in gpurun.run("status", run.folder, "--json").stdout


def test_a_warning_at_the_start_is_not_taken_for_the_cause(gpurun):
    script = "print('Could not load dynamic library libnvinfer.so.7')\n{}['label']"
    run = gpurun.train(python_job(gpurun, script), expect=1)
    assert run.summary["error"]["cause"] == "program_failed"


def test_a_killed_worker_is_recovered_twenty_times_each_with_a_fresh_store(gpurun):
    script = MEETS + "time.sleep(600 if int(attempt) < 20 else 0)"
    job = python_job(gpurun, script, "job", workers=2, recovery={"restarts": 20})
    folder = gpurun.folder / "live"
    process = gpurun.start(gpurun.write_job(job), "--output", folder)
    for attempt in range(20):
        await_logs(folder, 2, "\n", attempt + 1)
        os.kill(int(log_of(folder, attempt % 2).split()[-1]), signal.SIGKILL)
    gpurun.finish(process)
    ranks = [[line.split()[1:4] for line in log_of(folder, n).splitlines()] for n in (0, 1)]
    assert ranks[0] == ranks[1]
    assert [int(attempt) for attempt, _, _ in ranks[0]] == list(range(21))
    assert len({port for _, _, port in ranks[0]}) > 17  # They are drawn by chance.
    assert summary_of(folder)["restarts"] == 20
    assert not processes_of(gpurun)


def test_restarts_come_to_an_end(gpurun):
    run = gpurun.train(shell_job("echo try; kill -SEGV $$", recovery={"restarts": 2}), expect=139)
    assert run.stdout == "try\n" * 3
    assert "SIGSEGV" in run.summary["error"]["message"]


def test_silence_is_a_stall_but_a_quiet_rank_is_not(gpurun):
    talks = "test $RANK = 1 && exec sleep 1.6; for i in $(seq 16); do echo $i; sleep 0.1; done"
    stalls = "echo start; test $TORCHELASTIC_RESTART_COUNT = 1 || exec sleep 600"
    freezes = "test $RANK = 1 && kill -STOP $$; while :; do echo on; sleep 0.1; done"
    runs = {}
    for name, script, restarts in (
        ("talks", talks, 0),
        ("stalls", stalls, 1),
        ("freezes", freezes, 0),
    ):
        job = shell_job(script, 2, recovery={"stall_timeout": "1s", "restarts": restarts})
        runs[name] = gpurun.start(gpurun.write_job(job, f"{name}.yaml"))
    gpurun.finish(runs["talks"])
    assert "silent for 1 s, as have all workers" in gpurun.finish(runs["stalls"]).stderr
    assert "error: rank 1: " in gpurun.finish(runs["freezes"], expect=1).stderr
    assert summary_of(gpurun.folder / "runs/freezes/001")["error"]["cause"] == "stalled"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT])
def test_the_program_is_stopped_by_the_signal_that_gpurun_got(gpurun, number):
    job = python_job(gpurun, SAVES, "0", workers=2, recovery={"restarts": 3})
    process, folder = start_ready(gpurun, job, 2)
    process.send_signal(number)
    gpurun.finish(process, expect=128 + number)
    assert [log_of(folder, rank) for rank in (0, 1)] == [f"ready\ngot {number.name}\nsaved\n"] * 2
    assert (summary_of(folder)["status"], summary_of(folder)["restarts"]) == ("stopped", 0)


def test_the_stop_signal_can_be_another(gpurun):
    process, folder = start_ready(
        gpurun, python_job(gpurun, SAVES, "0", recovery={"signal": "USR2"})
    )
    process.terminate()
    gpurun.finish(process, expect=143)
    assert "got SIGUSR2\nsaved" in log_of(folder, 0)


@pytest.mark.parametrize(
    ("grace", "saving", "saved"),
    [
        ("10s", "1", True),
        ("0.3s", "600", False),
        pytest.param("120s", "60", True, marks=pytest.mark.full),
    ],
)
def test_a_save_may_take_the_grace_and_no_longer(gpurun, grace, saving, saved):
    process, folder = start_ready(
        gpurun, python_job(gpurun, SAVES, saving, recovery={"grace": grace})
    )
    process.terminate()
    run = gpurun.finish(process, expect=143)
    assert ("saved" in log_of(folder, 0)) == saved
    assert ("raise recovery.grace" in run.stderr) != saved
    assert not processes_of(gpurun)


def test_a_program_behind_a_shell_has_the_grace_too(gpurun):
    words = python_job(gpurun, SAVES, "0.5")["command"]
    process, folder = start_ready(gpurun, shell_job(f"{shlex.join(words)}; echo never"))
    process.terminate()
    gpurun.finish(process, expect=143, deadline=20)
    assert log_of(folder, 0) == "ready\ngot SIGTERM\nsaved\n"


def test_a_failure_leaves_the_others_no_more_than_the_grace(gpurun):
    script = "trap '' TERM; test $RANK = 0 && touch up && exec sleep 600; "
    script += "until test -e up; do sleep 0.01; done; exit 4"
    gpurun.train(shell_job(script, 2, recovery={"grace": "0.2s"}), expect=4, deadline=20)
    assert not processes_of(gpurun)


def test_a_second_ctrl_c_does_not_wait(gpurun):
    process, folder = start_ready(gpurun, python_job(gpurun, SAVES, "600"))
    process.send_signal(signal.SIGINT)
    await_logs(folder, 1, "got")
    time.sleep(0.2)  # Two within 50 ms count as one, as `timeout` and `sudo` send them.
    process.send_signal(signal.SIGINT)
    gpurun.finish(process, expect=130, deadline=10)


@pytest.mark.parametrize(("name", "to_agent"), [("USR1", False), ("USR2", False), ("USR2", True)])
def test_user_signals_are_passed_on_and_stop_nothing(gpurun, name, to_agent):
    gpurun.env.pop("SLURM_JOB_ID", None)
    script = f"sleep 600 & trap 'echo heard' {name}; echo ready; "
    script += "until test -e go; do sleep 0.02; done; kill $!"  # Its child has no handler.
    process, folder = start_ready(gpurun, shell_job(script, 2, recovery={"grace": "0s"}), 2)
    target = parent_of(pid_of(folder, 0)) if to_agent else process.pid
    os.kill(target, getattr(signal, f"SIG{name}"))
    await_logs(folder, 2, "heard")
    (gpurun.folder / "go").touch()
    gpurun.finish(process)


@pytest.mark.parametrize("victims", ["worker", "gpurun", "agent", "gpurun agent"])
def test_no_descendant_survives_a_kill(gpurun, victims):
    process, folder = start_ready(gpurun, shell_job(DETACHES, 2), 2)
    wait_until(lambda: len(processes_of(gpurun)) >= 9, "descendants")
    worker = pid_of(folder, 1)
    pids = {"worker": worker, "agent": parent_of(worker), "gpurun": process.pid}
    for number in (signal.SIGSTOP, signal.SIGKILL):  # So that neither can act on the other's end.
        for victim in victims.split():
            os.kill(pids[victim], number)
    gpurun.finish(process, expect={"worker": 137, "agent": 1}.get(victims, -9))
    wait_until(lambda: not processes_of(gpurun), "end of all processes")


def test_a_finished_program_leaves_no_daemon_and_a_running_one_no_zombie(gpurun):
    script = "(sleep 0 & echo $! > orphan); setsid sleep 600 & "
    script += "while test -e /proc/$(cat orphan); do sleep 0.02; done"
    gpurun.train(shell_job(script), deadline=20)
    assert not processes_of(gpurun)
