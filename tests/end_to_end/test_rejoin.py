"""A GPU that was dropped comes back. Hosts that do are in tests/cluster."""

import signal
import subprocess

import pytest

from agreement import assert_agree
from gpu_jobs import causes, dense_job, gpus_of
from live_run import processes_of
from resumable import await_checkpoint, saved_step
from scripts.processes import wait_until
from tenants import board, start, status_of


def start_endless(gpurun):
    job = dense_job(gpurun, learning_rate=0.001) | {"recovery": {"rejoin": "1s"}}
    job["train"] |= {"epochs": 1000000}
    job["train"].pop("max_steps", None)
    return job, start(gpurun, "run", job | {"checkpoint": {"every": "20 steps"}})


def await_gpus(run, gpus, restarts):
    def has_them():
        summary = run.summary if status_of(run.folder) else {}
        return summary and (gpus_of(summary), summary["restarts"]) == (gpus, restarts)

    run.until(has_them, f"GPUs {gpus}")


def test_a_gpu_that_is_sound_again_rejoins(gpurun):
    fault = gpurun.folder / "fault"
    fault.touch()
    gpurun.simulate(f"h100,h100:dies=400:while={fault}")
    job, run = start_endless(gpurun)
    await_gpus(run, [0], restarts=1)
    fault.unlink()
    await_gpus(run, [0, 1], restarts=1)
    assert [len(gpu["holders"]) for gpu in board(gpurun)["gpus"]] == [1, 1]
    await_checkpoint(run.folder, saved_step(run.folder))
    run.process.send_signal(signal.SIGTERM)
    assert "passes its test again, and rejoins the run" in run.finish(143).stderr
    assert run.summary["fallbacks"] == []
    assert "rejoined" in causes(run.summary, "warnings")
    assert not processes_of(gpurun)

    unbroken = gpurun.train(job, {"train.max_steps": run.summary["steps"]})
    assert_agree(run.weights, unbroken.weights)


def test_a_gpu_that_keeps_failing_stays_out(gpurun):
    gpurun.simulate("h100,h100:dies=400")
    _, run = start_endless(gpurun)
    await_gpus(run, [0], restarts=3)
    assert causes(run.summary, "warnings").count("rejoined") == 2
    wait_until(lambda: all(worker["pid"] for worker in run.summary["workers"]), "the worker")
    assert [len(gpu["holders"]) for gpu in board(gpurun)["gpus"]] == [1, 0]
    run.process.send_signal(signal.SIGTERM)
    run.finish(143)
    assert causes(run.summary) == ["device_fault"]


def test_a_run_is_not_stopped_for_a_gpu_that_others_want(gpurun):
    fault = gpurun.folder / "fault"
    fault.touch()
    gpurun.simulate(f"h100:dies=400:while={fault}")
    _, run = start_endless(gpurun)
    await_gpus(run, [None], restarts=1)
    holder = start(gpurun, "holder").holds()
    fault.unlink()
    workers = wait_until(lambda: run.summary["workers"][0]["pid"], "the worker")
    with pytest.raises(subprocess.TimeoutExpired):
        run.process.wait(1.5)  # Long enough for a try.
    assert run.summary["workers"][0]["pid"] == workers
    holder.finish()
    await_gpus(run, [0], restarts=1)
