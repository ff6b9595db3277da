"""A sweep: its trials' devices, results, failures, stops and second runs."""

import itertools
import json
import signal

import pytest

from gpu_jobs import FOUR, dense_job
from harness import RunFolder
from live_run import await_first_step, processes_of
from samples import write_table
from scripts.processes import state_of, wait_until
from sweeps import record, trials

RATES = [0.1, 0.03, 0.01]


@pytest.fixture
def job(gpurun):
    return {
        "data": {"train": write_table(gpurun.folder / "houses.csv"), "target": "kind"},
        "train": {"epochs": 3},
        "sweep": {"train.learning_rate": RATES},
    }


def statuses(folder):
    return [trial["status"] for trial in record(folder)["trials"]]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("trial-*/summary.json")}


def test_six_trials_keep_four_gpus_busy_and_equal_their_jobs_alone(gpurun):
    job = dense_job(gpurun)
    grid = {"train.learning_rate": RATES, "train.seed": [1, 2]}
    contexts = gpurun.folder / "contexts"
    contexts.mkdir()
    sweep = gpurun.simulate(FOUR, record=contexts).train(job | {"sweep": grid})
    assert not processes_of(gpurun)
    assert sweep.stderr.partition(" finished after")[0].count(" starts on GPU") == 4

    spans = {}
    for trial in trials(sweep.folder):
        (worker,) = trial.summary["workers"]
        seen = json.loads((contexts / f"{worker['pid']}.json").read_text())
        assert seen["cards"] == [worker["uuid"]]
        files = [trial.folder / "experiment.json", trial.folder / "summary.json"]
        spans.setdefault(worker["uuid"], []).append([file.stat().st_mtime_ns for file in files])
    assert len(spans) == 4
    for own in spans.values():
        assert all(end < start for (_, end), (start, _) in itertools.pairwise(sorted(own)))

    gpurun.simulate("h100")
    combinations = itertools.product(*grid.values())
    for trial, values in zip(trials(sweep.folder), combinations, strict=True):
        alone = gpurun.train(job, dict(zip(grid, values, strict=True)))
        assert alone.weights_file.read_bytes() == trial.weights_file.read_bytes()


def test_it_ends_with_a_ranking_whose_best_trial_predicts(gpurun, job):
    run = gpurun.run(gpurun.write_job(job))
    folder = gpurun.folder / "runs/job/001"
    losses = [trial.summary["validation"]["loss"] for trial in trials(folder)]
    order = sorted(range(3), key=losses.__getitem__)
    lines = run.stdout.splitlines()
    assert lines[0] == "Ranked by validation loss:"
    assert [line.split()[:3] for line in lines[2:5]] == [
        [str(rank + 1), str(i + 1), str(RATES[i])] for rank, i in enumerate(order)
    ]
    best = f"runs/job/001/trial-00{order[0] + 1}"
    assert f"Best: {best}\n" in run.stdout
    assert (folder / "best").resolve() == gpurun.folder / best
    assert record(folder)["format"] == 1
    expected = gpurun.run("predict", best, "houses.csv").stdout
    assert gpurun.run("predict", "latest", "houses.csv").stdout == expected
    listed = json.loads(gpurun.run("status", "--json").stdout)["runs"]
    assert listed[0]["trials"] == {"total": 3, "finished": 3, "failed": 0}
    assert [one["status"] for one in listed] == ["finished"] * 4


def test_a_failed_trial_stops_no_other_and_only_new_ones_run_next_time(gpurun, job):
    job["train"]["optimizer"] = "sgd"
    job["data"]["target"] = "price"
    job["sweep"]["train.learning_rate"] = [1000000, 0.1]
    first = gpurun.run(gpurun.write_job(job), expect=1)
    folder = gpurun.folder / "runs/job/001"
    assert statuses(folder) == ["failed", "finished"]
    assert record(folder)["trials"][0]["error"]["cause"] == "diverged"
    assert "error: trial 1 (train.learning_rate=1000000)" in first.stderr
    before = stamps(folder)
    assert gpurun.run("job.yaml", expect=1).stdout == first.stdout

    job["sweep"]["train.learning_rate"] = [0.05, 0.1]
    gpurun.run(gpurun.write_job(job))
    assert [trial["number"] for trial in record(folder)["trials"]] == [3, 2]
    assert before.items() < stamps(folder).items()

    before = stamps(folder)
    gpurun.run(folder / "job.yaml")
    assert stamps(folder) == before
    assert record(folder)["trials"][0]["values"] == {"train.learning_rate": "0.05"}

    write_table(gpurun.folder / "houses.csv", seed=1)
    assert "another sweep" in gpurun.run("job.yaml", "--output", folder, expect=2).stderr
    gpurun.run("job.yaml")
    assert stamps(folder) == before
    assert statuses(gpurun.folder / "runs/job/002") == ["finished"] * 2


def test_values_that_do_not_fit_the_data_are_refused_before_anything_starts(gpurun, job):
    text = "data: {train: houses.csv}\nsweep:\n  data.target: [kind, prise, price, sise]\n"
    for command in ("run", "plan"):
        errors = gpurun.run(command, gpurun.write_job(text).name, expect=2).stderr
        assert "job.yaml:3:23: " in errors
        assert "job.yaml:3:37: " in errors
    assert not (gpurun.folder / "runs").exists()
    assert [trial["number"] for trial in gpurun.plan(job)["trials"]] == [1, 2, 3]


def test_a_trial_that_its_gpu_cannot_run_moves_to_another(gpurun):
    job = dense_job(gpurun) | {"sweep": {"train.seed": [1, 2]}, "recovery": {"restarts": 0}}
    sweep = gpurun.simulate("h100,h100:dies").train(job)
    assert [trial.summary["workers"][0]["gpu"]["index"] for trial in trials(sweep.folder)] == [0, 0]
    assert "fallback: trial 2 leaves GPU 1" in sweep.stderr
    assert record(sweep.folder)["fallbacks"][0]["cause"] == "trial_moved"


def start_sweep(gpurun, job):
    """Returns once the first trial, which would never end, is training."""
    job["sweep"] = {"train.epochs": [1000000, 999999, 3]}
    job["resources"] = {"threads": 4096}
    folder = gpurun.folder / "sweep"
    process = gpurun.start(gpurun.write_job(job), "--output", folder, process_group=0)
    first = RunFolder(folder / "trial-001")
    await_first_step(first.folder, process)
    return process, folder, first


@pytest.mark.parametrize("how", ["ctrl-c", "stop"])
def test_a_stopped_sweep_saves_its_trials_and_resumes_them(gpurun, job, how):
    process, folder, first = start_sweep(gpurun, job)
    assert "running already" in gpurun.run("job.yaml", "--output", folder, expect=2).stderr
    if how == "stop":
        assert "is stopped: 0 of 3 trials finished" in gpurun.run("stop", folder).stdout
    else:
        process.send_signal(signal.SIGINT)
    run = gpurun.finish(process, expect=143 if how == "stop" else 130)
    assert not processes_of(gpurun)
    assert "To resume: " in run.stderr
    assert statuses(folder) == ["stopped", "waiting", "waiting"]
    step = first.summary["steps"]

    process = gpurun.start("job.yaml", "--output", folder)
    log = folder / "logs/trial-001.log"
    wait_until(lambda: f"from step {step:,} " in log.read_text(), "resumption")
    process.terminate()
    gpurun.finish(process, expect=143)


def test_ctrl_z_pauses_the_trials_and_no_trial_survives_a_killed_gpurun(gpurun, job):
    process, folder, first = start_sweep(gpurun, job)
    worker = first.summary["workers"][0]["pid"]
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state_of(worker) == state_of(process.pid) == "T", "pause")
    process.send_signal(signal.SIGCONT)
    wait_until(lambda: state_of(worker) in ("R", "S", "D"), "continuation")
    process.kill()
    gpurun.finish(process, expect=-signal.SIGKILL)
    wait_until(lambda: not processes_of(gpurun), "end of the trials")
    assert "interrupted" in gpurun.run("status", folder).stdout


TRIAL = """
echo "$CUDA_VISIBLE_DEVICES" > "$GPURUN_RUN_DIR/seen"
echo "$1" >> started
# None ends before each GPU has one.
until [ "$(wc -l < started)" -ge 2 ]; do sleep 0.02; done
[ "$LR" != 0.2 ] || [ -e mended ] || exit 3
echo "{\\"split\\": \\"validation\\", \\"loss\\": $LR}" >> "$GPURUN_RUN_DIR/metrics.jsonl"
"""


def test_a_command_gets_its_values_through_env_and_one_gpu_each(gpurun):
    (gpurun.folder / "trial.sh").write_text(TRIAL)
    job = gpurun.write_job("command: sh trial.sh ${LR}\nsweep: {env.LR: [0.3, 1e-1, 0.2]}")
    first = gpurun.simulate("h100,h100").run(job, expect=1)
    folder = gpurun.folder / "runs/job/001"
    assert statuses(folder) == ["finished", "finished", "failed"]
    assert "Best: runs/job/001/trial-002\n" in first.stdout
    seen = [(trial.folder / "seen").read_text().split(",") for trial in trials(folder)]
    assert [len(gpus) for gpus in seen] == [1, 1, 1]
    assert seen[0] != seen[1]

    (gpurun.folder / "mended").touch()
    gpurun.run(job)
    assert sorted((gpurun.folder / "started").read_text().split()) == ["0.2", "0.2", "0.3", "1e-1"]
    assert [trial["rank"] for trial in record(folder)["trials"]] == [3, 1, 2]
    assert not processes_of(gpurun)

    missing = gpurun.write_job("sweep: {command: [sh trial.sh, nowhere]}", "missing.yaml")
    assert "missing.yaml:1:32: " in gpurun.run(missing, expect=2).stderr
    assert not (gpurun.folder / "runs/missing").exists()


def test_a_program_whose_last_loss_is_nan_is_not_ranked(gpurun):
    script = """for loss in $LOSSES; do
        printf '{"split": "validation", "loss": %s, "auc": NaN}\\n' $loss
    done >"$GPURUN_RUN_DIR/metrics.jsonl"
    """
    losses = ["0.4 NaN", "0.9 0.5", "0.1 -Infinity"]
    sweep = gpurun.train({"command": ["sh", "-c", script], "sweep": {"env.LOSSES": losses}})
    assert [trial["rank"] for trial in record(sweep.folder)["trials"]] == [None, 1, None]
    assert "loss is no finite number" in sweep.stderr


def test_a_finished_trial_is_known_under_other_values_and_a_new_one_gets_all_cores(gpurun, job):
    job["sweep"] = {"train.learning_rate": ["1e-2", 0.1]}
    gpurun.run(gpurun.write_job(job))
    folder = gpurun.folder / "runs/job/001"
    job["checkpoint"] = {"every": "1m"}
    job["sweep"] = {"train.learning_rate": [0.01], "train.batch_size": [64, 128]}
    gpurun.run(gpurun.write_job(job))
    assert [trial["number"] for trial in record(folder)["trials"]] == [3, 1]
    alone = gpurun.plan(job, {"sweep": "none", "resources.workers": 1})
    assert trials(folder)[0].summary["workers"][0]["threads"] == alone["workers"][0]["threads"]

    # The same experiment, but not the same trial.
    job["sweep"] = {"train.learning_rate": [0.01], "train.micro_batch": [16]}
    gpurun.run(gpurun.write_job(job))
    assert statuses(gpurun.folder / "runs/job/002") == ["finished"]
