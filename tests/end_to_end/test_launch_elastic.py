"""`gpurun launch --nnodes MIN:MAX`, whose nodes here are copies on the loopback."""

import json
import os
import signal
import sys

import pytest

from harness import summary_of
from live_run import processes_of
from programs import free_port
from scripts.processes import parent_of, wait_until

# It says where it stands, and runs until a file tells it how to end. Stopping it takes as long as
# `NAME.saves` exists.
WORKER = """
trap 'while test -e $NAME.saves; do sleep 0.05; done; echo saved; exit 0' TERM
echo "start $RANK/$WORLD_SIZE node $GROUP_RANK restart $TORCHELASTIC_RESTART_COUNT"
until test -e go -o -e $NAME.go; do
  test -e $NAME.fails && rm $NAME.fails && exit 7
  sleep 0.05
done
echo finished
"""

# It follows the tutorials on elastic training, and knows nothing of gpurun. The batch is the same
# for any number of workers, and so is the result. The last steps wait for the file `go`.
TRAINS = """
import json, os, time
import torch
import torch.distributed as dist

def train(model, step, rank, size):
    rows = torch.randn(12, 4, generator=torch.Generator().manual_seed(step))[rank::size]
    model.zero_grad()
    (model(rows) - rows.sum(1, keepdim=True)).square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.02).step()

def new_model():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 1)

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model, sizes = new_model(), []
if os.path.exists("state.pt"):
    weights, sizes = torch.load("state.pt")
    model.load_state_dict(weights)
parallel = torch.nn.parallel.DistributedDataParallel(model)
for _ in range(5):
    train(parallel, len(sizes), rank, size)
    sizes.append(size)
    if rank == 0:
        torch.save((model.state_dict(), sizes), "state.new")
        os.replace("state.new", "state.pt")
    dist.barrier()
print(f"start {rank}/{size} restart {os.environ['TORCHELASTIC_RESTART_COUNT']}")
while not os.path.exists("go"):
    dist.barrier()  # It fails when a peer is lost.
    time.sleep(0.1)
unbroken = new_model()
for step in range(len(sizes)):
    train(unbroken, step, 0, 1)
with open("result.json", "w") as file:
    json.dump([sizes, model.weight.tolist()[0], unbroken.weight.tolist()[0]], file)
"""
IMPATIENT = "keep_alive_interval=1,keep_alive_max_attempt=2,heartbeat_timeout=1"


class Node:
    def __init__(self, gpurun, name, words):
        self.gpurun = gpurun
        self.runs = gpurun.folder / f"runs-{name}"
        self.file = gpurun.folder / f"{name}.out"
        with self.file.open("w") as file:
            options = {"env": gpurun.env | {"NAME": name}, "stdout": file, "stderr": file}
            self.process = gpurun.start("launch", f"--log-dir={self.runs}", *words, **options)

    @property
    def screen(self):
        return self.file.read_text()

    @property
    def summary(self):
        (folder,) = self.runs.glob("*/001")
        return summary_of(folder)

    @property
    def changes(self):
        warnings = self.summary["warnings"]
        return [each["message"] for each in warnings if each["cause"] == "regrouped"]

    def shows(self, text, count=1):
        try:
            wait_until(lambda: self.screen.count(text) >= count, repr(text))
        except TimeoutError as late:
            pytest.fail(f"{late}:\n{self.screen}")
        return self

    def finish(self, expect=0):
        assert self.gpurun.finish(self.process, expect=None).code == expect, self.screen
        return self.screen


class Job:
    def __init__(self, gpurun, nodes, *flags, conf="", script=("--no-python", "sh", "worker.sh")):
        (gpurun.folder / "worker.sh").write_text(WORKER)
        self.gpurun = gpurun
        self.place = f"127.0.0.1:{free_port()}"
        self.words = [f"--nnodes={nodes}", "--rdzv-backend=c10d", f"--rdzv-endpoint={self.place}"]
        self.words += [f"--rdzv-conf=last_call_timeout=0{conf and ','}{conf}", *flags]
        self.script = script

    def node(self, name, *flags):
        return Node(self.gpurun, name, [*self.words, *flags, *self.script])

    def grow(self, names):
        """One node after another, of a job that can start with one."""
        nodes = []
        for rank, name in enumerate(names):
            nodes.append(self.node(name))
            for each, node in enumerate(nodes):
                node.shows(f"start {each}/{rank + 1} ")
        return nodes

    def touch(self, name):
        (self.gpurun.folder / name).touch()

    def finish(self, *nodes):
        self.touch("go")
        for node in nodes:
            node.finish()
        wait_until(lambda: not processes_of(self.gpurun), "end of all processes")


def test_a_node_that_comes_is_let_in_without_using_up_a_restart(gpurun):
    job = Job(gpurun, "1:3")
    (first,) = job.grow("a")
    second = job.node("b", "--nproc-per-node=2")
    second.shows("start 1/3 node 1 restart 0").shows("start 2/3 node 1 restart 0")
    first.shows("start 0/3 node 0 restart 0")
    job.finish(first, second)
    assert first.screen.count("saved") == 1
    assert "has come; the workers are stopped" in first.screen
    assert first.summary["restarts"] == 0
    (change,) = second.changes
    assert change in second.screen
    assert change.endswith("goes on with 2 nodes, and this is node 1, with ranks 1 to 2 of 3")
    assert len(first.changes) == 1


def test_the_workers_run_on_during_the_last_call_and_all_who_came_join_at_once(gpurun):
    job = Job(gpurun, "1:3")
    first = job.node("a", "--rdzv-conf=last_call_timeout=600")
    others = [job.node(name, "--rdzv-conf=is_host=0") for name in "bc"]
    for node in others:
        node.shows("/3 node")
    for node in others:
        node.process.terminate()
        node.finish(expect=143)
    first.shows("start 0/1")
    stops = first.screen.count("the workers are stopped")
    fourth = job.node("d").shows("more nodes, during a last call of 600 s")
    assert first.screen.count("the workers are stopped") == stops
    fifth = job.node("e").shows("start 2/3")
    job.finish(first, fourth, fifth)
    assert first.changes[-1].count("has joined") == 2


@pytest.mark.parametrize(
    ("sent", "said", "code"),
    [(signal.SIGKILL, "was lost", -9), (signal.SIGTERM, "was stopped by SIGTERM", 143)],
)
def test_the_others_go_on_without_a_node_which_can_come_back(gpurun, sent, said, code):
    job = Job(gpurun, "1:3")
    first, second, third = job.grow("abc")
    second.process.send_signal(sent)
    second.finish(expect=code)
    third.shows("start 1/2 node 1 restart 0")
    again = job.node("b").shows("start 2/3 node 2 restart 0")
    job.finish(first, third, again)
    assert third.changes[1].startswith("node 1 (")
    assert f") {said}; the job goes on with 2 nodes" in third.changes[1]
    assert third.summary["restarts"] == 0


def test_the_next_attempt_waits_for_a_node_that_is_saving_before_it_leaves(gpurun):
    job = Job(gpurun, "1:2")
    first, second = job.grow("ab")
    job.touch("b.saves")
    second.process.terminate()
    first.shows("for the other nodes' workers to end")
    assert first.screen.count("start 0/1") == 1
    (gpurun.folder / "b.saves").unlink()
    assert "saved" in second.finish(expect=143)
    job.finish(first.shows("start 0/1", 2))


def test_a_node_whose_agent_dies_leaves_and_the_others_go_on(gpurun):
    job = Job(gpurun, "1:2")
    first, second = job.grow("ab")
    worker = wait_until(lambda: second.summary["workers"][0]["pid"], "pid")
    os.kill(parent_of(worker), signal.SIGKILL)
    assert "error: gpurun's agent: " in second.finish(expect=1)
    job.finish(first.shows("start 0/1 node 0 restart 0", 2))
    assert "has left (gpurun's agent" in first.changes[-1]


def test_workers_that_do_not_stop_are_killed_after_the_grace(gpurun):
    job = Job(gpurun, "1:2", "--shutdown-timeout=1")
    job.touch("a.saves")
    first, second = job.grow("ab")
    job.finish(first, second)
    assert "saved" not in first.screen


def test_a_spare_takes_a_lost_nodes_place_and_another_ends_with_the_job(gpurun):
    job = Job(gpurun, "1:3")
    first, second, third = job.grow("abc")
    spare, unneeded = (job.node(name).shows("as a spare") for name in "de")
    assert third.screen.count(" restart 0") == 1
    second.process.kill()
    spare.shows("start 1/3 node 1 restart 0")
    third.shows("start 2/3", 2)
    job.finish(first, third, spare, unneeded)
    assert "has finished without needing this node" in unneeded.screen
    assert not unneeded.runs.exists()


def test_too_few_nodes_wait_for_another_and_then_fail_naming_the_lost_one(gpurun):
    job = Job(gpurun, "3:3")
    first = job.node("a", "--rdzv-conf=join_timeout=4,is_host=1")
    second, third = (job.node(name, "--rdzv-conf=is_host=0") for name in "bc")
    for node in (first, second, third):
        node.shows("/3 node")
    third.process.kill()
    second.shows("was lost")
    third = job.node("d").shows("/3 node")
    second.shows("/3 node", 2)
    third.process.terminate()
    for node in (first, second):
        screen = node.finish(expect=3)
        assert f"error: {job.place}: waited 4 s in vain for 1 more node, since node " in screen
        assert "SIGTERM, which leaves 2 of at least 3" in node.summary["error"]["message"]


def test_gpurun_stop_ends_the_wait_for_enough_nodes(gpurun):
    job = Job(gpurun, "2:2")
    first = job.node("a", "--rdzv-conf=is_host=1")
    job.node("b", "--rdzv-conf=is_host=0").shows("start 1/2").process.kill()
    first.shows("for 1 more node")
    gpurun.run("stop", first.runs / "sh/001")
    first.finish(expect=143)


def test_a_frozen_node_is_left_out_and_told_so(gpurun):
    job = Job(gpurun, "1:2", conf=IMPATIENT)
    first, second = job.grow("ab")
    # Its workers' peers fail before its loss is known, and no restart is allowed.
    second.process.send_signal(signal.SIGSTOP)
    job.touch("a.fails")
    first.shows("has fallen silent").shows("start 0/1 node 0 restart 0", 2)
    second.process.send_signal(signal.SIGCONT)
    assert "run the same command to join it again" in second.finish(expect=1)
    job.finish(first)


def test_restarts_are_counted_for_the_whole_job_and_its_failure_ends_a_spare(gpurun):
    job = Job(gpurun, "1:2", "--max-restarts=2")
    (first,) = job.grow("a")
    job.touch("a.fails")
    first.shows("start 0/1 node 0 restart 1")
    second = job.node("b").shows("start 1/2 node 1 restart 1")
    spare = job.node("c").shows("as a spare")
    job.touch("b.fails")
    second.shows("start 1/2 node 1 restart 2")
    job.touch("b.fails")
    for node in (first, second):
        assert "error: rank 1: " in node.finish(expect=7)
    assert "that has ended the job" in spare.finish(expect=1)
    assert (first.summary["restarts"], second.summary["restarts"]) == (2, 1)


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, 1), (signal.SIGTERM, 143)])
def test_the_loss_of_node_0_ends_the_job_and_is_explained(gpurun, sent, code):
    job = Job(gpurun, "1:2", "--max-restarts=3")
    first, second = job.grow("ab")
    spare = job.node("c").shows("as a spare")
    first.process.send_signal(sent)
    for screen in (second.finish(expect=code), spare.finish(expect=1)):
        assert "error: node 0: " in screen
        assert f"it hosts the rendezvous at {job.place}, so the job cannot go on" in screen
    assert second.summary["error"]["cause"] == "node_lost"
    job.finish()


def test_no_node_is_let_in_once_another_has_finished(gpurun):
    job = Job(gpurun, "1:3", "--event-log-handler=console")
    first, second = job.grow("ab")
    job.touch("b.go")
    second.shows("SUCCEEDED")
    late = job.node("c").shows("Waiting at")
    job.finish(first, second, late)
    assert second.screen.count(" restart 0") == 1
    assert "without needing this node" in late.screen


def test_a_node_that_does_not_belong_stops_nobody(gpurun):
    job = Job(gpurun, "1:3")
    (first,) = job.grow("a")
    assert "belongs to another job" in job.node("b", "--rdzv-id=other").finish(expect=2)
    assert "its --nnodes is 1:3" in job.node("c", "--nnodes=1:4").finish(expect=2)
    job.finish(first)
    assert first.screen.count(" restart 0") == 1


def test_a_pytorch_script_is_grown_and_shrunk_to_an_unbroken_runs_weights(gpurun):
    (gpurun.folder / "train.py").write_text(TRAINS)
    gpurun.env |= {"PYTHON_EXEC": sys.executable, "OMP_NUM_THREADS": "1"}
    gpurun.env["GLOO_SOCKET_IFNAME"] = "lo"
    job = Job(gpurun, "1:2", script=["train.py"])
    first, second = job.grow("ab")
    second.process.kill()
    job.finish(first.shows("start 0/1 restart 0", 2))
    sizes, weights, unbroken = json.loads((gpurun.folder / "result.json").read_text())
    assert sizes == [1] * 5 + [2] * 5 + [1] * 5
    assert weights == pytest.approx(unbroken, abs=1e-5)
