"""A job on several hosts that are reached by ssh, and share no files."""

import contextlib
import os
import shutil
import signal
import time

import pytest

from agreement import assert_agree
from gpu_jobs import causes, convolution_job, dense_job, gpus_of, hosts_of
from harness import RunFolder, summary_of
from live_run import await_restart
from machine import HOME
from released.make import RELEASE
from resumable import await_checkpoint, saved_step
from samples import arrays, save_arrays
from scripts.commands import settings
from scripts.gpu_check.architectures import SMALL_BERT, architecture_job
from scripts.processes import wait_until

BOTH = {"resources.hosts": ["n1", "n2"]}


def test_adult_reaches_its_score(bed, shared):
    run = bed.gpurun(bed.n1).train(shared / "jobs/adult.yaml", BOTH)
    assert hosts_of(run.summary) == ["n1", "n2"]
    assert run.summary["communicator"] == "mpi"
    assert run.summary["test"]["accuracy"] >= 0.85
    assert "Network: eth0 (10.77.0.0/24)" in run.stderr
    bed.assert_idle()


def test_hosts_agree_with_one_even_from_a_host_that_is_not_among_them(bed):
    gpurun = bed.gpurun(bed.hub)
    job = convolution_job(gpurun)
    gpurun.distribute()
    alone = gpurun.train(job)
    # A login script that talks, and addresses in place of names.
    bed.n2.outside(HOME / ".bashrc").write_text("echo Welcome to GPR\n")
    try:
        hosts = ["n1", bed.n2.address, "root@n3"]
        run = gpurun.train(job, {"resources.hosts": hosts, "resources.workers": 2})
    finally:
        bed.n2.outside(HOME / ".bashrc").unlink()
    assert hosts_of(run.summary) == [host for host in hosts for _ in range(2)]
    assert "Sending" not in run.stderr
    assert_agree(run.weights, alone.weights)
    assert sorted(path.name for path in run.folder.glob("logs/rank-*")) == [
        f"rank-{rank}.log" for rank in range(6)
    ]
    bed.assert_idle()


@pytest.mark.parametrize(
    ("cards", "gpus"), [("h100,h100", [0, 1, 0, 1]), ("h100:full,h100,h100,h100", [0, 1, 1, 2, 3])]
)
def test_simulated_gpus_on_two_hosts_agree_with_the_cpu(bed, cards, gpus):
    gpurun = bed.gpurun(bed.n1)
    job = convolution_job(gpurun)
    alone = gpurun.train(job)
    bed.n1.simulate("h100,h100")
    bed.n2.simulate(cards)
    run = gpurun.train(job, BOTH)
    assert gpus_of(run.summary) == gpus
    assert run.summary["communicator"] == "nccl"
    assert all(each["message"].startswith("n2: GPU 0") for each in run.summary["fallbacks"])
    assert_agree(run.weights, alone.weights)
    bed.assert_idle()


@pytest.mark.parametrize("shard", ["optimizer", "gradients"])
def test_hosts_shard_over_mpi_and_each_saves_its_part(bed, shard):
    gpurun = bed.gpurun(bed.n1)
    job = convolution_job(gpurun)
    job["train"] |= {"optimizer": {"name": "sgd", "momentum": 0.5}, "clip_norm": 1}
    alone = gpurun.train(job)
    settings = {"resources.workers": 2, "resources.shard": shard, "checkpoint.every": "1 step"}
    run = gpurun.train(job, BOTH | settings)
    assert (run.summary["communicator"], run.summary["shard"]) == ("mpi", shard)
    assert_agree(run.weights, alone.weights)
    assert not run.summary["warnings"]
    assert list(run.folder.glob("checkpoints/*/shard-00002.safetensors"))
    bed.assert_idle()


def test_a_host_without_gpus_is_left_out_beside_one_that_has_them(bed):
    gpurun = bed.gpurun(bed.n1)
    bed.n2.simulate("h100")
    job = dense_job(gpurun)
    run = gpurun.train(job, BOTH)
    assert hosts_of(run.summary) == ["n2"]
    assert causes(run.summary)[-1] == "host_without_gpu"
    assert "n1: " in gpurun.train(job, BOTH | {"resources.device": "gpu"}, expect=3).stderr
    bed.assert_idle()


def test_data_and_starting_weights_are_sent_to_a_host_that_lacks_them(bed):
    gpurun = bed.gpurun(bed.hub)
    job = dense_job(gpurun)
    # More than one piece.
    job["data"]["train"] = save_arrays(gpurun.folder, "big", *arrays("vector", rows=50000))
    job["model"]["weights"] = str(gpurun.train(job).weights_file)
    alone = gpurun.train(job)
    first = gpurun.train(job, {"resources.hosts": ["n2", "n1"]})
    assert "Sending the prepared data" in first.stderr
    assert_agree(first.weights, alone.weights)
    assert "Sending" not in gpurun.train(job, BOTH).stderr
    assert not list(bed.n2.outside(HOME / ".cache/gpurun").glob("*draft*"))


def test_a_host_prepares_the_data_of_a_released_run_by_that_runs_rules(bed):
    gpurun = bed.gpurun(bed.n1)
    shutil.copytree(RELEASE, gpurun.folder, symlinks=True, dirs_exist_ok=True)
    gpurun.distribute()
    sets = settings("resources.hosts=[n1, n2]", "train.max_steps=400")
    run = gpurun.run("table.yaml", "--output", "stopped/table", *sets)
    assert "Sending" not in run.stderr
    summary = summary_of(gpurun.folder / "stopped/table")
    assert (hosts_of(summary), summary["steps"]) == (["n1", "n2"], 400)


def test_a_host_with_other_data_is_refused(bed):
    gpurun = bed.gpurun(bed.n1)
    job = dense_job(gpurun)
    save_arrays(bed.n2.outside(gpurun.folder), "train", *arrays("vector", seed=1))
    run = gpurun.train(job, BOTH, expect=2)
    assert "n2: its copy of the data differs" in run.stderr
    assert not run.folder.exists()
    bed.assert_idle()


def test_a_host_with_another_version_or_without_gpurun_is_named(bed):
    gpurun = bed.gpurun(bed.n1)
    job = dense_job(gpurun)
    version = gpurun.run("--version").stdout.split()[1].encode()
    for program in gpurun.program.parent.iterdir():
        shutil.copy(program, gpurun.folder)
    original, gpurun.program = gpurun.program, gpurun.folder / "gpurun"
    run = gpurun.train(job, BOTH)
    assert hosts_of(run.summary) == ["n1"]
    assert "install gpurun there" in run.summary["fallbacks"][0]["remedy"]

    other = bed.n2.outside(gpurun.program)
    shutil.copy(original, other)
    assert "gpurun-trainer does not start" in gpurun.train(job, BOTH).stderr

    newer = b"9" + version[1:]
    other.write_bytes(original.read_bytes().replace(version + b"\0", newer + b"\0"))
    other.chmod(0o755)
    assert f"n2: its gpurun is {newer.decode()}" in gpurun.train(job, BOTH, expect=3).stderr


def test_one_host_under_two_names_is_refused(bed):
    gpurun = bed.gpurun(bed.n1)
    run = gpurun.train(dense_job(gpurun), {"resources.hosts": ["n2", bed.n2.address]}, expect=2)
    assert "are one host" in run.stderr


def test_unreachable_hosts_are_named_within_15_seconds(bed):
    gpurun = bed.gpurun(bed.n1)
    job = dense_job(gpurun)
    # It accepts the connection and then says nothing, which is the slowest way to fail.
    sshd = int(bed.n2.run("pidof", "sshd"))
    bed.n2.run("kill", "-STOP", sshd)
    bed.n3.cut()
    try:
        began = time.monotonic()
        process = gpurun.start(
            gpurun.write_job(job), *settings("resources.hosts=[n1, n2, n3, nowhere]")
        )
        named = [process.stderr.readline().split()[0] for _ in range(3)]
        assert time.monotonic() - began < 15
    finally:
        bed.n2.run("kill", "-CONT", sshd)
    assert named == ["n2", "n3", "nowhere"]
    gpurun.finish(process)
    summary = summary_of(gpurun.folder / "runs/job/001")
    assert causes(summary)[:3] == ["host_unreachable"] * 3
    assert hosts_of(summary) == ["n1"]
    assert "nowhere" in gpurun.train(job, {"resources.hosts": ["nowhere"]}, expect=3).stderr


@contextlib.contextmanager
def second_network(bed):
    """A subnet that n1 and n2 both seem to be on, ahead of eth0, and that carries nothing."""
    for number, host in enumerate([bed.n1, bed.n2], 1):
        host.ip("link add ib0 up type bridge", f"address add 10.88.0.{number}/24 dev ib0")
    try:
        yield
    finally:
        for host in (bed.n1, bed.n2):
            host.ip("link delete ib0")


def test_the_network_is_the_one_that_works_or_the_one_that_is_named(bed):
    gpurun = bed.gpurun(bed.n1)
    job = dense_job(gpurun)
    with second_network(bed):
        assert hosts_of(gpurun.train(job, BOTH).summary) == ["n1", "n2"]
        run = gpurun.train(job, BOTH | {"resources.network": "10.88.0.0/24"})
    assert "Network: ib0" in run.stderr
    assert hosts_of(run.summary) == ["n1"]
    assert causes(run.summary)[:2] == ["network_failed"] * 2
    run = gpurun.train(job, BOTH | {"resources.network": "ib0"}, expect=3)
    assert "n1 is not on ib0; it has docker0 (172.17.0.1/16), eth0" in run.stderr
    bed.assert_idle()


def test_addresses_without_a_subnet_and_the_users_options_for_ssh(bed):
    gpurun = bed.gpurun(bed.n1)
    gpurun.env["OMPI_MCA_plm_rsh_args"] = "-p 22"
    pairs = [(bed.n1, "10.99.1.1", bed.n2, "10.99.2.2"), (bed.n2, "10.99.2.2", bed.n1, "10.99.1.1")]
    for host, own, peer, other in pairs:
        host.ip("link add ens4 up type bridge", f"address add {own}/32 dev ens4")
        host.ip(f"route add {other} via {peer.address} src {own}")
    try:
        run = gpurun.train(dense_job(gpurun), {"resources.hosts": ["n1", "10.99.2.2"]})
    finally:
        for host, *_ in pairs:
            host.ip("link delete ens4")
    assert "Network: ens4" in run.stderr
    assert hosts_of(run.summary) == ["n1", "10.99.2.2"]


@contextlib.contextmanager
def slow_link(host, rate):
    """What the host sends goes at that rate."""
    bucket = ["tbf", "rate", rate, "burst", "32k", "latency", "100ms"]
    host.run("tc", "qdisc", "add", "dev", "eth0", "root", *bucket)
    try:
        yield
    finally:
        host.run("tc", "qdisc", "delete", "dev", "eth0", "root")


def test_a_checkpoint_that_takes_longer_than_the_stall_timeout_is_no_silence(bed):
    gpurun = bed.gpurun(bed.hub)
    job = dense_job(gpurun, max_steps=2) | {"recovery": {"stall_timeout": "2s"}}
    job["model"]["layers"] = [{"dense": 1000}, {"dense": 1000}]  # 4 MB, which take 3 s.
    with slow_link(bed.n1, "11mbit"):
        run = gpurun.train(job, {"resources.hosts": ["n1"]})
    assert run.summary["restarts"] == 0
    assert list(run.folder.glob("checkpoints/step-*"))


def test_a_slow_link_is_named_in_the_verdict(bed):
    gpurun = bed.gpurun(bed.n1)
    job = dense_job(gpurun, max_steps=60)
    job["model"]["layers"] = [{"dense": 200}, {"dense": 200}]
    with slow_link(bed.n2, "8mbit"):  # Training must also take longer than the start.
        verdict = gpurun.train(job, BOTH).summary["verdict"]
    assert verdict["bound_by"] == "communication"
    assert "one host" in verdict["advice"]


class LongRun(RunFolder):
    """A run from the hub that has made a checkpoint, and takes a few more seconds on two hosts."""

    STEPS = 10000

    def __init__(self, bed):
        self.gpurun = gpurun = bed.gpurun(bed.hub)
        self.job = dense_job(gpurun, epochs=self.STEPS, max_steps=self.STEPS, learning_rate=1e-3)
        self.job |= {"checkpoint": {"every": "200 steps"}, "recovery": {"stall_timeout": "3s"}}
        super().__init__(gpurun.folder / "live")
        arguments = [gpurun.write_job(self.job), "--output", self.folder]
        self.process = gpurun.start(*arguments, *settings("resources.hosts=[n1, n2]"))
        await_checkpoint(self.folder)

    def finish(self):
        run = self.gpurun.finish(self.process)
        run.folder = self.folder
        assert run.summary["steps"] == self.STEPS
        assert "from step 0" not in run.stderr
        assert_agree(run.weights, self.gpurun.train(self.job).weights)
        return run


@pytest.mark.parametrize("fate", ["kill", "cut"])
@pytest.mark.parametrize(("lost", "left"), [("n1", "n2"), ("n2", "n1")])
def test_the_run_finishes_without_a_lost_host(bed, lost, left, fate):
    live = LongRun(bed)
    getattr(getattr(bed, lost), fate)()
    run = live.finish()
    assert hosts_of(run.summary) == [left]
    assert run.summary["restarts"] == 1
    loss = run.summary["fallbacks"][0]
    assert (loss["cause"], loss["message"].split()[0]) == ("host_lost", lost)
    # A host that is cut off ends its own workers.
    wait_until(lambda: not gpurun_processes(bed), "end of gpurun's processes")


def gpurun_processes(bed):
    living = [machine for machine in bed.machines if machine.pid]
    return [p for each in living for p in each.processes() if not p.words[0].startswith("sshd")]


def test_a_host_that_shuts_down_saves_and_leaves(bed):
    live = LongRun(bed)
    os.kill(bed.n1.agent().pid, signal.SIGTERM)
    run = live.finish()
    assert hosts_of(run.summary) == ["n2"]
    assert "n1 is left out: its agent got SIGTERM" in run.stderr
    bed.assert_idle()


def test_a_signal_to_every_process_of_every_host_still_saves(bed):
    live = LongRun(bed)
    for process in gpurun_processes(bed):
        os.kill(process.pid, signal.SIGTERM)
    live.gpurun.finish(live.process, expect=143)
    assert saved_step(live.folder) == live.summary["steps"]
    assert (live.folder / "model.safetensors").exists()
    bed.assert_idle()


def test_a_dead_worker_or_a_dropped_connection_costs_no_host(bed):
    live = LongRun(bed)
    os.kill(bed.n2.trainers()[0].pid, signal.SIGKILL)
    await_restart(live, 1)
    ssh = next(p for p in bed.hub.processes() if p.words[0].endswith("ssh") and "n2" in p.words)
    os.kill(ssh.pid, signal.SIGKILL)
    run = live.finish()
    assert hosts_of(run.summary) == ["n1", "n2"]
    assert run.summary["restarts"] == 2
    assert "rank 1 on n2" in run.stderr
    bed.assert_idle()


def test_workers_that_lose_only_each_other_do_not_wait_for_ever(bed):
    live = LongRun(bed)
    bed.n2.ip(f"route add blackhole {bed.n1.address}")
    try:
        run = live.finish()
    finally:
        bed.n2.ip(f"route delete blackhole {bed.n1.address}")
    assert hosts_of(run.summary) == ["n1"]
    assert "network_failed" in causes(run.summary)
    bed.assert_idle()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_supervisor_and_a_rerun_resumes(bed, number):
    live = LongRun(bed)
    live.process.send_signal(number)
    live.gpurun.finish(live.process, expect=143 if number == signal.SIGTERM else -number)
    bed.assert_idle()
    run = live.gpurun.run("job.yaml", "--output", live.folder, *settings("resources.hosts=[n3]"))
    assert "Resuming" in run.stderr
    assert "from its start" not in run.stderr


def test_hosts_get_a_pretrained_model_from_the_run(bed):
    gpurun = bed.gpurun(bed.hub)
    job = architecture_job(SMALL_BERT, gpurun.folder, 16)
    drawn = gpurun.train(job, {"train.learning_rate": 0, "train.max_steps": 1})
    gpurun.run("export", drawn.folder, "-o", "published", "--format", "huggingface")
    job["model"] = {"pretrained": "./published", "freeze": "embeddings"}
    alone = gpurun.train(job)
    for name in ("train.csv", "validation.csv"):  # n1 prepares the data itself, and n2 is sent it.
        shutil.copy(gpurun.folder / name, bed.n1.outside(gpurun.folder))
    run = gpurun.train(job, BOTH)
    assert hosts_of(run.summary) == ["n1", "n2"]
    assert run.stderr.count("Sending the prepared data") == 1
    assert_agree(run.weights, alone.weights)
    bed.assert_idle()
