"""What the user reads, and what trains, when simulated GPUs are faulty, busy or absent."""

import pytest

from agreement import assert_agree
from gpu_jobs import ONLY_GPUS, causes, convolution_job, dense_job, gpus_of, train


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("full", "device_busy"),
        ("asleep", "device_fault"),
        ("hangs", "probe_timeout"),
        ("wrong", "device_fault"),
    ],
)
def test_three_gpus_finish_where_the_fourth_is_faulty(gpurun, fault, cause):
    job = dense_job(gpurun)
    on_cpu = gpurun.train(job)
    gpurun.simulate(f"h100,h100,h100:{fault},h100")
    if fault == "hangs":
        gpurun.env["GPURUN_PROBE_TIMEOUT"] = "3"
    run = train(gpurun, job)
    assert_agree(run.weights, on_cpu.weights)
    assert (run.summary["communicator"], gpus_of(run.summary)) == ("nccl", [0, 1, 3])
    (fallback,) = run.summary["fallbacks"]
    assert fallback["cause"] == cause
    assert "GPU 2 (" in fallback["message"]
    assert "Device: 3 of 4 GPUs" in run.stderr
    assert fallback["remedy"] in run.stderr

    all_four = {"resources.gpus": 4, "resources.wait": "0s"} if cause == "device_busy" else {}
    refused = train(gpurun, job, ONLY_GPUS | all_four, expect=3)
    assert "GPU 2 (" in refused.stderr
    assert not refused.folder.exists()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no-device", "no_device"),
        ("driver-mismatch", "driver_mismatch"),
        ("stub-driver", "no_driver"),
    ],
)
def test_without_a_gpu_one_line_says_why_and_the_cpu_trains(gpurun, fault, cause):
    job = dense_job(gpurun)
    run = train(gpurun.simulate("h100", fault=fault), job)
    assert (causes(run.summary), gpus_of(run.summary)) == ([cause], [None])
    why = run.summary["fallbacks"][0]["message"]
    assert f"Device: the CPU, with 1 worker; {why}\n" in run.stderr
    assert why in train(gpurun, job, ONLY_GPUS, expect=3).stderr


def test_gpus_are_chosen_within_those_that_are_visible(gpurun):
    job = dense_job(gpurun)
    everything = gpurun.simulate("h100,h100,h100").plan(job)
    uuids = [worker["uuid"] for worker in everything["workers"]]
    gpurun.env["CUDA_VISIBLE_DEVICES"] = "2,1"
    for settings, chosen, fallbacks in [
        ({}, [2, 1], []),
        ({"resources.gpus": [1]}, [1], []),
        ({"resources.gpus": [uuids[1], uuids[0]]}, [1], ["no_device"]),
        ({"resources.workers": 1}, [2], []),
        ({"env.CUDA_VISIBLE_DEVICES": "0"}, [0], []),
    ]:
        plan = gpurun.plan(job, settings)
        assert [worker["uuid"] for worker in plan["workers"]] == [uuids[i] for i in chosen]
        assert causes(plan) == fallbacks
    gpurun.env["CUDA_VISIBLE_DEVICES"] = ""
    assert causes(gpurun.plan(job)) == ["hidden"]
    assert causes(gpurun.plan(job, {"resources.device": "cpu"})) == []


def test_a_gpu_with_too_little_free_for_the_model_is_left_out(gpurun):
    job = dense_job(gpurun, optimizer="adam")
    job["model"]["layers"] = [{"dense": 10_000}, {"dense": 10_000}]
    plan = gpurun.simulate("h100:free=1500M,h100").plan(job)
    assert (causes(plan), gpus_of(plan)) == (["device_busy"], [1])
    # With the optimiser's state divided between the two; alone it needs 1.5 GiB.
    assert "needs 1.2 GiB" in plan["fallbacks"][0]["message"]
    refused = train(gpurun, job, {"resources.memory": "1GiB"}, expect=3)
    assert "resources.memory is 1.0 GiB" in refused.stderr


def test_a_gpu_that_fails_after_its_test_is_dropped(gpurun):
    job = dense_job(gpurun)
    job["model"]["layers"] = [{"dense": 2000}, {"dense": 2000}]
    job["train"] |= {"max_steps": 1, "batch_size": 2}
    gpurun.simulate("h100,h100:shrinks=30M,h100")
    run = train(gpurun, job)
    assert (causes(run.summary), gpus_of(run.summary)) == (["out_of_memory"], [0, 2])
    assert "passed its test, but failed before the first step" in run.stderr
    refused = train(gpurun, job, ONLY_GPUS, expect=3)
    assert refused.summary["error"]["cause"] == "missing_resource"
    assert "GPU 1 (" in refused.summary["error"]["message"]


@pytest.mark.parametrize("without", [None, "nccl"])
def test_a_gpu_that_dies_is_named_and_its_peers_are_not(gpurun, without):
    gpurun.simulate("h100,h100:dies,h100", without=without)
    job = dense_job(gpurun, epochs=10_000, max_steps=None)
    run = train(gpurun, job, {"recovery.restarts": 0}, expect=1)
    worker = run.summary["workers"][1]
    assert run.summary["error"]["cause"] == "device_fault"
    assert run.stderr.count("error:") == 1
    assert f"error: rank 1 on GPU 1 ({worker['name']}, {worker['uuid']}): " in run.stderr


@pytest.mark.parametrize("fault", ["cublas-fails", "cudnn-aborts", "cudnn-no-plan"])
def test_a_faulty_library_costs_only_speed(gpurun, fault):
    job = convolution_job(gpurun)
    on_cpu = gpurun.train(job)
    run = train(gpurun.simulate("h100", fault=fault), job, ONLY_GPUS)
    assert (causes(run.summary), gpus_of(run.summary)) == (["library_failed"], [0])
    assert_agree(run.weights, on_cpu.weights)


def test_a_throttled_gpu_is_warned_of(gpurun):
    run = train(gpurun.simulate("h100,h100:throttled"), dense_job(gpurun))
    assert [bool(worker["gpu"]["throttles"]) for worker in run.summary["workers"]] == [False, True]
    assert causes(run.summary, "warnings") == ["gpu_throttled"]
    assert "warning: GPU 1 (" in run.stderr


def test_a_misspelt_switch_is_refused(gpurun):
    gpurun.env["GPURUN_SHARE_GPUS"] = "yes"
    assert "'yes' is neither mpi nor nccl" in gpurun.train(dense_job(gpurun), expect=2).stderr
