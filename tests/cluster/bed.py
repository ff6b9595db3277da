"""Four machines on a network with no route out: `hub`, `n1`, `n2` and `n3` (see machine.py).

`ssh n2` works from each. All state is in namespaces and one scratch folder, so that several beds
can run at once, and both go when the tests' process ends, even if it is killed.

    gpurun = bed.gpurun(bed.n1)    a harness.Gpurun whose commands run on n1
    gpurun.folder                  its current folder. Every machine has its own, at this path;
                                   the test sees n1's there, and n2's at bed.n2.outside(path)
    gpurun.distribute()            copies that folder's files to the other machines
    bed.gpurun(bed.hub, shared=True)   the same in a folder that all machines share
    bed.shape_links(1)             limits each link to 1 Gbit/s; 0 lifts that
    bed.assert_idle()              no living machine has a process or shared-memory file left
"""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness import DEADLINE, Gpurun, call
from machine import HOME, UNSHARE, Machine
from scripts.commands import ROOT

TOOLS = ("unshare", "nsenter", "ip", "catatonit", "ssh", "/usr/sbin/sshd")
SSH_CONFIG = """
IdentityFile /etc/ssh/user_key
KexAlgorithms curve25519-sha256
"""
SSHD_CONFIG = """
HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/user_key.pub
PasswordAuthentication no
PermitUserEnvironment yes
StrictModes no
UsePAM no
PidFile none
"""


def obstacle():
    """Why this machine cannot have a bed, or None."""
    if os.geteuid() != 0:
        return "the test hosts need root"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"{missing[0]} is missing: scripts/test-cluster installs it"
    trial = call(*UNSHARE.split(), "ip", "link", "add", "eth0", "type", "veth", expect=None)
    return f"the test hosts need namespaces: {trial.stderr.strip()}" if trial.code else None


class HostedGpurun(Gpurun):
    """`env` holds only what the test adds to the machine's environment."""

    def __init__(self, bed, machine, folder):
        super().__init__(bed.program, folder)
        self.env = {}
        self.machine = machine
        self._bed = bed

    def simulate(self, cards, **options):
        self.machine.simulate(cards, **options)
        return self

    def start(self, *arguments, under=(), **options):
        """`under` is a launcher and its options, as in `under=["srun", "-n2"]`."""
        defaults = {"cwd": self.folder, "env": self.machine.environment | self.env}
        process = self.machine.start(*under, self.program, *arguments, **(defaults | options))
        self._processes.append(process)
        return process

    def distribute(self):
        for other in self._bed.machines:
            if other is not self.machine:
                shutil.copytree(self.folder, other.outside(self.folder), dirs_exist_ok=True)


class Bed:
    def __init__(self, program):
        self.program = program
        self.scratch = Path(tempfile.mkdtemp(prefix="gpurun-bed-", dir="/tmp"))
        # This process and every machine hold the pipe open. When all are gone, so is the folder.
        end, self.lifeline = os.pipe()
        janitor = ["sh", "-c", 'cat; rm -rf --one-file-system "$0"', self.scratch]
        self._janitor = subprocess.Popen(janitor, stdin=end, cwd="/", start_new_session=True)
        os.close(end)

        self.etc = self.scratch / "etc"  # Each entry covers its namesake in /etc.
        self.shared = self.scratch / "shared"
        self.shared.mkdir()
        wanted = [ROOT, ROOT.parent / "shared", program.parents[1], self.shared]
        self.visible = [path for path in wanted if path.is_dir()]
        self.hub = Machine(self, "hub", 254)
        self.hosts = [Machine(self, f"n{number}", number) for number in (1, 2, 3)]
        self.n1, self.n2, self.n3 = self.hosts
        self.machines = [self.hub, *self.hosts]
        self._numbers = itertools.count(1)
        self._runners = []

    def open(self):
        self._write_etc()
        for machine in self.machines:
            machine.boot()
            machine.serve("sshd", "/usr/sbin/sshd", "-D", "-e")
        self.reset()

    def close(self):
        for machine in reversed(self.machines):
            machine.kill()
        os.close(self.lifeline)
        self._janitor.wait(DEADLINE)

    def reset(self):
        while self._runners:
            self._runners.pop().close()
        for machine in self.machines:
            machine.reset()

    def gpurun(self, machine, *, shared=False):
        folder = (self.shared if shared else self.scratch) / f"work-{next(self._numbers)}"
        if shared:
            folder.mkdir()
        else:
            for each in self.machines:
                each.outside(folder).mkdir()
            folder.symlink_to(machine.outside(folder))
        self._runners.append(HostedGpurun(self, machine, folder))
        return self._runners[-1]

    def shape_links(self, gigabits):
        """Both ways, except that the hub is the switch too, and receives without a limit."""
        for machine in self.machines:
            machine.shape("eth0", gigabits)
        for host in self.hosts:
            self.hub.shape(host.name, gigabits)

    def assert_idle(self, patience=15):
        deadline = time.monotonic() + patience
        while True:
            living = [machine for machine in self.machines if machine.pid]
            left = {each.name: each.processes() + each.shared_memory() for each in living}
            if not any(left.values()):
                return
            assert time.monotonic() < deadline, f"left behind: {left}"
            time.sleep(0.05)

    def _write_etc(self):
        ssh = self.etc / "ssh"
        ssh.mkdir(parents=True)
        for key in ("host_key", "user_key"):
            call("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", ssh / key)
        (ssh / "ssh_known_hosts").write_text("* " + (ssh / "host_key.pub").read_text())
        (ssh / "ssh_config").write_text(SSH_CONFIG)
        (ssh / "sshd_config").write_text(SSHD_CONFIG)
        names = [f"{machine.address} {machine.name}\n" for machine in self.machines]
        (self.etc / "hosts").write_text("127.0.0.1 localhost\n" + "".join(names))
        (self.etc / "nsswitch.conf").write_text("hosts: files\n")
        users = Path("/etc/passwd").read_text().splitlines(keepends=True)
        others = [line for line in users if not line.startswith("root:")]
        (self.etc / "passwd").write_text(f"root:x:0:0::{HOME}:/bin/bash\n" + "".join(others))
        (self.etc / "shadow").write_text("root:*:::::::\n")
        if Path("/etc/slurm").is_dir():
            (self.etc / "slurm").mkdir()
