"""`command` jobs: what the program is given, what becomes of its output, and its run folder."""

import json
import os
import subprocess
import time

import pytest

from harness import summary_of
from live_run import processes_of
from programs import DUMP, MEETS, await_logs, dumped, log_of, python_job, shell_job, start_ready
from scripts.processes import wait_until


def test_workers_get_torchruns_variables_whatever_was_inherited(gpurun):
    stale = {"RANK": "7", "MASTER_PORT": "1", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    gpurun.env |= stale | {"INHERITED": "yes", "TORCH_NCCL_ASYNC_ERROR_HANDLING": "3"}
    run = gpurun.train(shell_job(DUMP, 3, env={"OWN": "$INHERITED!"}, recovery={"restarts": 2}))
    port = dumped(run.folder, 0)["MASTER_PORT"]
    assert int(port) > 1024
    for rank in range(3):
        seen = dumped(run.folder, rank)
        expected = {
            **dict.fromkeys(["RANK", "LOCAL_RANK", "ROLE_RANK"], str(rank)),
            **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"], "3"),
            **{"GROUP_RANK": "0", "GROUP_WORLD_SIZE": "1", "ROLE_NAME": "default"},
            **{"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port},
            **{"TORCHELASTIC_RESTART_COUNT": "0", "TORCHELASTIC_MAX_RESTARTS": "2"},
            **{"TORCHELASTIC_USE_AGENT_STORE": "False", "TORCH_NCCL_ASYNC_ERROR_HANDLING": "3"},
            **{"GPURUN_RUN_DIR": str(run.folder), "GPURUN_DEVICE": "cpu"},
            **{"INHERITED": "yes", "OWN": "yes!"},
        }
        assert {name: seen.get(name) for name in expected} == expected
        assert seen["TORCHELASTIC_RUN_ID"]
        assert seen["TORCHELASTIC_ERROR_FILE"] == str(run.folder / f"logs/rank-{rank}.error.json")
    summary = run.summary
    assert (summary["status"], summary["command"]) == ("finished", ["sh", "-c", DUMP])
    assert [worker["exit_code"] for worker in summary["workers"]] == [0, 0, 0]
    assert f"Program: {summary['program']}" in run.stderr
    assert not processes_of(gpurun)


def test_threads_are_shared_out_unless_the_user_has_chosen(gpurun):
    def threads(workers, **resources):
        job = shell_job(DUMP) | {"resources": {"workers": workers, **resources}}
        return dumped(gpurun.train(job).folder, 0).get("OMP_NUM_THREADS")

    gpurun.env.pop("OMP_NUM_THREADS", None)
    assert 1 <= int(threads(2)) <= max(len(os.sched_getaffinity(0)) // 2, 1)
    gpurun.env["OMP_NUM_THREADS"] = "5"
    assert (threads(2), threads(1, threads=1)) == ("5", "1")


def test_a_line_is_split_and_expanded_for_each_worker_without_a_shell(gpurun):
    gpurun.env["SPACED"] = "a  b; $(touch marker)"
    line = r"""printf '<%s>' $SPACED "r$RANK" '$RANK' d${local_rank} \$x '' * "|" $${RANK}"""
    run = gpurun.train({"command": line, "resources": {"workers": 2}})
    expected = "<a  b; $(touch marker)><r1><$RANK><d1><$x><><*><|><${RANK}>"
    assert log_of(run.folder, 1) == expected
    assert not (gpurun.folder / "marker").exists()
    again = gpurun.train(run.folder / "job.yaml")
    assert log_of(again.folder, 1) == expected


def test_the_program_is_sought_and_started_in_the_workdir(gpurun):
    folder = gpurun.folder / "project/bin"
    folder.mkdir(parents=True)
    (folder / "tool").write_text("#!/bin/sh\npwd\n")
    (folder / "tool").chmod(0o755)
    job = gpurun.write_job("command: bin/tool", "project/job.yaml")
    assert gpurun.train(job).stdout == f"{folder.parent}\n"
    run = gpurun.train({"command": "tool", "workdir": "/", "env": {"PATH": f"{folder}:$PATH"}})
    assert run.stdout == "/\n"
    assert f"Program: {folder}/tool" in run.stderr


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("command: no-such-program", "job.yaml:1:10: there is no program no-such-program in PATH"),
        ("command: job.yaml", "a file, but not in PATH"),
        ("command: ./job.yaml", "not executable"),
        ("command: echo $NOT_SET_HERE", "NOT_SET_HERE, which is not set"),
        ("command: 'true'\nworkdir: absent", "job.yaml:2:10: there is no folder"),
        ("command: echo a | wc", "sh, -c"),
    ],
)
def test_what_cannot_start_is_refused_before_a_folder_is_made(gpurun, job, words):
    for command in ("run", "plan"):
        run = gpurun.run(command, gpurun.write_job(job), expect=2)
        assert words in run.stderr
        assert "fix:" in run.stderr
    assert not (gpurun.folder / "runs").exists()


def test_what_is_for_the_built_in_trainer_is_refused(gpurun):
    job = gpurun.write_job("command: 'true'")
    for words in (["bench", job], ["run", job, "--profile"]):
        assert "for the built-in trainer" in gpurun.run(*words, expect=2).stderr
    folder = gpurun.train(job).folder
    assert "run of a `command`" in gpurun.run("predict", folder, job, expect=2).stderr


def test_one_workers_streams_are_its_own(gpurun):
    job = gpurun.write_job(shell_job("cat; echo problem >&2"))
    data = bytes(range(256)) * 4000
    process = gpurun.start(job, "-q", stdin=subprocess.PIPE, text=False, errors=None)
    stdout, stderr = process.communicate(data, timeout=60)
    assert (process.returncode, stdout) == (0, data)
    assert stderr.endswith(b"problem\n")


def test_a_lone_workers_last_words_are_shown_once_and_kept_in_the_summary(gpurun):
    run = gpurun.train(shell_job("echo CUDA out of memory at $((6 * 7)) >&2; exit 3", 1), expect=3)
    assert run.stderr.count("at 42") == 1
    assert "exited with code 3\n  likely cause: the GPU's memory ran out" in run.stderr
    assert "at 42" in run.summary["error"]["message"]
    assert "at 42" in gpurun.train(shell_job("echo at $((6 * 7)); exit 3"), expect=3).stderr


def test_streams_that_lead_to_one_place_keep_their_order(gpurun):
    job = gpurun.write_job(shell_job("for i in 1 2 3; do echo out$i; echo err$i >&2; done"))
    run = gpurun.finish(gpurun.start(job, stderr=subprocess.STDOUT))
    assert "out1\nerr1\nout2\nerr2\nout3\nerr3\n" in run.stdout


def test_lines_of_several_workers_are_tagged_and_whole(gpurun):
    script = """
        import os, sys
        for _ in range(200):
            print(os.environ["RANK"] * 9000, "end")
        print("problem", file=sys.stderr, end="")
    """
    run = gpurun.train(python_job(gpurun, script, workers=4))
    for rank in range(4):
        line = f"{str(rank) * 9000} end"
        assert run.stdout.splitlines().count(f"[rank {rank}] {line}") == 200
        assert f"[rank {rank}] problem\n" in run.stderr
        assert log_of(run.folder, rank) == f"{line}\n" * 200 + "problem"


def test_output_is_shown_while_the_program_runs(gpurun):
    job = python_job(gpurun, "import time; print('ready', end=''); time.sleep(60)", workers=2)
    with (gpurun.folder / "shown").open("w") as shown:
        start_ready(gpurun, job, 2, stdout=shown)
        wait_until(lambda: (gpurun.folder / "shown").read_text().count("] ready") == 2, "output")


def test_a_slow_reader_holds_the_program_up_and_loses_nothing(gpurun):
    size = 100_000_000
    job = shell_job(f"head -c {size} /dev/zero; touch done", recovery={"stall_timeout": "1s"})
    process = gpurun.start(gpurun.write_job(job), text=False, errors=None)
    time.sleep(1.5)  # Longer than the stall timeout.
    assert not (gpurun.folder / "done").exists()
    assert sum(map(len, iter(lambda: process.stdout.read(1 << 20), b""))) == size
    assert process.wait(60) == 0
    (gpurun.folder / "runs/job/001/logs/rank-0.log").unlink()


def test_a_reader_that_leaves_does_not_end_the_run(gpurun):
    process = gpurun.start(gpurun.write_job(shell_job("seq 200000")))
    process.stdout.close()
    assert process.wait(60) == 0
    assert log_of(gpurun.folder / "runs/job/001", 0).endswith("\n200000\n")


def test_eight_jobs_started_at_once_never_clash_or_join_each_other(gpurun):
    job = gpurun.write_job(python_job(gpurun, MEETS, "${NAME}", workers=2))
    jobs = [gpurun.start(job, env=gpurun.env | {"NAME": f"job{n}"}) for n in range(8)]
    for process in jobs:
        assert gpurun.finish(process).stdout.count("met 0") == 2
    folders = list(gpurun.folder.glob("runs/job/0*"))
    assert [summary_of(folder)["restarts"] for folder in folders] == [0] * 8


def test_a_port_that_a_stranger_takes_first_costs_no_restart(gpurun):
    script = """
        test -e tried && exit; touch tried
        echo "failed to listen. port: $MASTER_PORT, code: -98, name: EADDRINUSE"; exit 1"""
    assert gpurun.train(shell_job(script)).summary["status"] == "finished"
    own = gpurun.train(shell_job("echo 'port: 12355, name: EADDRINUSE'; exit 1"), expect=1)
    assert (own.summary["restarts"], own.summary["error"]["cause"]) == (0, "port_taken")


def test_an_unfinished_run_of_the_same_experiment_is_taken_up(gpurun):
    script = gpurun.folder / "train.sh"
    script.write_text('echo run; sleep 0.02; echo more >> "$1"; test -e go')
    (gpurun.folder / "state").write_text("")
    job = gpurun.write_job("command: sh train.sh state")
    series = gpurun.folder / "runs/job"
    gpurun.run(job, expect=1)
    assert "Resuming runs/job/001" in gpurun.run(job, expect=1).stderr
    assert log_of(series / "001", 0) == "run\nrun\n"

    refusal = gpurun.run(job, "--output", series / "001", "--set", "env.A=1", expect=2)
    assert "its `env` differs" in refusal.stderr
    script.write_text("true")
    refusal = gpurun.run(job, "--output", series / "001", expect=2)
    assert "train.sh has changed" in refusal.stderr
    gpurun.run(job)
    assert "nothing to do" in gpurun.run(job, "--resume").stderr
    assert sorted(path.name for path in series.glob("0*")) == ["001", "002"]


def test_plan_status_and_stop(gpurun):
    job = shell_job("trap 'echo saved; exit' TERM; echo ready; sleep 60 & wait", 2)
    plan = gpurun.plan(job)
    assert [worker["device"] for worker in plan["workers"]] == ["cpu", "cpu"]
    assert plan["program"].endswith("/sh")
    assert f"Program: {plan['program']}" in gpurun.run("doctor", "job.yaml", expect=3).stdout

    process, folder = start_ready(gpurun, job, 2)
    (status,) = json.loads(gpurun.run("status", folder, "--json").stdout)["runs"]
    assert (status["status"], status["live"], status["workers"]) == ("running", True, 2)
    assert gpurun.run("stop", folder).stdout.endswith("is stopped.\n")
    await_logs(folder, 2, "saved")
    assert "To resume: " in gpurun.finish(process, expect=143).stderr
    assert "stopped" in gpurun.run("status", folder).stdout
