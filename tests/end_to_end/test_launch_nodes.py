"""The nodes of `gpurun launch`, which here are copies on the loopback."""

import contextlib
import socket
from pathlib import Path

import pytest

from harness import summary_of
from live_run import processes_of
from programs import MEETS, PYTHON, await_logs, free_port, launched_variables
from scripts.processes import wait_until

SHOWS_SIZE = ["--no-python", "sh", "-c", "echo $GROUP_RANK of $GROUP_WORLD_SIZE, $WORLD_SIZE"]
# Like a program that is still importing PyTorch, it leaves MASTER_PORT unbound until `go` exists.
DAWDLES = "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.02)\n"


def start_node(gpurun, port, rank, *words, nodes=2, **options):
    flags = [f"--nnodes={nodes}", f"--node_rank={rank}", "--master_addr=127.0.0.1"]
    return gpurun.start("launch", *flags, f"--master_port={port}", *words, **options)


def start_c10d(gpurun, port, nodes, *words):
    flags = [f"--nnodes={nodes}", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}"]
    return gpurun.start("launch", *flags, *words)


def call_node_0(port):
    """A connection to the port, once this test's node 0 listens there."""
    lines = []

    def answers():
        with contextlib.suppress(ConnectionRefusedError):
            lines.append(socket.create_connection(("127.0.0.1", port), timeout=30))
        return lines

    wait_until(answers, "node 0")
    return lines[0]


def test_nodes_of_different_sizes_make_one_job_and_restart_together(gpurun):
    fails = "sys.exit(7 if int(attempt) < 3 and env['RANK'] == attempt else 0)"
    (gpurun.folder / "meets.py").write_text(MEETS + fails)
    port = free_port()
    words = ["--max-restarts=3", "--no-python", *PYTHON, "meets.py", "job"]
    second = start_node(gpurun, port, 1, "--nproc-per-node=1", *words)
    first = start_node(gpurun, port, 0, "--nproc-per-node=2", *words)
    runs = [gpurun.finish(first), gpurun.finish(second)]
    assert f"[rank 0] met 0 127.0.0.1 {port}" in runs[0].stdout
    assert "[rank 1] met 3" in runs[0].stdout
    assert "[rank 2] met 3" in runs[1].stdout
    assert [summary_of(path)["restarts"] for path in gpurun.folder.glob("runs/*/001")] == [3, 3]


def test_nodes_without_ranks_find_their_own(gpurun):
    flags = ["--nnodes=3", "--rdzv_backend=c10d", f"--rdzv_endpoint=127.0.0.1:{free_port()}"]
    words = ["launch", *flags, "--no-python", "printenv", "GROUP_RANK"]
    gpurun.env["PET_NODE_RANK"] = "1"  # As under torchrun, c10d pays it no heed.
    nodes = [gpurun.start(*words) for _ in range(3)]
    assert sorted(gpurun.finish(node).stdout for node in nodes) == [
        f"[rank {rank}] {rank}\n" for rank in range(3)
    ]


def test_one_nodes_failure_is_every_nodes(gpurun):
    port = free_port()
    words = ["--no-python", "sh", "-c", "test $RANK = 2 || exec sleep 600; echo why; exit 11"]
    for node in [start_node(gpurun, port, rank, *words, nodes=3) for rank in range(3)]:
        stderr = gpurun.finish(node, expect=11).stderr
        assert "error: rank 2: " in stderr
        assert "    why\n" in stderr


def test_a_killed_node_ends_the_others(gpurun):
    port = free_port()
    words = ["--max-restarts=2", "--no-python", "sh", "-c", "echo ready; exec sleep 600"]
    nodes = [start_node(gpurun, port, rank, *words) for rank in (0, 1)]
    await_logs(gpurun.folder / "runs/sh/001", 1)
    nodes[1].kill()
    assert "error: node 1: " in gpurun.finish(nodes[0], expect=1).stderr
    gpurun.finish(nodes[1], expect=-9)
    assert not processes_of(gpurun)


def test_a_wait_in_vain_names_the_address_and_the_absent_nodes(gpurun):
    port, other = free_port(), free_port()
    words = ["--rdzv-conf=timeout=2", "--no-python", "true"]
    second = start_node(gpurun, port, 2, *words[1:], nodes=4)
    stranger = start_node(gpurun, port, 1, "--rdzv-id=other", *words[1:], nodes=4)
    assert all("for node 0" in node.stderr.readline() for node in (second, stranger))
    first = start_node(gpurun, port, 0, *words, nodes=4)
    alone = start_node(gpurun, other, 1, *words)
    assert "another --rdzv-id" in gpurun.finish(stranger, expect=2).stderr
    stderr = gpurun.finish(first, expect=3).stderr
    assert f"127.0.0.1:{port}: waited 2 s in vain for node 1, node 3" in stderr
    assert "turned away 1 node of another job" in stderr
    assert (
        f"127.0.0.1:{other}: waited 2 s in vain for node 0" in gpurun.finish(alone, expect=3).stderr
    )


def test_a_third_launch_cannot_take_a_pairs_port_before_their_program_does(gpurun):
    (gpurun.folder / "meets.py").write_text(DAWDLES + MEETS)
    port = free_port()
    words = ["--no-python", *PYTHON, "-u", "meets.py", "job"]
    pair = [start_node(gpurun, port, rank, *words) for rank in (0, 1)]
    await_logs(gpurun.folder / f"runs/{Path(PYTHON[0]).stem}/001", 1)

    third = gpurun.finish(start_node(gpurun, port, 0, "--no-python", "true"), expect=3)
    assert f"port {port}: another gpurun on this host has it" in third.stderr
    assert "another --master-port" in third.stderr
    assert launched_variables(gpurun, f"--master-port={port}")["MASTER_PORT"] != str(port)
    rankless = start_c10d(gpurun, port, 2, "--rdzv-conf=timeout=1", "--no-python", "true")
    assert "for node 0 (Connection refused)" in gpurun.finish(rankless, expect=3).stderr

    (gpurun.folder / "go").touch()
    assert all(f"met 0 127.0.0.1 {port} " in gpurun.finish(node).stdout for node in pair)


def test_without_an_id_only_the_same_script_and_arguments_make_one_job(gpurun):
    for name, text in [("a", "one"), ("b", "other"), ("copy", "one")]:
        (gpurun.folder / name).mkdir()
        (gpurun.folder / name / "train.sh").write_text(f"#!/bin/sh\necho {text} $1 $WORLD_SIZE")
        (gpurun.folder / name / "train.sh").chmod(0o755)

    def node(port, rank, *words):
        return start_node(gpurun, port, rank, "--no-python", *words)

    port = free_port()
    first = node(port, 0, "a/train.sh", "x")
    for words in (["b/train.sh", "x"], ["a/train.sh", "y"]):
        stderr = gpurun.finish(node(port, 1, *words), expect=2).stderr
        assert "belongs to another job" in stderr
        assert "the same --rdzv-id" in stderr
    assert gpurun.finish(node(port, 1, "copy/train.sh", "x")).stdout == "[rank 1] one x 2\n"
    gpurun.finish(first)

    first = node(port, 0, "--rdzv-id=7", "a/train.sh", "x")
    second = node(port, 1, "--rdzv-id=7", "b/train.sh", "y")
    assert gpurun.finish(second).stdout == "[rank 1] other y 2\n"
    gpurun.finish(first)


def test_a_node_needs_the_secret_from_the_variable_or_the_file(gpurun):
    file = gpurun.folder / "home/.config/gpurun/rdzv-secret"
    file.parent.mkdir(parents=True)
    file.write_text("open sesame\n")
    port = free_port()

    def node(rank, **variables):
        env = gpurun.env | {"HOME": str(gpurun.folder)} | variables
        return start_node(gpurun, port, rank, "--rdzv-id=7", *SHOWS_SIZE, env=env)

    first = node(0, HOME=str(gpurun.folder / "home"))
    for variables in ({}, {"GPURUN_RDZV_SECRET": "open barley"}):
        assert "another job" in gpurun.finish(node(1, **variables), expect=2).stderr
    assert gpurun.finish(node(1, GPURUN_RDZV_SECRET="open sesame")).stdout == "[rank 1] 1 of 2, 2\n"
    gpurun.finish(first)


def test_callers_that_prove_nothing_change_nothing(gpurun):
    port = free_port()
    first = start_node(gpurun, port, 0, "--rdzv-conf=read_timeout=1", *SHOWS_SIZE)
    with call_node_0(port) as silent, call_node_0(port) as wrong:
        wrong.sendall(b"GET / HTTP/1.0\r\n".ljust(64))
        answer = wrong.makefile("rb").read()
        assert (answer[:16], answer[48:]) == (b"gpurun launch 1\n", bytes(32))
        greeting = silent.makefile("rb").read()  # Node 0 hangs up after its read_timeout.
        assert len(greeting) == 48
        assert greeting != answer[:48]
    with call_node_0(port):
        assert "1 of 2" in gpurun.finish(start_node(gpurun, port, 1, *SHOWS_SIZE)).stdout
        assert gpurun.finish(first).stdout == "[rank 0] 0 of 2, 2\n"


def test_a_node_says_nothing_to_another_kind_of_server(gpurun):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        node = start_node(gpurun, server.getsockname()[1], 1, "--rdzv-conf=timeout=1", *SHOWS_SIZE)
        with server.accept()[0] as line:
            assert "is no gpurun launch" in gpurun.finish(node, expect=3).stderr
            assert line.recv(1) == b""


@pytest.mark.parametrize(
    ("nodes", "last_call", "started"), [("1:2", 600, 2), ("2:4", 4, 3), ("1:4", 0, 1)]
)
def test_a_range_starts_at_its_most_or_after_the_last_call(gpurun, nodes, last_call, started):
    port = free_port()
    words = [f"--rdzv-conf=last_call_timeout={last_call}", *SHOWS_SIZE]
    launches = [start_c10d(gpurun, port, nodes, *words) for _ in range(started)]
    shown = sorted(gpurun.finish(each).stdout.split("] ")[-1] for each in launches)
    assert shown == [f"{node} of {started}, {started}\n" for node in range(started)]


def test_a_range_waits_for_its_least_and_with_given_ranks_for_its_most(gpurun):
    words = ["--rdzv-conf=join_timeout=1,last_call_timeout=0", *SHOWS_SIZE]
    least = start_c10d(gpurun, free_port(), "2:4", *words)
    most = start_node(gpurun, free_port(), 0, *words, nodes="1:3")
    assert "in vain for node 1\n" in gpurun.finish(least, expect=3).stderr
    assert "in vain for node 1, node 2\n" in gpurun.finish(most, expect=3).stderr


def test_is_host_chooses_node_0_whose_local_addr_is_every_workers_master(gpurun):
    port = free_port()
    words = ["--no-python", "sh", "-c", "echo $GROUP_RANK $MASTER_ADDR"]
    guest = start_c10d(gpurun, port, 2, "--rdzv-conf=is_host=0", "--local-addr=127.0.0.3", *words)
    assert "for node 0" in guest.stderr.readline()
    host = start_c10d(gpurun, port, 2, "--rdzv-conf=is_host=1", "--local-addr=127.0.0.2", *words)
    assert gpurun.finish(host).stdout == "[rank 0] 0 127.0.0.2\n"
    assert gpurun.finish(guest).stdout == "[rank 1] 1 127.0.0.2\n"
