"""`checkpoint.mirror` through rclone: a real S3 server, and remotes that are slow, cut or gone."""

import os
import shutil
import signal
import socket

import pytest

from gpu_jobs import causes
from harness import RunFolder
from live_run import await_restart, finish, processes_of, start_training
from mirrors import (
    SECRET,
    assert_whole,
    contents,
    copies,
    is_complete,
    lose_the_disk,
    mirrored_job,
    name_s3_remote,
    newest_run,
    start_s3,
    step_of,
    use_rclone,
)
from resumable import SHARD, assert_identical, await_checkpoint, checkpoints, saved_step
from samples import arrays, save_arrays
from scripts.commands import settings
from scripts.processes import wait_until

# While the file `gate` exists, an upload notes its process and stands still.
GATE = """
if [ "$1" = copy ] && [ -e gate ]; then
  echo $$ >>waiting
  while [ -e gate ]; do sleep 0.05; done
fi"""


@pytest.fixture
def bucket(gpurun):
    """The folder in which the S3 server keeps `store:bucket`."""
    folder = gpurun.folder / "s3/bucket"
    folder.mkdir(parents=True)
    server, port = start_s3(folder.parent)
    name_s3_remote(gpurun, port)
    with server:
        yield folder
        server.kill()


def gated_run(gpurun, *pairs):
    """A run with several checkpoints, whose first upload stands at the gate."""
    use_rclone(gpurun, before=GATE)
    (gpurun.folder / "gate").touch()
    job = mirrored_job(gpurun, f":local:{gpurun.folder}/mirror", max_steps=None)
    live = start_training(gpurun, gpurun.write_job(job), 1, "checkpoint.every=20ms", *pairs)
    wait_until(lambda: waiting(gpurun), "upload")
    return live


def waiting(gpurun):
    file = gpurun.folder / "waiting"
    return [int(line) for line in file.read_text().split()] if file.exists() else []


def pause(live):
    """Saves the time that its worker would spend."""
    os.kill(live.workers[0], signal.SIGSTOP)


@pytest.mark.parametrize("client", ["current", "system"])
def test_a_killed_run_whose_disk_is_lost_resumes_from_s3_to_the_same_bytes(gpurun, bucket, client):
    use_rclone(gpurun, client)
    job = mirrored_job(gpurun, "store:bucket/a b", epochs=60, max_steps=None, schedule="cosine")
    save_arrays(gpurun.folder, "train", *arrays("vector", rows=20_000))
    job["checkpoint"] |= {"every": "2500 steps", "keep": 1}
    unbroken = gpurun.train(job, {"checkpoint.mirror": "none"})
    process = gpurun.start("job.yaml")
    run = newest_run(gpurun)
    await_checkpoint(run.folder)
    os.kill(wait_until(lambda: run.summary["workers"][0]["pid"], "worker"), signal.SIGSTOP)
    wait_until(lambda: saved_step(run.folder) in map(step_of, copies(bucket)), "copy")
    process.kill()
    wait_until(lambda: not processes_of(gpurun), "end of all processes")
    step = step_of(copies(bucket)[-1])
    assert 0 < step < 60_000
    lose_the_disk(gpurun)

    resumed = gpurun.run("job.yaml")
    assert f"from step {step:,} of 60,000" in resumed.stderr
    assert "warning" not in resumed.stderr.partition("Resuming")[2]
    assert_identical(run, unbroken)
    (results,) = copies(bucket / "a b", "finished")
    assert_identical(RunFolder(results), unbroken)
    assert {step_of(copy) for copy in copies(bucket)} == {60_000}
    assert len(list(bucket.rglob(SHARD))) == 1
    stored = contents(bucket) | contents(run.folder)
    assert not [path for path, data in stored.items() if SECRET.encode() in data]


def test_between_any_two_calls_of_rclone_the_mirror_can_be_resumed_from(gpurun):
    mirror = gpurun.folder / "mirror"
    job = mirrored_job(gpurun)
    job["checkpoint"]["keep"] = 1
    unbroken = gpurun.train(job, {"checkpoint.mirror": "none"})
    gpurun.run("job.yaml", *settings("train.max_steps=5"))
    shutil.rmtree(copies(mirror, "finished")[0])
    use_rclone(gpurun, before='[ "$1" = lsf ] || cp -r mirror "$(mktemp -d state-XXXXXX)"')
    remote = f'checkpoint.mirror=":local:{mirror}"'
    gpurun.run("job.yaml", "--resume", *settings("train.max_steps=10", remote))
    assert [step_of(copy) for copy in copies(mirror)] == [10, 10]
    assert len(list(mirror.glob("job/*/*"))) == 2

    steps = set()
    for state in gpurun.folder.glob("state-*/mirror"):
        for copy in copies(state):
            assert_whole(copy)
        step = max(map(step_of, copies(state)))
        steps.add(step)
        lose_the_disk(gpurun)
        run = gpurun.run("job.yaml", "--resume", *settings(f"checkpoint.mirror={state}"))
        assert f"from step {step} of 20" in run.stderr
        assert_identical(newest_run(gpurun), unbroken)
        assert len(list(state.glob("job/*/*"))) == len(copies(state))
    assert steps == {5, 10}


def test_a_slow_remote_holds_nothing_up_and_skips_to_the_newest(gpurun):
    mirror = gpurun.folder / "mirror"
    live = gated_run(gpurun)
    (staged,) = live.folder.glob(".mirror*/checkpoints/step-*")
    first = int(staged.name.removeprefix("step-"))
    for _ in range(4):
        await_checkpoint(live.folder, after=saved_step(live.folder))
    assert first not in checkpoints(live.folder)
    pause(live)
    wait_until(lambda: "mirror_slow" in causes(live.summary, "warnings"), "warning")
    (gpurun.folder / "gate").unlink()
    wait_until(lambda: len(copies(mirror)) == 2, "two copies")
    assert [step_of(copy) for copy in copies(mirror)] == [first, saved_step(live.folder)]
    assert_whole(copies(mirror)[0])

    live.process.terminate()
    os.kill(live.workers[0], signal.SIGCONT)
    finish(gpurun, live, 128 + signal.SIGTERM)
    assert step_of(copies(mirror, "checkpoint")[-1]) == live.summary["steps"]
    (results,) = copies(mirror, "stopped")
    assert RunFolder(results).weights_file.read_bytes() == live.weights_file.read_bytes()


def test_a_restart_of_the_workers_only_delays_an_upload(gpurun):
    live = gated_run(gpurun)
    os.kill(live.workers[0], signal.SIGKILL)
    await_restart(live, 1)
    (gpurun.folder / "gate").unlink()
    wait_until(lambda: copies(gpurun.folder / "mirror"), "copy")
    live.process.terminate()
    assert "cannot copy" not in finish(gpurun, live, 128 + signal.SIGTERM).stderr
    assert is_complete(live.folder)


def test_a_stop_waits_for_the_mirror_no_longer_than_its_grace(gpurun):
    live = gated_run(gpurun, "recovery.grace=2s")
    live.process.terminate()
    run = gpurun.finish(live.process, expect=128 + signal.SIGTERM)
    assert "has not taken them within 2 s" in run.stderr
    assert not is_complete(live.folder)
    assert not list(live.folder.glob(".mirror*"))
    wait_until(lambda: not processes_of(gpurun), "end of all processes")


def test_ctrl_c_ends_the_last_wait(gpurun):
    use_rclone(gpurun, before=GATE)
    (gpurun.folder / "gate").touch()
    process = gpurun.start(gpurun.write_job(mirrored_job(gpurun, ":local:mirror")))
    assert any("Ctrl-C ends that" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert "Ctrl-C has ended the wait" in gpurun.finish(process).stderr
    assert newest_run(gpurun).summary["status"] == "finished"


def test_no_rclone_outlives_a_killed_gpurun(gpurun):
    live = gated_run(gpurun)
    assert waiting(gpurun)[0] in processes_of(gpurun)
    live.process.kill()
    wait_until(lambda: not processes_of(gpurun), "end of all processes")


@pytest.mark.parametrize(("how", "left"), [(signal.SIGTERM, []), (signal.SIGKILL, ["001"])])
def test_a_fetch_that_is_cut_short_leaves_no_run(gpurun, how, left):
    gpurun.write_job(mirrored_job(gpurun))
    gpurun.run("job.yaml", *settings("train.max_steps=5"))
    lose_the_disk(gpurun)
    use_rclone(gpurun, before=f'case "$*" in *checkpoint-*) {GATE};; esac')
    (gpurun.folder / "gate").touch()
    process = gpurun.start("job.yaml", "--resume", *settings('checkpoint.mirror=":local:mirror"'))
    wait_until(lambda: waiting(gpurun), "download")
    process.send_signal(how)
    gpurun.finish(process, expect=-how if left else 128 + how)
    assert [path.name for path in gpurun.folder.glob("runs/job/0*")] == left
    assert "runs/job/001 from step 5 of 20" in gpurun.run("job.yaml", "--resume").stderr


def test_a_file_that_rclone_skips_leaves_no_manifest(gpurun):
    use_rclone(gpurun, before='[ "$1" != copy ] || export RCLONE_DRY_RUN=true')
    run = gpurun.train(mirrored_job(gpurun, ":local:mirror"))
    assert "has not arrived there whole" in run.stderr
    assert not copies(gpurun.folder / "mirror")


def test_a_run_warns_of_a_server_that_is_gone_and_goes_on(gpurun):
    use_rclone(gpurun, before="export RCLONE_LOW_LEVEL_RETRIES=1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        name_s3_remote(gpurun, closed.getsockname()[1])
        job = gpurun.write_job(mirrored_job(gpurun, "store:bucket", max_steps=None))
        live = start_training(gpurun, job, 1, "checkpoint.every=auto")
        pause(live)
        wait_until(lambda: "mirror_failed" in causes(live.summary, "warnings"), "warning")
        assert "mirror_unread" in causes(live.summary, "warnings")
        live.process.terminate()
        os.kill(live.workers[0], signal.SIGCONT)
        run = finish(gpurun, live, 128 + signal.SIGTERM)
    assert "connection refused" in run.stderr
    assert "lacks the run's last files" in run.stderr
