"""A run that is taken up again equals an unbroken one, and is found where the rules say."""

import json
import shutil
import signal

import pytest

from agreement import assert_agree, assert_moved
from gpu_jobs import causes
from harness import RunFolder, call
from live_run import finish, start_training
from resumable import assert_identical, checkpoints, cut_at, run_in, stateful_job, tensors_of
from scripts.commands import settings
from scripts.processes import wait_until


@pytest.mark.parametrize(
    ("workers", "sync", "steps"), [(1, True, range(21)), (2, True, [8]), (2, False, [6, 15])]
)
def test_a_run_resumed_at_any_step_gives_the_same_bytes(gpurun, workers, sync, steps):
    job = stateful_job(gpurun, sync=sync)
    job["resources"]["workers"] = workers
    unbroken = gpurun.train(job)
    for step in steps:
        run = run_in(gpurun, cut_at(unbroken, step))
        assert (f"from step {step} of 20" if step else "from its start") in run.stderr
        assert_identical(run, unbroken)
        assert samples_of(run) == samples_of(unbroken)


def samples_of(run):
    return [worker["samples"] for worker in run.summary["workers"]]


def test_a_stop_request_holds_while_a_resumed_run_still_tests_its_gpus(gpurun):
    folder = cut_at(gpurun.train(stateful_job(gpurun)), 3)
    gpurun.simulate("h100:hangs")
    gpurun.env["GPURUN_PROBE_TIMEOUT"] = "4"
    process = gpurun.start("job.yaml", "--output", folder)
    wait_until(lambda: "to save and stop" in gpurun.run("stop", folder).stderr, "live run")
    gpurun.finish(process, expect=128 + signal.SIGTERM)
    assert RunFolder(folder).summary["status"] == "stopped"


def test_a_resumed_runs_seconds_cover_the_whole_run(gpurun):
    unbroken = gpurun.train(stateful_job(gpurun))
    before = unbroken.summary["seconds"]
    after = run_in(gpurun, cut_at(unbroken, 20)).summary  # No step is left to do.
    assert after["seconds"]["compute"] == before["compute"] > 0
    assert after["samples_per_second"] == unbroken.summary["samples_per_second"]
    for part in ("total", "startup"):
        assert after["seconds"][part] > before[part]


def test_early_stopping_and_the_best_weights_survive(gpurun):
    job = stateful_job(gpurun, epochs=200, max_steps=None, early_stopping=2, learning_rate=0.1)
    unbroken = gpurun.train(job)
    last = unbroken.summary["steps"]
    losses = [line["loss"] for line in unbroken.metrics if line["split"] == "validation"]
    assert losses.index(min(losses)) == len(losses) - 3 < 197
    for step in [last - back for back in (13, 12, 11, 6, 1, 0)]:
        assert_identical(run_in(gpurun, cut_at(unbroken, step)), unbroken)


@pytest.mark.parametrize(
    ("workers", "how"), [(1, signal.SIGINT), (2, signal.SIGTERM), (2, signal.SIGUSR1), (1, "stop")]
)
def test_a_stopped_run_saves_and_prints_the_command_that_resumes_it(gpurun, workers, how):
    job = stateful_job(gpurun, schedule="constant", max_steps=None)
    del job["checkpoint"]
    path = gpurun.write_job(job, "it's a job.yaml")
    live = start_training(
        gpurun, path, workers, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    if how == "stop":
        assert "is stopped at step" in gpurun.run("stop", live.folder).stdout
    else:
        live.process.send_signal(how)
    stopped = finish(gpurun, live, 128 + (signal.SIGTERM if how == "stop" else how))
    step = live.summary["steps"]
    assert list(checkpoints(live.folder)) == [step]
    closing = stopped.stderr.splitlines()[-1]
    assert f"at step {step:,}." in closing
    assert f"live/checkpoints/step-{step:08}" in closing

    length = {"train.max_steps": step + 15}
    command = f"{closing.partition('To resume: ')[2]} --set train.max_steps={step + 15}"
    resumed = call("sh", "-c", command, cwd=gpurun.folder, env=gpurun.env)
    assert f"from step {step:,} of" in resumed.stderr
    unbroken = gpurun.train(path, length | {"resources.workers": workers, "train.epochs": 10**6})
    assert_identical(live, unbroken)


@pytest.mark.parametrize(("cards", "before", "after"), [(None, 3, 2), ("h100,h100", "auto", 1)])
def test_a_checkpoint_moves_to_other_workers_and_devices(gpurun, cards, before, after):
    unbroken = gpurun.simulate(cards).train(stateful_job(gpurun), {"resources.workers": before})
    assert {w["device"] for w in unbroken.summary["workers"]} == {"gpu" if cards else "cpu"}
    folder = cut_at(unbroken, 8)
    saved = tensors_of(checkpoints(folder)[8])
    run = run_in(gpurun.simulate(None), folder, *settings(f"resources.workers={after}"))
    assert [worker["device"] for worker in run.summary["workers"]] == ["cpu"] * after
    assert "from step 8 of 20" in run.stderr
    assert "plan_changed" in causes(run.summary, "warnings")
    gone = run.summary["earlier_workers"]
    assert [worker["rank"] for worker in gone] == ([0, 1] if cards else [2])
    assert sum(samples_of(run)) + sum(w["samples"] for w in gone) == sum(samples_of(unbroken))
    assert_moved(run.weights, {name: saved[f"weights/{name}"] for name in run.weights})
    assert_agree(run.weights, unbroken.weights)
    assert [line["step"] for line in run.metrics] == [line["step"] for line in unbroken.metrics]


def test_a_run_on_gpus_resumes_there_with_the_same_bytes(gpurun):
    unbroken = gpurun.simulate("h100,h100").train(stateful_job(gpurun))
    assert_identical(run_in(gpurun, cut_at(unbroken, 8)), unbroken)


def test_the_checkpoints_plan_is_reused_where_it_fits(gpurun):
    unbroken = gpurun.train(stateful_job(gpurun), {"train.micro_batch": 8})
    run = run_in(gpurun, cut_at(unbroken, 8))
    assert "the run keeps its 1 CPU worker (1 thread, 8 rows at a time)" in run.stderr
    assert "plan_changed" not in causes(run.summary, "warnings")
    assert_identical(run, unbroken)


def test_checkpoints_follow_every_and_keep(gpurun):
    job = stateful_job(gpurun) | {"checkpoint": {"every": "1 epoch", "keep": 3}}
    assert list(checkpoints(gpurun.train(job).folder)) == [12, 18, 20]


def test_only_the_newest_unfinished_run_of_the_experiment_is_resumed(gpurun):
    finished = gpurun.train(stateful_job(gpurun))
    series = gpurun.folder / "runs/job"

    def numbers_after(*arguments):
        gpurun.run("job.yaml", *arguments)
        return len(list(series.glob("0*")))

    cut_at(finished, 5, series / "001")
    assert numbers_after() == 1
    assert_identical(RunFolder(series / "001"), finished)
    assert numbers_after("--resume") == 1
    assert numbers_after() == 2
    cut_at(finished, 5, series / "003")
    assert numbers_after("--fresh") == 4
    cut_at(finished, 5, series / "005")
    assert numbers_after(*settings("train.seed=1")) == 6
    assert numbers_after("--resume") == 6
    assert_identical(RunFolder(series / "005"), finished)
    assert numbers_after("--resume", *settings("train.seed=2")) == 7
    assert (series / "latest").resolve().name == "007"


def test_a_finished_run_is_left_alone_unless_the_job_is_longer(gpurun):
    short = gpurun.train(stateful_job(gpurun, schedule="constant"))
    weights, summary = short.weights_file.read_bytes(), short.summary
    assert "nothing to do" in run_in(gpurun, short.folder).stderr
    assert short.summary == summary
    longer = run_in(gpurun, short.folder, *settings("train.max_steps=31"))
    assert "from step 20 of 31" in longer.stderr
    assert_identical(longer, gpurun.train(gpurun.folder / "job.yaml", {"train.max_steps": 31}))
    assert (short.folder / "model-step-20.safetensors").read_bytes() == weights
    assert json.loads((short.folder / "summary-step-20.json").read_text()) == summary


def test_another_experiment_is_refused_a_runs_folder(gpurun):
    run = gpurun.train(stateful_job(gpurun))
    summary = run.summary
    for arguments, cause in [
        (settings("train.learning_rate=0.5"), "its `train` section differs"),
        (settings("model.layers=[dense: 4]"), "its model differs"),
        (settings("data.validation=0.3"), "its data differs"),
        (settings("train.max_steps=30"), "its schedule is over 20 steps, not 30"),
        (["--fresh"], "already holds a run"),
    ]:
        assert cause in run_in(gpurun, run.folder, *arguments, expect=2).stderr
    assert run.summary == summary


def test_a_live_run_is_shown_and_not_shared(gpurun):
    job = gpurun.write_job(stateful_job(gpurun, max_steps=None) | {"checkpoint": {}})
    live = start_training(gpurun, job, 1)
    assert "another run is using this folder" in run_in(gpurun, live.folder, expect=2).stderr
    (status,) = json.loads(gpurun.run("status", "live", "--json").stdout)["runs"]
    assert (status["status"], status["live"], status["checkpoint_step"]) == ("running", True, None)
    live.process.terminate()
    finish(gpurun, live, 143)
    assert "its status is stopped" in gpurun.run("stop", "live").stdout


def test_status_lists_every_run(gpurun):
    assert json.loads(gpurun.run("status", "--json").stdout) == {"format": 1, "runs": []}
    gpurun.write_job(stateful_job(gpurun))
    cut_at(run_in(gpurun, gpurun.folder / "runs/job/001"), 5, gpurun.folder / "runs/job/002")
    runs = json.loads(gpurun.run("status", "--json").stdout)["runs"]
    keys = ("folder", "status", "live", "steps", "total_steps", "checkpoint_step")
    assert [tuple(run[key] for key in keys) for run in runs] == [
        ("runs/job/001", "finished", False, 20, 20, 20),
        ("runs/job/002", "interrupted", False, 5, 20, 5),
    ]
    row = gpurun.run("status", "job").stdout.splitlines()[2]
    assert row.split()[:5] == ["runs/job/002", "interrupted", "5", "20", "5"]


def test_a_live_run_follows_its_folder_and_spares_the_next_of_that_name(gpurun):
    path = gpurun.write_job(stateful_job(gpurun, schedule="constant", max_steps=None))
    live = start_training(gpurun, path, 1, "checkpoint.every=1h")
    moved = live.folder.rename(gpurun.folder / "moved")
    gpurun.run(path, "--output", live.folder, *settings("train.max_steps=3"))
    other = (live.folder / "model.safetensors").read_bytes()
    live.process.terminate()
    assert finish(gpurun, live, 143).stderr.endswith("--output moved\n")
    assert (live.folder / "model.safetensors").read_bytes() == other
    assert live.summary["status"] == "finished"
    assert checkpoints(moved) and (moved / "model.safetensors").exists()


def test_a_job_can_start_from_the_latest_runs_weights(gpurun):
    path = gpurun.write_job(stateful_job(gpurun))
    gpurun.run(path)
    gpurun.run(path, *settings("model.weights=runs/job/latest/model.safetensors"))
    second = RunFolder(gpurun.folder / "runs/job/002")
    assert second.resolved_job["model"]["weights"].endswith("001/model.safetensors")


def stopped_run(gpurun):
    path = gpurun.write_job(stateful_job(gpurun, schedule="constant", max_steps=None, keep="last"))
    live = start_training(gpurun, path, 1, "checkpoint.every=1h")
    live.process.terminate()
    finish(gpurun, live, 143)
    return path, live


def test_a_model_whose_checkpoint_is_gone_is_not_overwritten(gpurun):
    path, live = stopped_run(gpurun)
    step, model = live.summary["steps"], (live.folder / "model.safetensors").read_bytes()
    shutil.rmtree(live.folder / "checkpoints")
    gpurun.run(path, "--output", live.folder, *settings("train.max_steps=1"))
    assert (live.folder / f"model-step-{step}.safetensors").read_bytes() == model


def test_a_changed_keep_and_a_run_that_is_passed_over_are_announced(gpurun):
    path, live = stopped_run(gpurun)
    step = live.summary["steps"]
    (gpurun.folder / "runs/job").mkdir(parents=True)
    shutil.copytree(live.folder, gpurun.folder / "runs/job/001")
    other = gpurun.run(path, *settings("train.max_steps=1", "train.seed=5")).stderr
    assert f"Not resuming runs/job/001, which is at step {step}: its `train`" in other

    longer = settings("train.epochs=1000000", f"train.max_steps={step + 9}", "train.keep=best")
    gpurun.run(path, "--output", live.folder, *longer)
    assert "keep_changed" in causes(live.summary, "warnings")


def test_a_run_that_was_killed_while_it_wrote_its_report_gets_one(gpurun):
    run = gpurun.train(stateful_job(gpurun))
    (run.folder / "report.html").rename(run.folder / ".report.html.7.tmp")
    assert "nothing to do" in run_in(gpurun, run.folder).stderr
    assert [file.name for file in run.folder.glob("*report*")] == ["report.html"]
