"""Where the time goes: the verdict, --profile, bench, `device: fastest` and shares by speed."""

import json
import os
from pathlib import Path

import pytest

from agreement import assert_agree
from benchmarks.unequal import with_slow_worker
from gpu_jobs import causes, convolution_job, dense_job, gpus_of
from live_run import start_training
from resumable import assert_identical, cut_at, run_in
from samples import array_job, arrays
from scripts.commands import settings

WIDE = [{"dense": {"units": 256, "activation": "tanh"}}] * 2


def wide_job(gpurun, **train):
    return array_job(gpurun.folder, *arrays("vector", rows=4096), WIDE, **train)


def test_the_verdict_accounts_for_the_whole_loop_and_its_work(gpurun):
    run = gpurun.train(wide_job(gpurun, batch_size=512, max_steps=120))
    verdict = run.summary["verdict"]
    assert sum(verdict["shares"].values()) == pytest.approx(1)
    # Three products for each layer, but the first needs no gradient by its input.
    per_row = 2 * (2 * 13 * 256 + 3 * 256 * 256 + 3 * 256 * 3)
    rate = run.summary["samples_per_second"]
    assert verdict["flops_per_second"] == pytest.approx(per_row * rate)
    assert verdict["message"] in run.stderr


def test_a_batch_of_one_row_is_all_overhead(gpurun):
    job = wide_job(gpurun, batch_size=1, max_steps=30000, learning_rate=1e-3)
    run = gpurun.train(job, {"resources.threads": 1})
    verdict = run.summary["verdict"]
    assert verdict["bound_by"] == "overhead"
    assert verdict["shares"]["overhead"] > verdict["shares"]["compute"]


def test_the_rehearsal_after_a_long_run_leaves_its_result_alone(gpurun):
    # With a row for each rank, the overhead is the rehearsal's time, however busy the host is.
    job = dense_job(gpurun, max_steps=110, batch_size=2, learning_rate=0.02)
    on_cpu = gpurun.train(job)
    run = gpurun.simulate("h100,h100").train(job)
    assert run.summary["communicator"] == "nccl"
    assert run.summary["verdict"]["shares"]["overhead"] > 0
    assert_agree(run.weights, on_cpu.weights)


@pytest.mark.parametrize(
    ("cards", "without"), [(None, None), ("h100,h100", None), ("h100,h100", "nccl")]
)
def test_a_profile_has_every_operation_and_changes_no_result(gpurun, cards, without):
    gpurun.simulate(cards, without=without)
    job = convolution_job(gpurun) | {"resources": {"workers": 2}}
    plain = gpurun.train(job)
    run = run_in(gpurun, gpurun.folder / "profiled", "--profile")
    assert run.weights_file.read_bytes() == plain.weights_file.read_bytes()
    assert not (plain.folder / "trace.json").exists()

    table = (run.folder / "profile.txt").read_text()
    for name in ("Rank 1 on", "convolution 1x3, 1x19x3 to 5", "matmul 8x9x85", "all-reduce"):
        assert name in table
    events = json.loads((run.folder / "trace.json").read_text())["traceEvents"]
    for rank in (0, 1):
        spans = [event for event in events if event["ph"] == "X" and event["pid"] == rank]
        steps = [span["name"] for span in spans if span["name"].startswith("step")]
        assert steps == [f"step {step}" for step in range(6, 21)]
        operations = [span for span in spans if not span["name"].startswith("step")]
        assert sum(span["name"].startswith("update") for span in operations) == len(steps)
        assert all(span["dur"] >= 0 for span in operations)
        if cards is None:
            assert {span["dur"] for span in operations if "norm sums" in span["name"]} == {0}, (
                "the convolution makes them"
            )
        assert [span["ts"] for span in operations] == sorted(span["ts"] for span in operations)


@pytest.mark.parametrize("resources", [{}, {"device": "cpu", "workers": 2}])
def test_bench_times_each_choice_and_its_settings_give_that_choice(gpurun, resources):
    path = gpurun.simulate("h100,h100").write_job(dense_job(gpurun) | {"resources": resources})
    report = json.loads(gpurun.run("bench", path, "--json").stdout)
    candidates = report["candidates"]
    assert [each["name"] for each in candidates] == ["the CPU", "1 GPU", "2 GPUs"]
    assert report["fastest"] in [each["name"] for each in candidates]
    for each in candidates:
        assert each["samples_per_second"] > 0
        sets = settings(*each["set"])
        workers = json.loads(gpurun.run("plan", path, "--json", *sets).stdout)["workers"]
        assert [worker["device"] for worker in workers] == [each["device"]] * each["workers"]
    assert not (gpurun.folder / "runs").exists()


def test_bench_without_a_gpu_says_why(gpurun):
    run = gpurun.run("bench", gpurun.write_job(dense_job(gpurun)))
    assert "Use the CPU" in run.stdout
    assert "No GPU was timed" in run.stdout


def test_fastest_says_what_it_measured_and_a_resumed_run_keeps_its_choice(gpurun):
    job = dense_job(gpurun) | {"checkpoint": {"every": "10 steps"}}
    run = gpurun.simulate("h100:slow").train(job | {"resources": {"device": "fastest"}})
    assert gpus_of(run.summary) == [None]
    assert "fastest" in causes(run.summary, "notices")
    assert "1 GPU" in run.stderr
    resumed = run_in(gpurun, cut_at(run, 10))
    assert "fastest" not in causes(resumed.summary, "notices")
    assert_identical(resumed, run)


def test_a_slow_worker_gets_fewer_rows_for_the_same_result(gpurun):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    job = wide_job(gpurun, batch_size=512) | {"checkpoint": {"every": "10 steps"}}
    job["resources"] = {"workers": 2, "threads": 1}
    even = gpurun.train(job)
    assert [worker["share"] for worker in even.summary["workers"]] == [256, 256]

    gpurun.program = with_slow_worker(gpurun.program, gpurun.folder, niceness=10)
    job["resources"]["balance"] = "measured"
    run = gpurun.train(job)
    shares = [worker["share"] for worker in run.summary["workers"]]
    assert shares[0] > shares[1]
    assert sum(shares) == 512
    assert "balanced" in causes(run.summary, "notices")
    assert_agree(run.weights, even.weights)
    assert_identical(run_in(gpurun, cut_at(run, 10)), run)


def test_openmps_binding_does_not_put_all_threads_on_one_core(gpurun):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    gpurun.env |= {"OMP_PROC_BIND": "close", "OMP_PLACES": "threads"}
    live = start_training(gpurun, gpurun.write_job(dense_job(gpurun, max_steps=10**7)), 1)
    threads = [int(entry.name) for entry in Path(f"/proc/{live.workers[0]}/task").iterdir()]
    assert all(os.sched_getaffinity(thread) == os.sched_getaffinity(0) for thread in threads)


def test_the_passes_are_dumped_on_request(gpurun):
    gpurun.env["GPURUN_DUMP_PASSES"] = str(gpurun.folder / "passes.txt")
    gpurun.train(array_job(gpurun.folder, *arrays("vector"), [{"dense": 4}], max_steps=1))
    text = (gpurun.folder / "passes.txt").read_text()
    assert "v1 = linear(v0, layers.0.weight, layers.0.bias) [4]" in text
    titles = [line[2:] for line in text.splitlines() if line.startswith("# ")]
    assert titles[:5] == ["graph", "gradients", "lowering", "fusion", "placement"]
