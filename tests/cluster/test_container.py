"""The image of docker/Dockerfile, under podman."""

import re
import shutil

import pytest
import yaml

from gpu_jobs import causes
from harness import SIMULATE_GPUS, Run, call, summary_of
from live_run import await_first_step
from podman import COMPAT_LIBRARY
from resumable import assert_identical, stateful_job
from scripts.commands import ROOT, settings
from scripts.processes import wait_until

pytestmark = pytest.mark.builds

NAME = "job"
ENDLESS = settings("train.epochs=1000000", "train.max_steps=1000000000")
TWO_WORKERS = settings("resources.workers=2")


class Container:
    """Runs the image on a job in `folder`, which any user may write to."""

    def __init__(self, podman, folder):
        self.podman = podman
        self.folder = folder
        self.latest = folder / "runs/job/latest"

    def run(self, options, *arguments, expect=0):
        mount = f"--volume={self.folder}:/work"
        run = self.podman.run(mount, *options, self.podman.image, *arguments, expect=expect)
        return Run(run.code, run.stdout, run.stderr, self.latest)

    def start_training(self, options, *arguments):
        self.run(["--detach", f"--name={NAME}", *options], "job.yaml", *arguments)
        return await_first_step(self.latest)

    def shell(self, script):
        return self.podman("exec", NAME, "sh", "-c", script).stdout.strip()

    def wait(self):
        code = int(self.podman("wait", NAME).stdout)
        logs = self.podman("logs", NAME)
        return Run(code, logs.stdout, logs.stderr, self.latest)


@pytest.fixture
def container(podman, gpurun):
    gpurun.write_job(stateful_job(gpurun) | {"checkpoint": {}, "resources": {}})
    for path in [gpurun.folder, *gpurun.folder.iterdir()]:
        path.chmod(0o777)
    return Container(podman, gpurun.folder)


@pytest.fixture
def simulation(podman, gpurun):
    """The options with which a container takes the arguments of scripts/simulate-gpus."""
    gpurun.simulate("h100")  # It skips the test where they are not built.
    mounts = [f"--volume={SIMULATE_GPUS}:/simulate-gpus:ro", f"--volume={podman.build}:/build:ro"]
    return [*mounts, "--env=GPURUN_BUILD_DIR=/build", "--entrypoint=/simulate-gpus"]


def test_it_trains_within_limits_saves_when_stopped_and_resumes(container, podman, gpurun):
    def end_at(step):
        job = stateful_job(gpurun, schedule="constant", epochs=1000000, max_steps=step)
        gpurun.write_job(job | {"checkpoint": {}, "resources": {}})

    limits = ["--cpus=1", "--memory=256m"]
    end_at(None)  # A run with an end could reach it before podman has sent its signal.
    container.start_training(limits, "--resume")
    podman("stop", "--time=45", NAME)
    stopped = container.wait()
    assert (stopped.code, stopped.summary["status"]) == (143, "stopped"), stopped.stderr
    assert re.search(r"^ +0  .*?  +1 +16 +16 ", stopped.stderr, re.MULTILINE), "one thread"
    assert (stopped.folder / "summary.json").stat().st_uid == 1000
    step = stopped.summary["steps"]

    end_at(step + 1000)
    podman("start", NAME)
    resumed = container.wait()
    assert resumed.code == 0, resumed.stderr
    assert f"step {step:,}" in resumed.stderr.removeprefix(stopped.stderr)
    unbroken = container.run(limits, "job.yaml", "--output", "unbroken")
    unbroken.folder = container.folder / "unbroken"
    assert_identical(resumed, unbroken)

    podman("start", NAME)
    assert "there is nothing to do" in container.wait().stderr
    assert {path.name for path in container.latest.parent.iterdir()} == {"001", "latest"}


def test_the_image_leaves_nvidias_toolkit_no_reason_to_refuse_or_replace_a_driver(podman):
    look = ["-c", "echo $NVIDIA_REQUIRE_CUDA $NVIDIA_DISABLE_REQUIRE; find /usr -name 'libcuda.*'"]
    base, image = (
        podman.run("--entrypoint=sh", "--user=0", each, *look).stdout.split()
        for each in (podman.base, podman.image)
    )
    assert base == ["cuda>=12.8", COMPAT_LIBRARY]
    assert image == ["cuda>=12.8", "true"]


def test_the_image_has_duckdb_for_parquet(podman):
    assert podman.run("--entrypoint=duckdb", podman.image, "--version").stdout.startswith("v2.")


def test_a_base_image_that_is_too_old_is_refused_with_the_remedy(tmp_path):
    """By the image's first step. Without apt in PATH, that installs nothing."""
    (tmp_path / "cmake").write_text("#!/bin/sh\necho cmake version 3.22.1\n")
    (tmp_path / "cmake").chmod(0o755)
    for tool in ("bash", "cat", "dirname", "sed", "sort"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (step,) = re.findall(r"^RUN (scripts/setup .*)", (ROOT / "docker/Dockerfile").read_text(), re.M)
    said = call(*step.split(), cwd=ROOT, env={"PATH": str(tmp_path)}, expect=3).stderr
    least = re.search(r"VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert f"CMake 3.22.1, and the build needs {least} or later" in said
    assert "Ubuntu 24.04" in said


def test_without_gpus_it_names_the_option(container):
    (fallback,) = container.run([], "job.yaml").summary["fallbacks"]
    assert fallback["cause"] == "no_driver"
    assert "--gpus all" in fallback["remedy"]
    refused = container.run([], "job.yaml", *settings("resources.device=gpu"), expect=3)
    assert "--gpus all" in refused.stderr


@pytest.mark.parametrize("shared_memory", ["64m", "1m"])
def test_two_workers_train_as_nobody_on_a_read_only_root(container, shared_memory):
    options = [
        *("--read-only", "--read-only-tmpfs=false", f"--shm-size={shared_memory}"),
        *("--user=54321:54321", "--passwd=false", "--cap-drop=all", "--entrypoint=env"),
    ]
    bare = ["-u", "HOME", "-u", "XDG_CACHE_HOME", "gpurun"]
    summary = container.run(options, *bare, "job.yaml", *TWO_WORKERS).summary
    assert (summary["status"], summary["restarts"]) == ("finished", 0)
    assert [worker["samples"] > 0 for worker in summary["workers"]] == [True, True]
    assert not list(container.folder.glob("gpurun-agent-*"))


@pytest.mark.parametrize(("shared_memory", "small"), [("64m", True), ("1g", False)])
def test_nccl_goes_around_a_small_shared_memory(container, simulation, shared_memory, small):
    fault = ["--fault", "nccl-shm-fails"] if small else []
    words = ["h100,h100", *fault, "--", "gpurun", "job.yaml"]
    run = container.run([*simulation, f"--shm-size={shared_memory}"], *words)
    assert run.summary["communicator"] == "nccl"
    assert causes(run.summary) == ["small_shared_memory"] * small
    assert ("--shm-size" in run.stderr) == small


def test_what_exec_leaves_behind_is_reaped_and_never_killed(container, podman):
    before = container.start_training([], *ENDLESS, *TWO_WORKERS)
    brief, lasting = (
        container.shell(f"sleep {seconds} >/dev/null 2>&1 & echo $!") for seconds in (0.2, 200)
    )
    wait_until(lambda: container.shell(f"[ -e /proc/{brief} ] || echo reaped"), "reaping")

    container.shell(f"kill -9 {before['workers'][1]['pid']}")
    wait_until(lambda: summary_of(container.latest)["restarts"] == 1, "restart")
    assert "sleeping" in container.shell(f"grep State /proc/{lasting}/status")

    podman("kill", "--signal=INT", NAME)
    assert container.wait().code == 130


@pytest.mark.parametrize(("signal", "code"), [("TERM", 143), ("HUP", 129)])
def test_a_signal_ends_it_before_the_run_begins(container, podman, simulation, signal, code):
    options = [*simulation, "--detach", f"--name={NAME}"]
    container.run(options, "h100:hangs", "--", "gpurun", "job.yaml")
    wait_until(lambda: "gpurun-probe" in container.shell("cat /proc/*/comm || true"), "probe")
    assert container.shell("cat /proc/1/comm") == "gpurun"
    podman("kill", f"--signal={signal}", NAME)
    assert container.wait().code == code


def test_a_model_beyond_the_memory_limit_is_refused(container):
    wide = settings("model.layers=[{dense: 4096}, {dense: 4096}]")
    refused = container.run(["--memory=128m"], "job.yaml", *wide, expect=3)
    assert "memory" in refused.stderr


@pytest.mark.parametrize("victim", ["worker", "supervisor"])
def test_a_kill_for_want_of_memory_names_the_limit(container, podman, victim):
    limits = ["--memory=128m", "--memory-swap=128m", "--shm-size=1g"]
    summary = container.start_training(limits, *ENDLESS, *settings("recovery.restarts=0"))
    pid = summary["workers"][0]["pid"]
    if victim == "supervisor":
        pid = container.shell("cat /proc/1/task/1/children")
    container.shell(f"echo 1000 >/proc/{pid}/oom_score_adj")
    podman("exec", NAME, "sh", "-c", "head -c 200m /dev/zero | tail", expect=None)
    ended = container.wait()
    assert ended.code != 0
    assert "memory ran out (the cgroup's limit is 128.0 MiB)" in ended.stderr


def test_the_compose_file_restarts_without_losing_work(gpurun):
    service = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]["train"]
    assert "--resume" in service["command"]
    assert service["restart"].startswith("on-failure")
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["count"] == "all"
    grace = gpurun.train(stateful_job(gpurun)).resolved_job["recovery"]["grace"]
    assert int(service["stop_grace_period"].removesuffix("s")) > int(grace.removesuffix("s"))
