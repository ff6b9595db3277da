"""Prepared data is reused, shared between jobs, bounded, and needs no home folder."""

import json
import os
import signal

import pytest

from confinement import with_own_mounts
from harness import call
from samples import array_job, arrays, write_table
from scripts.processes import wait_until

SHORT = {"train.max_steps": 3}
WITHOUT_LOCKS = """
#include <errno.h>
int flock(int file, int operation) { errno = ENOLCK; return -1; }
"""
WITH_A_BROKEN_LISTING = """
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
struct dirent* readdir(DIR* folder) {
  static int seen;
  struct dirent* (*next)(DIR*) = dlsym(RTLD_NEXT, "readdir");
  struct dirent* entry = next(folder);
  if (entry == NULL || strncmp(entry->d_name, "part-", 5) != 0 || ++seen % 2 == 1) return entry;
  errno = EIO;
  return NULL;
}
"""


def stores(gpurun):
    """The size of each store, by its file's identity. A store may have two names."""
    found = (path.stat() for path in (gpurun.folder / "cache/gpurun").glob("*.store"))
    return {(status.st_ino, status.st_mtime_ns): status.st_size for status in found}


def leftovers(gpurun):
    return [path for path in (gpurun.folder / "cache/gpurun").iterdir() if path.suffix != ".store"]


def homes(gpurun, name="homes.csv", **options):
    return {"data": {"train": write_table(gpurun.folder / name, **options), "target": "kind"}}


@pytest.fixture(params=["with locks", "without locks"])
def slow_job(gpurun, request):
    """A job that takes a moment to prepare, also as on a file system that has no flock."""
    if request.param == "without locks":
        library = gpurun.folder / "without_locks.so"
        call("cc", "-shared", "-x", "c", "-", "-o", library, input=WITHOUT_LOCKS)
        gpurun.env["LD_PRELOAD"] = str(library)
    job = homes(gpurun, rows=100)
    header, rows = (gpurun.folder / "homes.csv").read_text().split("\n", 1)
    (gpurun.folder / "homes.csv").write_text(header + "\n" + rows * 10_000)
    return gpurun.write_job(job)


def caught_preparing(gpurun, job):
    """A process that is stopped in the middle of its preparation."""
    process = gpurun.start("plan", job, "--json")

    def claimed():
        assert process.poll() is None
        return any(path.stat().st_size for path in gpurun.folder.glob("cache/gpurun/*.claim"))

    wait_until(claimed, "claim", pause=0.001)
    process.send_signal(signal.SIGSTOP)
    assert not stores(gpurun)
    return process


def test_a_store_is_reused_until_its_source_changes(gpurun):
    job = homes(gpurun)
    gpurun.plan(job)
    first = stores(gpurun)
    run = gpurun.train(job, SHORT)
    gpurun.plan(run.folder / "job.yaml")
    assert stores(gpurun) == first

    # The size and the time of modification stay, as under `cp -p` or `rsync -t`.
    path = gpurun.folder / "homes.csv"
    before = path.stat()
    path.write_text(path.read_text().replace("villa", "manor"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert gpurun.plan(job)["data"]["classes"] == ["flat", "house", "manor"]


def test_a_second_job_waits_for_the_first_and_takes_its_store(gpurun, slow_job):
    first = caught_preparing(gpurun, slow_job)
    second = gpurun.start("plan", slow_job, "--json")
    assert f"waiting for process {first.pid} on " in second.stderr.readline()
    second.send_signal(signal.SIGSTOP)
    first.send_signal(signal.SIGCONT)
    planned = gpurun.finish(first)
    written = stores(gpurun)
    second.send_signal(signal.SIGCONT)
    assert json.loads(gpurun.finish(second).stdout)["data"] == json.loads(planned.stdout)["data"]
    assert stores(gpurun) == written
    assert len(written) == 1
    assert not leftovers(gpurun)


def test_a_waiting_job_takes_over_from_a_killed_one(gpurun, slow_job):
    first = caught_preparing(gpurun, slow_job)
    second = gpurun.start("plan", slow_job, "--json")
    assert "waiting for" in second.stderr.readline()
    first.kill()
    gpurun.finish(first, expect=-signal.SIGKILL)
    # This is sooner than a silent job is given up on.
    data = json.loads(gpurun.finish(second, deadline=15).stdout)["data"]
    assert data["train_rows"] + data["validation_rows"] == 1_000_000
    assert not leftovers(gpurun)


def test_the_user_bounds_the_cache(gpurun):
    gpurun.plan(homes(gpurun))
    (size,) = stores(gpurun).values()
    gpurun.env["GPURUN_CACHE_SIZE"] = f"{size * 5 // 2}B"
    for seed in (1, 2, 3):
        gpurun.plan(homes(gpurun, f"homes-{seed}.csv", seed=seed))
    assert len(stores(gpurun)) == 2

    gpurun.env["GPURUN_CACHE_SIZE"] = "0"
    run = gpurun.train(homes(gpurun), SHORT | {"resources.workers": 2})
    assert "GPURUN_CACHE_SIZE" in run.stderr
    assert not stores(gpurun)

    gpurun.env["GPURUN_CACHE_SIZE"] = "plenty"
    assert "GPURUN_CACHE_SIZE: 'plenty'" in gpurun.train(homes(gpurun), expect=2).stderr


def test_without_a_home_folder_the_temporary_one_is_the_cache(gpurun):
    (gpurun.folder / "tmp").mkdir()
    del gpurun.env["XDG_CACHE_HOME"]
    gpurun.env |= {"HOME": "/dev/null", "TMPDIR": str(gpurun.folder / "tmp")}
    run = gpurun.train(homes(gpurun), SHORT)
    assert "/dev/null/.cache" in run.stderr
    assert list(gpurun.folder.glob("tmp/gpurun-cache-*/*.store"))


@pytest.mark.parametrize("mount", ["ro", "size=8k"])
def test_where_no_cache_can_be_written_nothing_is_left_behind(gpurun, mount):
    """Home and the temporary folder are read-only or tiny, as they can be in a container."""
    job = gpurun.write_job(homes(gpurun) | {"train": {"max_steps": 3}})
    for name in ("cache", "tmp"):
        (gpurun.folder / name).mkdir()
    gpurun.env["TMPDIR"] = str(gpurun.folder / "tmp")
    before = set(gpurun.folder.iterdir())

    script = f'for d in cache tmp; do mount -t tmpfs -o {mount} none $d || exit; done; exec "$@"'
    words = [*with_own_mounts(script), gpurun.program, job, "--output", "run"]
    run = call(*words, cwd=gpurun.folder, env=gpurun.env)
    assert f"lies on the disk of {gpurun.folder} until this run ends" in run.stderr
    assert set(gpurun.folder.iterdir()) - before == {gpurun.folder / "run"}
    assert not list(gpurun.folder.glob("run/**/.gpurun*"))
    assert (gpurun.folder / "run/model.safetensors").exists()


def test_a_folder_whose_listing_breaks_off_is_not_trained_on_in_part(gpurun):
    (gpurun.folder / "shards").mkdir()
    for part in range(3):
        rows = "".join(f"{part * 50 + i},{'ab'[i % 2]}\n" for i in range(50))
        (gpurun.folder / f"shards/part-{part}.csv").write_text("x,y\n" + rows)
    library = gpurun.folder / "broken.so"
    call("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, input=WITH_A_BROKEN_LISTING)
    gpurun.env["LD_PRELOAD"] = str(library)
    run = gpurun.train({"data": {"train": "shards", "target": "y"}}, SHORT, expect=2)
    assert "cannot list" in run.stderr
    assert "Input/output error" in run.stderr


def test_a_refusal_does_not_depend_on_what_is_cached(gpurun):
    job = array_job(gpurun.folder, *arrays("vector"), [])
    gpurun.train(job, SHORT)
    job["data"]["validation"] = {"fraction": 0, "by": "group", "column": "id"}
    assert "is for tables" in gpurun.train(job, SHORT, expect=2).stderr
