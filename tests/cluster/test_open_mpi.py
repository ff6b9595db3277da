"""Two hosts under the system's Open MPI 4, and under conda-forge's 5 with the same build."""

import os
import re
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from agreement import assert_agree
from gpu_jobs import convolution_job, dense_job, hosts_of
from harness import RunFolder, call
from live_run import await_restart
from resumable import await_checkpoint, saved_step
from scripts.commands import settings
from scripts.processes import read_proc

BOTH = {"resources.hosts": ["n1", "n2"]}
INSTALL_DEADLINE = 500  # seconds
# Both mpirun and its child set the child's group. If the child is first to that and to its exec,
# mpirun says so, though the group is right.
LOST_RACE = re.compile(
    r"^\[\S+\] plm:[rs]sh: Warning: setpgid\(\d+,\d+\) failed in parent with "
    r"errno=Permission denied\(13\)\n",
    re.MULTILINE,
)


@dataclass
class OpenMpi:
    mpirun: Path
    daemon: str
    library: str  # the start of its path
    no_single_copy: str  # its name for that setting, which a container needs


@pytest.fixture(scope="session")
def conda_prefix(session_bed):
    conda = shutil.which("micromamba") or pytest.skip("Open MPI 5 comes by micromamba: install it")
    prefix = session_bed.shared / "open-mpi-5"
    options = ["--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
    call(conda, "create", *options, "openmpi=5", deadline=INSTALL_DEADLINE)
    return prefix


@pytest.fixture(params=[4, 5])
def open_mpi(request, bed):
    """It is on n1 and n2 as after `module load`."""
    if request.param == 4:
        setting = "btl_vader_single_copy_mechanism=none"
        found = OpenMpi(Path(shutil.which("mpirun")), "orted", "/usr/lib", setting)
    else:
        prefix = request.getfixturevalue("conda_prefix")
        found = OpenMpi(prefix / "bin/mpirun", "prted", f"{prefix}/lib", "smsc=^cma")
        for host in (bed.n1, bed.n2):
            path = f"{prefix}/bin:{os.environ['PATH']}"
            host.set_environment(PATH=path, LD_LIBRARY_PATH=found.library)
    if f"(Open MPI) {request.param}." not in call(found.mpirun, "--version").stdout:
        pytest.skip(f"{found.mpirun} is not of Open MPI {request.param}")
    return found


def wrap(bed, open_mpi):
    """Puts a site's script in front of mpirun."""
    folder = Path("/tmp/site")
    bed.n1.outside(folder).mkdir(exist_ok=True)
    script = bed.n1.outside(folder / "mpirun")
    script.write_text(f'#!/bin/sh\necho "the site\'s mpirun" >&2\nexec {open_mpi.mpirun} "$@"\n')
    script.chmod(0o755)
    bed.n1.set_environment(PATH=f"{folder}:{bed.n1.environment['PATH']}")


def named(host, *names):
    return [each for each in host.processes() if Path(each.words[0]).name in names]


def test_two_hosts_agree_with_one_also_behind_a_wrapper_script(bed, open_mpi):
    gpurun = bed.gpurun(bed.hub)
    job = convolution_job(gpurun)
    alone = gpurun.train(job)
    wrap(bed, open_mpi)
    gpurun.env["OMPI_MCA_mpi_show_mca_params"] = "enviro"  # It lists only those that it knows.
    run = gpurun.train(job, BOTH | {"resources.workers": 2})
    assert hosts_of(run.summary) == ["n1", "n1", "n2", "n2"]
    assert_agree(run.weights, alone.weights)
    log = (run.folder / "logs/launcher.log").read_text()
    assert LOST_RACE.sub("", log) == "the site's mpirun\n"
    taken = re.findall(r"(\w+=\S+) \(environment", (run.folder / "logs/rank-0.log").read_text())
    assert {open_mpi.no_single_copy, "btl_tcp_if_include=eth0", "pml=ob1"} <= set(taken)
    bed.assert_idle()


def test_a_killed_mpirun_costs_no_host_and_a_signal_to_all_still_saves(bed, open_mpi):
    gpurun = bed.gpurun(bed.hub)
    job = dense_job(gpurun, epochs=1000000, max_steps=None) | {"checkpoint": {"every": "200 steps"}}
    live = RunFolder(gpurun.folder / "live")
    arguments = [gpurun.write_job(job), "--output", live.folder]
    live.process = gpurun.start(*arguments, *settings("resources.hosts=[n1, n2]"))
    await_checkpoint(live.folder)
    assert len(named(bed.n2, open_mpi.daemon)) == 1
    maps = read_proc(bed.n2.trainers()[0].pid, "maps").split()
    assert all(path.startswith(open_mpi.library) for path in maps if "libmpi.so" in path)

    (mpirun,) = named(bed.n1, "mpirun", "mpirun.openmpi", "prterun")
    os.kill(mpirun.pid, signal.SIGKILL)
    await_restart(live, 1)
    await_checkpoint(live.folder, saved_step(live.folder))
    for process in bed.n1.processes() + bed.n2.processes():
        if not process.words[0].startswith("sshd"):
            os.kill(process.pid, signal.SIGINT)
    run = gpurun.finish(live.process, expect=130)
    assert "mpirun: was killed by signal 9" in run.stderr, run.stderr
    assert (hosts_of(live.summary), live.summary["restarts"]) == (["n1", "n2"], 1)
    assert saved_step(live.folder) == live.summary["steps"]
    assert (live.folder / "model.safetensors").exists()
    bed.assert_idle()


def test_a_remote_daemons_error_reaches_the_user(bed, open_mpi):
    # A daemon opens this framework after it would have detached.
    bed.n2.set_environment(OMPI_MCA_odls="misspelt", PRTE_MCA_odls="misspelt")
    gpurun = bed.gpurun(bed.hub)
    run = gpurun.train(dense_job(gpurun), BOTH)
    message = run.summary["fallbacks"][0]["message"]
    assert re.search(
        r"Open MPI's daemon on n2: exited with code \d+, after .*Not found in", message
    )
    assert message in run.stderr
    assert "Not found in" in (run.folder / "logs/launcher.log").read_text()
    bed.assert_idle()
