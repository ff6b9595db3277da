"""However a run ends, gpurun says why and leaves nothing behind. All processes are real."""

import contextlib
import os
import re
import resource
import signal
import time

import pytest
import safetensors.numpy

from harness import summary_of
from live_run import finish, install_with_trainer, processes_of, start_training
from scripts.commands import settings
from scripts.processes import state_of, wait_until
from scripts.watched_run import write_points

both_launches = pytest.mark.parametrize("workers", [1, 2])


@pytest.fixture
def job(gpurun):
    model = {"layers": [{"dense": {"units": 64, "activation": "tanh"}}]}
    train = {"epochs": 3, "batch_size": 16}
    data = {"train": write_points(gpurun.folder / "table.csv"), "target": "y"}
    yield gpurun.write_job(
        {"data": data, "model": model, "train": train, "recovery": {"restarts": 0}}
    )
    left = processes_of(gpurun)
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert not left, "processes were left behind"


@pytest.mark.parametrize("workers", [1, 3])
def test_a_finished_run_accounts_for_every_worker(gpurun, job, workers):
    run = gpurun.train(job, {"resources.workers": workers})
    summary = run.summary
    assert summary["status"] == "finished"
    assert summary["communicator"] == ("none" if workers == 1 else "shared_memory")
    (fallback,) = summary["fallbacks"]
    assert fallback["cause"] in ("no_driver", "hidden", "built_without_cuda")
    assert sum(w["samples"] for w in summary["workers"]) == 3 * summary["data"]["train_rows"]
    for worker in summary["workers"]:
        assert f"Rank {worker['rank']} trained {worker['samples']:,} rows" in run.stdout
        log = (run.folder / f"logs/rank-{worker['rank']}.log").read_text()
        assert f"pid {worker['pid']}" in log
        assert "finished after" in log
    assert [line["epoch"] for line in run.metrics if line["split"] == "train"] == [1, 2, 3]


@pytest.mark.parametrize(
    ("workers", "victim", "number"),
    [(1, 0, signal.SIGKILL), (2, 0, signal.SIGTERM), (3, 2, signal.SIGKILL)],
)
def test_a_dead_worker_is_named_with_its_signal(gpurun, job, workers, victim, number):
    live = start_training(gpurun, job, workers)
    os.kill(live.workers[victim], number)
    run = finish(gpurun, live, 1)
    assert re.findall(r"error: rank (\d+)", run.stderr) == [str(victim)]
    assert number.name in run.stderr
    assert live.summary["status"] == "failed"
    assert live.summary["error"]["message"].startswith(f"rank {victim}: ")


@both_launches
def test_a_worker_that_dies_at_its_start_is_named_with_its_log(gpurun, job, workers):
    last = workers - 1
    install_with_trainer(
        gpurun, f'[ "$GPURUN_RANK" = {last} ] && {{ echo "no library" >&2; exit 127; }}'
    )
    run = gpurun.train(job, {"resources.workers": workers}, expect=1)
    assert f"rank {last}: the worker exited with code 127" in run.stderr
    assert "no library" in run.stderr
    assert (run.folder / f"logs/rank-{last}.log").read_text() == "no library\n"


@both_launches
def test_a_workers_stray_child_is_ended_too(gpurun, job, workers):
    install_with_trainer(gpurun, "setsid sleep 600 &")
    gpurun.train(job, {"resources.workers": workers})
    assert not processes_of(gpurun)


@both_launches
def test_a_workers_error_arrives_with_its_diagnosis(gpurun, job, workers):
    changes = {"train.learning_rate": 1000, "train.optimizer": "sgd", "data.target": "a"}
    run = gpurun.train(job, changes | {"resources.workers": workers}, expect=1)
    assert run.summary["error"]["cause"] == "diverged"
    assert run.stderr.count("error:") == 1
    assert not run.weights_file.exists()


@both_launches
def test_a_workers_error_decides_the_exit_code(gpurun, job, workers):
    install_with_trainer(gpurun, 'rm -rf "$XDG_CACHE_HOME"')
    run = gpurun.train(job, {"resources.workers": workers}, expect=2)
    assert run.summary["error"]["cause"] == "invalid_data"
    assert "cache" in run.summary["error"]["message"]


@both_launches
def test_a_frozen_worker_is_named(gpurun, job, workers):
    live = start_training(gpurun, job, workers, "recovery.stall_timeout=2s")
    os.kill(live.workers[-1], signal.SIGSTOP)
    run = finish(gpurun, live, 1)
    assert f"rank {workers - 1}: the worker with pid {live.workers[-1]} is frozen" in run.stderr


@pytest.mark.parametrize(
    ("victim", "number", "expected"),
    [
        ("launcher", signal.SIGKILL, "the workers' keeper: was killed by signal 9"),
        ("agent", signal.SIGKILL, "gpurun's agent: ended unexpectedly"),
        ("agent", signal.SIGSTOP, "gpurun's agent: is frozen"),
    ],
)
def test_the_loss_of_a_go_between_is_not_blamed_on_a_worker(gpurun, job, victim, number, expected):
    live = start_training(gpurun, job, 2, "recovery.stall_timeout=2s")
    os.kill(getattr(live, victim), number)
    assert expected in finish(gpurun, live, 1).stderr


@both_launches
def test_nothing_outlives_a_killed_supervisor(gpurun, job, workers):
    live = start_training(gpurun, job, workers)
    os.kill(live.workers[0], signal.SIGSTOP)
    live.process.kill()
    wait_until(lambda: not processes_of(gpurun) and not live.left_files(), "clean-up")


def test_the_next_run_sweeps_up_after_an_agent_killed_with_its_supervisor(gpurun, job):
    live = start_training(gpurun, job, 2)
    os.kill(live.agent, signal.SIGSTOP)
    live.process.kill()
    live.process.wait()
    os.kill(live.agent, signal.SIGKILL)
    wait_until(lambda: not processes_of(gpurun), "end of the workers")
    gpurun.train(job)
    assert not live.left_files()


def test_the_workers_of_a_frozen_supervisor_are_ended(gpurun, job):
    live = start_training(gpurun, job, 2, "recovery.stall_timeout=2s")
    live.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: processes_of(gpurun) == [live.process.pid], "end of the workers")
    live.process.send_signal(signal.SIGCONT)
    assert "gpurun had fallen silent" in finish(gpurun, live, 1).stderr


@pytest.mark.parametrize(
    ("workers", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM), (3, signal.SIGHUP)]
)
def test_a_signal_stops_the_run_and_keeps_the_weights(gpurun, job, workers, number):
    def prepare():
        os.setpgid(0, 0)
        signal.signal(number, signal.SIG_DFL)

    live = start_training(gpurun, job, workers, preexec_fn=prepare)
    os.killpg(live.process.pid, number)  # The whole group, as a terminal does it.
    finish(gpurun, live, 128 + number)
    assert live.summary["status"] == "stopped"
    assert all(worker["samples"] > 0 for worker in live.summary["workers"])
    assert "output.weight" in safetensors.numpy.load_file(live.folder / "model.safetensors")


@pytest.mark.parametrize("reach", ["agent", "all"])
def test_a_signal_that_reaches_other_processes_keeps_the_weights_too(gpurun, job, reach):
    live = start_training(gpurun, job, 2)
    everyone = sorted(processes_of(gpurun), reverse=True)
    for pid in [live.agent] if reach == "agent" else everyone:
        os.kill(pid, signal.SIGTERM)
    finish(gpurun, live, 143)
    assert (live.folder / "model.safetensors").exists()
    assert (live.folder / f"checkpoints/step-{live.summary['steps']:08}/index.json").exists()


def test_workers_that_outlast_the_grace_are_killed(gpurun, job):
    live = start_training(gpurun, job, 2, "recovery.grace=1s")
    os.kill(live.workers[1], signal.SIGSTOP)
    live.process.terminate()
    assert "did not stop within 1 s" in finish(gpurun, live, 143).stderr
    assert live.summary["status"] == "stopped"


def test_a_second_ctrl_c_stops_at_once(gpurun, job):
    live = start_training(gpurun, job, 1, "recovery.grace=1h", "recovery.stall_timeout=1h")
    os.kill(live.workers[0], signal.SIGSTOP)

    def press():
        live.process.send_signal(signal.SIGINT)
        return live.process.poll() is not None

    live.process.send_signal(signal.SIGINT)
    assert any("SIGINT: stopping" in line for line in live.process.stderr)
    wait_until(press, "exit")
    finish(gpurun, live, 130)
    assert not (live.folder / "model.safetensors").exists()


def test_ctrl_z_suspends_the_workers_for_longer_than_any_timeout(gpurun, job):
    def prepare():
        os.setpgid(0, 0)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    live = start_training(gpurun, job, 2, "recovery.stall_timeout=2s", preexec_fn=prepare)
    everyone = [live.process.pid, *live.workers]
    live.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(state_of(pid) == "T" for pid in everyone), "suspension")
    time.sleep(3.5)
    live.process.send_signal(signal.SIGCONT)
    wait_until(lambda: all(state_of(pid) in ("R", "S", "D") for pid in everyone), "resumption")
    live.process.terminate()
    finish(gpurun, live, 143)
    assert (live.folder / "model.safetensors").exists()


def test_nohup_is_honoured(gpurun, job):
    live = start_training(
        gpurun, job, 1, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    live.process.send_signal(signal.SIGHUP)
    live.process.terminate()
    finish(gpurun, live, 143)


@pytest.mark.parametrize("streams", ["broken", "closed"])
def test_a_run_does_not_need_its_streams(gpurun, job, streams):
    reader, writer = os.pipe()
    os.close(reader)
    close = (lambda: os.closerange(0, 3)) if streams == "closed" else None
    process = gpurun.start(job, "--output", "out", stdout=writer, stderr=writer, preexec_fn=close)
    os.close(writer)
    gpurun.finish(process)
    assert summary_of(gpurun.folder / "out")["status"] == "finished"


def test_a_model_that_cannot_be_saved_fails_the_run_with_the_path(gpurun, job):
    gpurun.plan(job)  # The prepared data is larger than the limit.
    process = gpurun.start(
        job,
        *settings("model.layers=[dense: 4096]"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert "model.safetensors: cannot write" in gpurun.finish(process, expect=1).stderr
    folder = gpurun.folder / "runs/job/001"
    assert summary_of(folder)["status"] == "failed"
    assert not list(folder.glob("*model*"))


def test_jobs_started_together_do_not_collide(gpurun, job):
    processes = [gpurun.start(job, *settings(f"resources.workers={n}")) for n in (2, 1, 2, 1, 2)]
    for process in processes:
        gpurun.finish(process)
    folders = sorted((gpurun.folder / "runs/job").glob("0*"))
    assert [folder.name for folder in folders] == ["001", "002", "003", "004", "005"]
    assert len({(folder / "model.safetensors").read_bytes() for folder in folders}) <= 2


def test_a_long_or_absent_tmpdir_is_no_obstacle(gpurun, job):
    gpurun.env["TMPDIR"] = str(gpurun.folder / ("t" * 200))
    gpurun.train(job, {"resources.workers": 2})


def test_threads_stay_within_the_affinity_mask(gpurun, job):
    cpu = min(os.sched_getaffinity(0))
    live = start_training(
        gpurun, job, 2, "resources.threads=4", preexec_fn=lambda: os.sched_setaffinity(0, {cpu})
    )
    assert [os.sched_getaffinity(pid) for pid in live.workers] == [{cpu}, {cpu}]
    assert [worker["threads"] for worker in live.summary["workers"]] == [1, 1]
    live.process.terminate()
    assert "resources.threads is reduced from 4 to 1" in finish(gpurun, live, 143).stderr


def test_one_host_needs_no_mpirun(gpurun, job):
    gpurun.env["PATH"] = str(gpurun.folder)
    summary = gpurun.train(job, {"resources.workers": 2}).summary
    assert [worker["samples"] > 0 for worker in summary["workers"]] == [True, True]


def test_a_missing_trainer_exits_3_and_leaves_no_folder(gpurun, job):
    install_with_trainer(gpurun, None)
    assert "gpurun-trainer" in gpurun.run(job, expect=3).stderr
    assert not (gpurun.folder / "runs").exists()
