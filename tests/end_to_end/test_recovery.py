"""A run outlasts dead and frozen workers, lost GPUs and a full disk, or says why it cannot."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from agreement import assert_agree
from confinement import memory_group, with_own_mounts
from gpu_jobs import causes, dense_job, gpus_of, train
from harness import DEADLINE, call, script_environment
from live_run import await_restart, finish, start_training
from resumable import (
    EVERY_STEP,
    SHARD,
    assert_identical,
    await_checkpoint,
    checkpoints,
    run_in,
    saved_step,
    stateful_job,
    tensors_of,
)
from samples import array_job, arrays
from scripts.commands import ROOT, settings
from scripts.faults import FAULTS


def endless_job(gpurun, every):
    job = stateful_job(gpurun, schedule="constant", max_steps=None)
    return gpurun.write_job(job | {"checkpoint": {"every": every}})


def test_restarts_with_progress_in_between_have_no_limit(gpurun):
    sets = ["recovery.restarts=1", "recovery.stall_timeout=2s"]
    live = start_training(gpurun, endless_job(gpurun, "20ms"), 2, *sets)

    for restarts, (rank, number) in enumerate([(0, signal.SIGKILL), (1, signal.SIGSTOP)]):
        pids = await_restart(live, restarts)
        await_checkpoint(live.folder, live.summary["steps"])
        os.kill(pids[rank], number)
    await_restart(live, 2)
    await_checkpoint(live.folder, live.summary["steps"])
    live.process.terminate()
    stderr = finish(gpurun, live, 143).stderr
    killed, frozen = (w["message"] for w in live.summary["warnings"] if w["cause"] == "restarted")
    assert "since rank 0: " in killed and "SIGKILL" in killed and killed in stderr
    assert "since rank 1: " in frozen and "is frozen" in frozen and frozen in stderr


def test_a_restart_outlasts_an_upgrade_and_a_file_that_cannot_be_written(gpurun):
    built, installed = gpurun.program.parent, gpurun.folder / "bin"
    gpurun.program = shutil.copytree(built, installed) / "gpurun"
    live = start_training(gpurun, endless_job(gpurun, "1h"), 1)
    Path(shutil.copy(built / "gpurun", installed / "new")).replace(gpurun.program)
    (live.folder / "job.yaml").unlink()
    (live.folder / "job.yaml").mkdir()
    os.kill(live.workers[0], signal.SIGKILL)
    await_restart(live, 1)
    live.process.terminate()
    finish(gpurun, live, 143)
    assert {"restarted", "write_failed"} <= {w["cause"] for w in live.summary["warnings"]}


def test_restarts_without_progress_end_at_the_limit(gpurun):
    live = start_training(gpurun, endless_job(gpurun, "1h"), 1, "recovery.restarts=2")
    for restarts in range(3):
        os.kill(await_restart(live, restarts)[0], signal.SIGKILL)
    closing = finish(gpurun, live, 1).stderr.splitlines()[-1]
    assert closing.startswith("The run failed in rank 0")
    assert "It has no checkpoint. To resume: " in closing
    assert (live.summary["status"], live.summary["restarts"]) == ("failed", 2)


def test_every_kind_of_fault_trial_ends_with_the_unbroken_weights(program):
    count = len(FAULTS)
    words = [ROOT / "scripts/fault-trials", "--trials", str(count)]
    done = call(*words, env=script_environment(program), deadline=4 * DEADLINE)
    assert f"{count} of {count} trials" in done.stdout


def test_divergence_is_neither_saved_nor_retried(gpurun):
    job = array_job(gpurun.folder, *arrays("vector", "number"), [{"dense": 9}], learning_rate=5)
    run = gpurun.train(job | {"checkpoint": EVERY_STEP}, expect=1)
    summary, saved = run.summary, checkpoints(run.folder)
    assert (summary["error"]["cause"], summary["restarts"]) == ("diverged", 0)
    assert saved[max(saved)].name in run.stderr.splitlines()[-1]
    for path in saved.values():
        assert all(np.isfinite(t).all() for t in tensors_of(path).values())
    again = run_in(gpurun, run.folder, expect=1)
    assert "diverged" in again.stderr and "would again" in again.stderr
    assert again.summary == summary
    (status,) = json.loads(gpurun.run("status", run.folder, "--json").stdout)["runs"]
    assert status["error"]["cause"] == "diverged"


def test_a_full_disk_is_named_and_earlier_checkpoints_stay_whole(gpurun):
    job = stateful_job(gpurun)
    job["model"]["layers"][0]["dense"]["units"] = 1000  # 75 kB in the model, 3 times that to save
    unbroken = gpurun.train(job)
    size = 3 * (checkpoints(unbroken.folder)[1] / SHARD).stat().st_size + 80_000
    (gpurun.folder / "disk").mkdir()
    script = f"mount -t tmpfs -o size={size} x disk && "
    script += '"$1" job.yaml --output disk/run; code=$?; cp -r disk/run .; exit $code'
    words = [*with_own_mounts(script), gpurun.program]
    full = call(*words, cwd=gpurun.folder, env=gpurun.env, expect=1)
    for path in ("disk/run/checkpoints/step-", "disk/run/model.safetensors"):
        assert any(path in line and "No space left" in line for line in full.stderr.splitlines())
    folder = gpurun.folder / "run"
    saved = checkpoints(folder)
    assert len(saved) == len(list(folder.glob("checkpoints/*"))) == 3
    for step, path in saved.items():
        whole = checkpoints(unbroken.folder)[step]
        assert (path / SHARD).read_bytes() == (whole / SHARD).read_bytes()
    assert saved[max(saved)].name in full.stderr.splitlines()[-1]
    assert_identical(run_in(gpurun, folder), unbroken)


@pytest.mark.parametrize(
    ("cards", "left"), [("h100,h100:dies,h100,h100", [0, 2, 3]), ("h100:dies", [None])]
)
def test_a_run_finishes_without_a_gpu_that_dies(gpurun, cards, left):
    job = dense_job(gpurun) | {"checkpoint": {"every": "2 steps"}}
    unbroken = gpurun.train(job)
    run = train(gpurun.simulate(cards), job)
    assert (gpus_of(run.summary), run.summary["restarts"]) == (left, 1)
    assert "device_fault" in causes(run.summary)
    assert {"restarted", "plan_changed"} <= set(causes(run.summary, "warnings"))
    assert "from step 0," not in run.stderr
    assert_agree(run.weights, unbroken.weights)
    assert [line["step"] for line in run.metrics] == [line["step"] for line in unbroken.metrics]


@pytest.fixture
def small_cgroup():
    with memory_group(256 << 20) as join:
        yield join


def test_a_kill_for_memory_is_reported_as_that(small_cgroup, gpurun):
    job = endless_job(gpurun, "1h")
    live = start_training(gpurun, job, 1, "recovery.restarts=0", preexec_fn=small_cgroup)
    Path(f"/proc/{live.workers[0]}/oom_score_adj").write_text("1000")
    hog = [sys.executable, "-c", "b'x' * (300 << 20)"]
    call(*hog, preexec_fn=small_cgroup, expect=None)
    stderr = finish(gpurun, live, 1).stderr
    assert "killed by the kernel because the host's memory ran out" in stderr
    assert "the cgroup's limit is 256" in stderr


def test_lost_gpus_do_not_use_up_the_restarts(gpurun):
    gpurun.simulate(",".join(["h100:dies"] * 3))
    run = gpurun.train(dense_job(gpurun), {"recovery.restarts": 1, "train.max_steps": 40})
    assert run.summary["restarts"] > 1
    assert [worker["device"] for worker in run.summary["workers"]] == ["cpu"]


def test_a_signal_cuts_the_test_before_a_restart_short(gpurun):
    gpurun.simulate("h100:dies,h100:hangs").env["GPURUN_PROBE_TIMEOUT"] = "3"
    process = gpurun.start(gpurun.write_job(dense_job(gpurun)), "--output", "out")
    assert any("restart 1" in line for line in process.stderr)
    process.terminate()
    rest = process.stderr.read()
    assert process.wait(DEADLINE) == 143
    assert "Starting again" not in rest and "stopped by SIGTERM" in rest


def test_a_restart_outlasts_a_deleted_cache_and_is_remembered(gpurun):
    path = endless_job(gpurun, "20ms")
    live = start_training(gpurun, path, 1)
    shutil.rmtree(gpurun.env["XDG_CACHE_HOME"])
    os.kill(live.workers[0], signal.SIGKILL)
    await_restart(live, 1)
    await_checkpoint(live.folder, saved_step(live.folder) + 1000)
    live.process.terminate()
    finish(gpurun, live, 143)
    length = settings("train.epochs=1000000", f"train.max_steps={live.summary['steps'] + 1}")
    gpurun.run(path, "--output", live.folder, *length)
    assert "restarted" in causes(live.summary, "warnings")


def test_a_restart_refuses_starting_weights_that_have_changed(gpurun):
    first, second = (gpurun.train(stateful_job(gpurun, seed=seed)) for seed in (1, 2))
    live = start_training(
        gpurun, endless_job(gpurun, "1h"), 1, f"model.weights={first.weights_file}"
    )
    second.weights_file.replace(first.weights_file)
    os.kill(live.workers[0], signal.SIGKILL)
    assert "has changed during the run" in finish(gpurun, live, 1).stderr
