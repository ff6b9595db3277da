"""The other tests prove little unless the hosts are as separate as they seem."""

import subprocess
import sys
from pathlib import Path

from scripts.commands import ROOT
from scripts.processes import wait_until

SSH = ("ssh", "-o", "ConnectTimeout=1")


def test_hosts_share_only_one_folder(bed):
    gpurun = bed.gpurun(bed.n1)
    (gpurun.folder / "data").touch()
    bed.n1.run("touch", "/tmp/mine", "/dev/shm/mine", bed.shared / "ours")
    bed.n2.set_environment(COLOUR="dark red")

    def on_n2(command):
        return bed.n1.run("ssh", "n2", command).split()

    assert on_n2("hostname; echo $COLOUR") == ["n2", "dark", "red"]
    assert on_n2(f"find {gpurun.folder} /dev/shm /tmp/mine -type f || true") == []
    assert "ours" in on_n2(f"ls {bed.shared}")
    assert "default" not in on_n2("ip route")
    gpurun.distribute()
    assert on_n2(f"ls {gpurun.folder}") == ["data"]


def test_a_host_can_be_cut_off_killed_and_brought_back(bed):
    bed.n2.cut()
    bed.n1.run(*SSH, "n2", "true", expect=255)
    bed.n2.reconnect()
    login = bed.n1.start("ssh", "n2", "exec sleep 100")
    wait_until(lambda: ["sleep", "100"] in [p.words for p in bed.n2.processes()], "login")
    bed.n2.kill()
    assert login.wait(10) == 255
    bed.reset()
    bed.n1.run("ssh", "n2", "true")
    bed.assert_idle()


def test_slurm_runs_tasks_with_their_nodes_variables(bed, slurm):
    bed.n2.set_environment(COLOUR="red")
    script = "echo $(hostname) $CUDA_VISIBLE_DEVICES $COLOUR"
    output = slurm.run("srun", "-N2", "--gpus-per-node=2", "sh", "-c", script)
    assert sorted(output.splitlines()) == ["n1 0,1", "n2 0,1 red"]
    bed.assert_idle()
    slurm.fail(bed.n2)


def test_a_killed_session_leaves_nothing(bed):
    script = (
        "import pathlib, sys, bed; it = bed.Bed(pathlib.Path(sys.argv[1])); it.open();"
        "print(it.scratch, *[machine.pid for machine in it.machines], flush=True); input()"
    )
    folders = f"{ROOT}:{ROOT}/tests/cluster:{ROOT}/tests/end_to_end"
    env = bed.hub.environment | {"PYTHONPATH": folders}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, bed.program], env=env, **pipes) as session:
        scratch, *pids = session.stdout.readline().split()
        session.kill()
    left = [Path(scratch), *[Path(f"/proc/{pid}") for pid in pids]]
    wait_until(lambda: not any(path.exists() for path in left), "clean-up")
