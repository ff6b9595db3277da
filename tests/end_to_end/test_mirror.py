"""A run outlives its disk in `checkpoint.mirror`. Here that is a folder, which needs no rclone."""

import json
import shutil

import pytest

from gpu_jobs import causes
from harness import RunFolder
from mirrors import (
    assert_whole,
    contents,
    copies,
    is_complete,
    lose_the_disk,
    mirrored_job,
    newest_run,
    step_of,
)
from resumable import SHARD, assert_identical, run_in
from scripts.commands import settings
from sweeps import record, trials


@pytest.fixture
def mirror(gpurun):
    gpurun.env["PATH"] = str(gpurun.folder / "tools")
    gpurun.write_job(mirrored_job(gpurun))
    return gpurun.folder / "mirror"


def run_to(gpurun, steps, *arguments, expect=0):
    return gpurun.run("job.yaml", *settings(f"train.max_steps={steps}"), *arguments, expect=expect)


def interrupt(mirror):
    """Leaves it as if each run had been killed after its last checkpoint."""
    for copy in copies(mirror, "finished"):
        shutil.rmtree(copy)


def unbroken_run(gpurun):
    return gpurun.train(gpurun.folder / "job.yaml", {"checkpoint.mirror": "none"})


def spoil(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def test_a_finished_run_is_there_with_its_results_and_follows_the_local_rules(gpurun, mirror):
    run = gpurun.run("job.yaml")
    (results,) = copies(mirror, "finished")
    assert f"Mirror: {results.parent}\n" in run.stderr
    assert f"Mirrored to {results}\n" in run.stderr
    first = newest_run(gpurun).folder
    assert is_complete(first)
    for name in ("model.safetensors", "summary.json", "report.html", "metrics.jsonl", "job.yaml"):
        assert (results / name).read_bytes() == (first / name).read_bytes()
    assert RunFolder(copies(mirror, "checkpoint")[-1]).summary["status"] == "running"
    assert not list(first.glob(".mirror*"))

    before = contents(mirror)
    lose_the_disk(gpurun)
    assert "is finished, after 20 steps" in gpurun.run("job.yaml", "--resume").stderr
    assert_identical(newest_run(gpurun), RunFolder(results))
    assert contents(mirror) == before
    lose_the_disk(gpurun)
    assert "Resuming" not in gpurun.run("job.yaml").stderr
    assert len(list(mirror.glob("job/*"))) == 2
    assert before.items() <= contents(mirror).items()


def test_old_checkpoints_go_and_finished_results_stay(gpurun, mirror):
    for steps in (5, 10, 15):
        run_to(gpurun, steps, "--resume")
        lose_the_disk(gpurun)
    assert [step_of(copy) for copy in copies(mirror, "checkpoint")] == [10, 15]
    assert [step_of(copy) for copy in copies(mirror, "finished")] == [5, 10, 15]
    assert len(list(mirror.glob("job/*/*"))) == 5


def test_a_damaged_copy_gives_way_to_the_one_before_it(gpurun, mirror):
    unbroken = unbroken_run(gpurun)
    for steps in (5, 10):
        run_to(gpurun, steps, "--resume")
    interrupt(mirror)
    saved = shutil.copytree(mirror, gpurun.folder / "saved")
    newest = copies(mirror)[-1]
    shard = newest / "checkpoints/step-00000010" / SHARD
    for damage, cause in [
        (lambda: spoil(shard), f"{SHARD} does not match its checksum"),
        (lambda: shard.write_bytes(shard.read_bytes()[:-4]), "does not match its checksum"),
        ((newest / "experiment.json").unlink, "experiment.json is missing"),
        (lambda: spoil(newest / "manifest.json"), "its manifest does not match"),
    ]:
        lose_the_disk(gpurun, mirror)
        shutil.copytree(saved, mirror)
        damage()
        run = gpurun.run("job.yaml")
        assert cause in run.stderr
        assert "from step 5 of 20" in run.stderr
        assert causes(newest_run(gpurun).summary, "warnings").count("mirror_damaged") == 1
        assert_identical(newest_run(gpurun), unbroken)

    lose_the_disk(gpurun, mirror)
    shutil.copytree(saved, mirror)
    for file in mirror.rglob(SHARD):
        spoil(file)
    assert "It has no whole copy" in gpurun.run("job.yaml").stderr
    assert_identical(newest_run(gpurun), unbroken)
    assert newest_run(gpurun).folder.resolve().name == "001"


def test_runs_that_share_a_mirror_keep_to_their_own_work(gpurun, mirror):
    other = settings("train.learning_rate=0.01")
    run_to(gpurun, 3)
    run_to(gpurun, 4, "--fresh")
    run_to(gpurun, 6, "--output", "a")
    run_to(gpurun, 7, *other)
    interrupt(mirror)
    lose_the_disk(gpurun, "a")
    before = contents(mirror)
    run = gpurun.run("job.yaml", *settings("train.seed=5"))
    assert "which has done 7 steps: its `train` section differs" in run.stderr
    assert "Resuming" not in run.stderr
    assert "Resuming" not in gpurun.run("job.yaml", "--output", "b").stderr
    assert before.items() <= contents(mirror).items()
    assert "from step 6 of 20" in gpurun.run("job.yaml", "--output", "a").stderr
    assert "from step 4 of 20" in gpurun.run("job.yaml").stderr
    assert "from step 7 of 20" in gpurun.run("job.yaml", *other).stderr
    interrupt(mirror)
    lose_the_disk(gpurun)
    assert "Resuming" not in gpurun.run("job.yaml", "--fresh").stderr


@pytest.mark.usefixtures("mirror")
def test_the_command_that_resumes_a_numbered_run_works_without_its_folder(gpurun):
    run_to(gpurun, 5)
    lose_the_disk(gpurun)
    assert "from step 5 of 20" in gpurun.run("job.yaml", "--output", "runs/job/001").stderr


def test_a_stale_folder_never_replaces_a_copy_that_is_further(gpurun, mirror):
    run_to(gpurun, 5, "--output", "run")
    shutil.copytree(gpurun.folder / "run", gpurun.folder / "stale")
    run_to(gpurun, 20, "--output", "run")
    further = contents(copies(mirror, "checkpoint")[-1])
    shutil.rmtree(gpurun.folder / "run")
    run = run_to(gpurun, 10, "--output", "stale", *settings("checkpoint.keep=1"))
    assert "the mirror has this run at step 20" in run.stderr
    assert further.items() <= contents(mirror).items()


def test_a_mirror_that_fails_at_the_start_costs_no_work(gpurun, mirror):
    run_to(gpurun, 10)
    interrupt(mirror)
    lose_the_disk(gpurun)
    away = mirror.rename(gpurun.folder / "away")
    mirror.touch()
    assert "cannot look for a run to resume" in gpurun.run("job.yaml", "--resume", expect=3).stderr
    assert not (gpurun.folder / "runs").exists()
    run = run_to(gpurun, 5)
    assert "mirror_unread" in causes(newest_run(gpurun).summary, "warnings")
    assert "lacks the run's last files" in run.stderr
    assert not is_complete(newest_run(gpurun).folder)

    mirror.unlink()
    away.rename(mirror)
    assert "nothing to do" in run_to(gpurun, 5, "--resume").stderr
    assert is_complete(newest_run(gpurun).folder)
    assert [step_of(copy) for copy in copies(mirror, "checkpoint")][-2:] == [10, 5]
    interrupt(mirror)
    lose_the_disk(gpurun)
    assert "from step 10 of 20" in gpurun.run("job.yaml").stderr


def test_a_checkpoint_that_the_disk_has_spoilt_is_not_copied(gpurun, mirror):
    run = unbroken_run(gpurun)
    spoil(run.folder / "checkpoints/step-00000020" / SHARD)
    assert "does not match its checksum" in run_in(gpurun, run.folder).stderr
    assert [copy.name.partition("-")[0] for copy in copies(mirror)] == ["finished"]
    assert not is_complete(run.folder)


def test_a_sweep_resumes_with_all_its_trials(gpurun, mirror):
    gpurun.write_job(mirrored_job(gpurun) | {"sweep": {"train.learning_rate": [0.01, 0.02]}})
    unbroken = unbroken_run(gpurun).folder
    run_to(gpurun, 10)
    (sweep,) = mirror.glob("job/*")
    assert [copy.parent.name for copy in copies(sweep, "finished")] == ["trial-001", "trial-002"]
    assert record(copies(sweep, "sweep")[-1])["status"] == "finished"
    interrupt(sweep / "trial-002")
    lose_the_disk(gpurun)
    run = run_to(gpurun, 10)
    assert "trial 1 starts" not in run.stderr
    assert "from step 10" in (gpurun.folder / "runs/job/001/logs/trial-002.log").read_text()
    lose_the_disk(gpurun)
    gpurun.run("job.yaml", "--resume")
    for trial, twin in zip(trials(newest_run(gpurun).folder), trials(unbroken), strict=True):
        assert_identical(trial, twin)
    assert list(mirror.glob("job/*")) == [sweep]


def test_submit_fetches_the_run_for_its_batch_job(gpurun, mirror):
    run_to(gpurun, 10)
    interrupt(mirror)
    lose_the_disk(gpurun)
    gpurun.run("submit", "job.yaml", "--dry-run")
    assert not (gpurun.folder / "runs").exists()
    (gpurun.folder / "tools").mkdir()
    for name, answer in {"sbatch": "7", "squeue": "COMPLETED None"}.items():
        (gpurun.folder / "tools" / name).write_text(f"#!/bin/sh\necho {answer}\n")
        (gpurun.folder / "tools" / name).chmod(0o755)
    assert "continues the run" in gpurun.run("submit", "job.yaml").stderr
    run = gpurun.run("runs/job/001/slurm/job.yaml", "--output", "runs/job/001")
    assert "from step 10 of 20" in run.stderr
    (results,) = copies(mirror, "finished")
    assert not (results / "slurm").exists()


def test_the_mirror_is_no_part_of_the_experiment_and_gets_no_secrets(gpurun, mirror):
    secret = settings("env.TOKEN=hunter2")
    run_to(gpurun, 10, "--output", "run", *secret, *settings("checkpoint.mirror=none"))
    (gpurun.folder / "run/logs/rank-0.log").write_text("hunter2")
    assert "from step 10" in gpurun.run("job.yaml", "--output", "run", *secret).stderr
    assert_whole(copies(mirror, "finished")[0])
    assert not [path for path, data in contents(mirror).items() if b"hunter2" in data]


@pytest.mark.parametrize("name", ["--config=x:y", "./a:b 'c' $$(d); *"])
def test_a_folder_is_plain_text_beside_the_job_file(gpurun, mirror, name):
    job = gpurun.write_job(mirrored_job(gpurun, name))
    folder = mirror.parent / name.replace("$$", "$")
    gpurun.folder /= "elsewhere"
    gpurun.folder.mkdir()
    assert f"Mirror: {folder}/job\n" in gpurun.run("plan", job).stdout
    assert not folder.exists()
    gpurun.run(job)
    assert len(copies(folder, "finished")) == 1
    assert f"Mirror: {folder}/job\n" in gpurun.run("plan", "runs/job/001/job.yaml").stdout


@pytest.mark.parametrize(
    ("value", "code", "cause"),
    [
        ("store:bucket", 3, "apt install rclone"),
        (":s3,provider=Other,endpoint='http://127.0.0.1:1':bucket", 3, "no rclone in PATH"),
        (":s3,secret_access_key=hunter2:bucket", 2, "`secret_access_key`"),
        ("store,region=x,sas_url='http://127.0.0.1:1/hunter2':b", 2, "`sas_url`"),
        (":webdav,url='http://me:hunter2@127.0.0.1':b", 2, "`url`"),
        ("s3://me:hunter2@bucket/runs", 2, "is a URL"),
        ("run/copy", 2, "within the run's own folder"),
    ],
)
@pytest.mark.usefixtures("mirror")
def test_a_mirror_that_cannot_be_used_is_refused(gpurun, value, code, cause):
    setting = settings(f"checkpoint.mirror={json.dumps(value)}")
    run = gpurun.run("job.yaml", "--output", "run", *setting, expect=code)
    assert cause in run.stderr
    assert "hunter2" not in run.stderr
    assert not (gpurun.folder / "run").exists()


def test_it_is_neither_for_a_command_nor_to_be_swept(gpurun):
    run = gpurun.train({"command": "true", "checkpoint": {"mirror": "m"}}, expect=2)
    assert "`checkpoint` is only for a job without `command`" in run.stderr
    run = gpurun.train(
        mirrored_job(gpurun) | {"sweep": {"checkpoint.mirror": ["a", "b"]}}, expect=2
    )
    assert "cannot be swept" in run.stderr


def test_a_run_that_began_beside_an_unmounted_mirror_gives_way_to_a_further_one(gpurun, mirror):
    run_to(gpurun, 15)
    interrupt(mirror)
    lose_the_disk(gpurun)
    mounted = mirror.rename(gpurun.folder / "elsewhere")
    run_to(gpurun, 5)
    local = newest_run(gpurun).folder.resolve()
    summary = RunFolder(local).summary | {"status": "stopped"}
    (local / "summary.json").write_text(json.dumps(summary))
    shutil.rmtree(mirror)
    mounted.rename(mirror)
    assert "Resuming runs/job/002 from step 15" in gpurun.run("job.yaml").stderr


def test_a_copy_of_a_runs_folder_leaves_the_originals_checkpoints_alone(gpurun, mirror):
    run_to(gpurun, 5, "--output", "a")
    before = contents(mirror)
    shutil.copytree(gpurun.folder / "a", gpurun.folder / "b")
    for steps in (10, 15):
        run_to(gpurun, steps, "--output", "b")
    assert before.items() <= contents(mirror).items()
    assert len(list(mirror.glob("job/*"))) == 2


def test_notify_hears_whether_the_mirror_has_the_run(gpurun, mirror):
    notify = settings("notify=/bin/echo mirror $GPURUN_MIRROR")
    assert "mirror complete" in gpurun.run("job.yaml", *notify).stderr
    shutil.rmtree(mirror)
    mirror.touch()
    assert "cannot be checked now" in gpurun.run("job.yaml", "--resume").stderr
    assert is_complete(newest_run(gpurun).folder)
    assert "mirror incomplete" in gpurun.run("job.yaml", "--fresh", *notify).stderr
