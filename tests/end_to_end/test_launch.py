"""`gpurun launch`: torchrun's flags and results. Its nodes here are copies on the loopback."""

import os
import socket
import sys

import pytest

from harness import summary_of
from live_run import processes_of
from programs import (
    MEETS,
    PYTHON,
    SCRIPTS,
    await_logs,
    log_of,
    variables_in,
    weights_under_torchrun,
)


@pytest.fixture(autouse=True)
def python(gpurun):
    gpurun.env["PYTHON_EXEC"] = sys.executable


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def variables(gpurun, *flags):
    gpurun.run("launch", *flags, "--no-python", "env")
    return variables_in(log_of(gpurun.folder / "runs/env/latest", 0))


def start_node(gpurun, port, rank, *words, nodes=2):
    flags = [f"--nnodes={nodes}", f"--node_rank={rank}", "--master_addr=127.0.0.1"]
    return gpurun.start("launch", *flags, f"--master_port={port}", *words)


# PyTorch is slow to start, and the cluster tests always run the other script.
@pytest.mark.parametrize("name", ["accelerate", pytest.param("ddp", marks=pytest.mark.full)])
def test_an_unchanged_script_gives_torchruns_weights(gpurun, name):
    expected = weights_under_torchrun(gpurun.folder, SCRIPTS[name])
    # As inside an outer torchrun. Left so, it would have every rank wait for a server.
    gpurun.env["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    run = gpurun.run("launch", "--nproc-per-node", "2", "train.py", "weights")
    assert run.stdout.count("one of 2") == 2
    assert (gpurun.folder / "weights").read_bytes() == expected


def test_a_script_with_a_store_of_its_own_starts_inside_an_outer_torchrun(gpurun):
    gpurun.env["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    (gpurun.folder / "own.py").write_text(
        "import torch.distributed as dist\n"
        f"dist.init_process_group('gloo', 'tcp://127.0.0.1:{free_port()}', rank=0, world_size=1)\n"
        "assert dist.is_torchelastic_launched()"
    )
    gpurun.run("launch", "own.py", deadline=60)


def test_flags_in_either_spelling_become_torchruns_variables(gpurun):
    gpurun.env.pop("OMP_NUM_THREADS", None)
    port = str(free_port())
    flags = ["--nproc_per_node=2", "--nnodes", "1:1", "--node-rank", "0", "--max_restarts", "4"]
    flags += ["--master-addr=localhost", "--master_port", port, "--rdzv-id=x7", "--role", "r"]
    seen = variables(gpurun, *flags)
    names = ["WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "ROLE_NAME", "OMP_NUM_THREADS"]
    assert [seen[name] for name in names] == ["2", "localhost", port, "r", "1"]
    assert (seen["TORCHELASTIC_RUN_ID"], seen["TORCHELASTIC_MAX_RESTARTS"]) == ("x7", "4")

    assert variables(gpurun)["TORCHELASTIC_RUN_ID"] == "none"
    assert len(variables(gpurun, "--standalone", "--nproc", "3")["TORCHELASTIC_RUN_ID"]) == 36
    assert variables(gpurun, "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0")["RANK"] == "0"
    cpus = int(variables(gpurun, "--nproc-per-node=auto")["WORLD_SIZE"])
    assert 1 <= cpus <= len(os.sched_getaffinity(0))
    gpurun.env["PET_NPROC_PER_NODE"] = "3"
    assert variables(gpurun)["WORLD_SIZE"] == "3"
    gpurun.run("launch", "--nproc-per-node=gpu", "x.py", expect=3)


def test_a_secret_among_the_arguments_is_neither_shown_nor_stored(gpurun):
    gpurun.env["HF_TOKEN"] = "hf_0123456789"
    words = ["sh", "-c", 'test "$0" = "--token=$HF_TOKEN"', "--token=hf_0123456789"]
    run = gpurun.run("launch", "--no-python", *words)
    stored = [path.read_text() for path in gpurun.folder.glob("runs/sh/001/*.*")]
    assert "${HF_TOKEN}" in run.stderr
    assert "hf_0123456789" not in "".join([run.stderr, *stored])


def test_the_grace_is_a_flag_and_logs_need_not_be_kept(gpurun):
    gpurun.env["TMPDIR"] = str(gpurun.folder)
    words = ["--no-python", "sh", "-c", 'cat "$GPURUN_RUN_DIR/job.yaml"']
    run = gpurun.run("launch", "--shutdown-timeout=120", "--log-dir=/dev/null", *words)
    assert 'grace: "2m"' in run.stdout
    assert not list(gpurun.folder.glob("*runs*"))


def test_a_port_that_is_in_use_gives_way(gpurun):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        assert variables(gpurun, "--master-port", port)["MASTER_PORT"] != port
    assert "port_taken" in str(summary_of(gpurun.folder / "runs/env/latest")["notices"])


def test_all_after_the_script_is_the_scripts(gpurun):
    (gpurun.folder / "show.py").write_text("import sys; print(sys.argv[1:]); sys.exit(6)")
    given = [
        "--help",
        "-m",
        "a b",
        "${local_rank}",
        "$local_rank.",
        "$local_ranks",
        "${HOME}",
        "$$",
    ]
    seen = ["--help", "-m", "a b", "0", "0.", "$local_ranks", "${HOME}", "$"]
    for script in (["show.py"], ["-m", "show"]):
        run = gpurun.run("launch", "--log-dir=kept", *script, *given, expect=6)
        assert run.stdout == f"{seen}\n"
        assert f"Program: {sys.executable}" in run.stderr
    assert summary_of(gpurun.folder / "kept/show/latest")["status"] == "failed"
    assert "--nproc-per-node" in gpurun.run("launch", "--help").stdout


@pytest.mark.parametrize(
    "flags",
    [
        "--run-path",
        "--tee=3",
        "-r 3",
        "--virtual_local_rank",
        "--nnodes=1:4",
        "--rdzv-backend=etcd",
        "--rdzv-conf=is_host=1",
        "--nproc-per-node=0",
        "--node-rank=1",
        "--no-python -m",
        "--nproc-per-nodes=2",
        "--master=x",
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(gpurun, flags):
    run = gpurun.run("launch", *flags.split(), "x.py", expect=2)
    assert f"error: {flags.split()[0].split('=')[0]}: " in run.stderr
    assert not (gpurun.folder / "runs").exists()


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
    first = start_node(gpurun, port, 0, *words, nodes=4)
    start_node(gpurun, port, 2, "--rdzv-conf=timeout=3", *words[1:], nodes=4)
    stranger = start_node(gpurun, port, 1, "--rdzv-id=other", *words, nodes=4)
    alone = start_node(gpurun, other, 1, *words)
    assert "another --rdzv-id" in gpurun.finish(stranger, expect=2).stderr
    stderr = gpurun.finish(first, expect=3).stderr
    assert f"127.0.0.1:{port}: waited 2 s in vain for node 1, node 3" in stderr
    assert (
        f"127.0.0.1:{other}: waited 2 s in vain for node 0" in gpurun.finish(alone, expect=3).stderr
    )
