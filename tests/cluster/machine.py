"""One machine of the test bed: a set of namespaces, with a PID 1 and an sshd of its own.

Its /tmp, /run and /dev/shm are private, and so is its home, which is /tmp/home. The rest of the
file system is this machine's. Process ids are its own too: those that a run reports are not the
ones that the test sees.

    host.run("ip", "address")            a command, to its end; `start` does not wait
    host.outside("/tmp/x")               where the test finds one of its private files
    host.set_environment(NAME="value")   for its commands, ssh logins and Slurm tasks
    host.simulate("h100,h100")           the same for simulated GPUs
    host.processes()                     what runs there but its daemons; also `agent`, `trainers`
    host.cut(), host.reconnect()         its packets vanish, and arrive again
    host.bytes_sent()                    through its link so far
    host.kill(), host.boot()             all its processes die at once; `cut` first for silence
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import DEADLINE, Gpurun, call
from scripts.processes import all_pids, children_of, environment_of, read_proc, wait_until

HOME = Path("/tmp/home")
LIBC = ctypes.CDLL(None, use_errno=True)

# Its arguments are the host name, the private /tmp, the bed's /etc, and the paths in the real /tmp
# that stay visible. PID 1 lives as long as its standard input, and all else as long as PID 1.
BOOT = """
set -eu
name=$1 tmp=$2 etc=$3
shift 3
hostname "$name"
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
for file in "$etc"/*; do mount --bind "$file" "/etc/${file##*/}"; done
for path; do mount --rbind "$path" "$tmp${path#/tmp}"; done
mount --rbind "$tmp" /tmp
echo up
exec catatonit -- cat
"""
UNSHARE = "unshare --net --uts --ipc --mount --pid --fork --kill-child --mount-proc"


@dataclass
class Process:
    pid: int  # as the test sees it
    words: list

    @property
    def environment(self):
        return environment_of(self.pid)


def join(pid, kind):
    with Path(f"/proc/{pid}/ns/{kind}").open() as namespace:
        if LIBC.setns(namespace.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), f"cannot join the {kind} namespace of {pid}")


@contextlib.contextmanager
def children_beside(pid):
    """Children that start meanwhile are in the PID namespace of `pid`."""
    join(pid, "pid")
    try:
        yield
    finally:
        join("self", "pid")


class Machine:
    def __init__(self, bed, name, number):
        self.name = name
        self.address = f"10.77.0.{number}"
        self.pid = None  # of its PID 1; None while it is dead
        self._bed = bed
        self._mac = f"02:00:00:00:77:{number:02x}"
        self._tmp = bed.scratch / "machines" / name
        self._environment = {}
        self._services = {}
        self._daemons = []
        self._children = []
        self._holder = None

    def outside(self, path):
        return self._tmp / Path(path).relative_to("/tmp")

    @property
    def environment(self):
        return os.environ | {"HOME": str(HOME), "PWD": str(HOME)} | self._environment

    def set_environment(self, **variables):
        self._environment |= variables
        lines = [f"{name}={value}\n" for name, value in self._environment.items()]
        self.outside(HOME / ".ssh/environment").write_text("".join(lines))

    def simulate(self, cards, **options):
        """Gives it simulated GPUs. The arguments are those of `Gpurun.simulate`."""
        printer = Gpurun(self._bed.program, self._tmp).simulate(cards, **options)
        printer.program = "env"
        lines = printer.run("-0").stdout.split("\0")
        variables = dict(line.split("=", 1) for line in lines if line)
        ours = ("GPURUN_SIMULATED_", "GPURUN_CUDA_LIBRARY_PATH", "LD_LIBRARY_PATH")
        del self._environment["CUDA_VISIBLE_DEVICES"]
        self.set_environment(GPURUN_SIMULATED_NETWORK=str(self._bed.shared))
        self.set_environment(**{k: v for k, v in variables.items() if k.startswith(ours)})

    def start(self, *words, cwd=HOME, **options):
        """A `subprocess.Popen` that is the command itself, so that signals reach it."""

        def enter():
            for kind in ("net", "uts", "ipc", "mnt"):
                join(self.pid, kind)
            os.chdir(cwd)

        defaults = {"env": self.environment, "stdin": subprocess.DEVNULL}
        defaults |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults |= {"text": True, "errors": "replace", "start_new_session": True}
        with children_beside(self.pid):
            words = list(map(str, words))
            process = subprocess.Popen(words, preexec_fn=enter, **(defaults | options))
        self._children.append(process)
        return process

    def run(self, *words, expect=0, **options):
        """Returns the command's output. `expect` is its exit code, or None for any."""
        process = self.start(*words, **options)
        stdout, stderr = process.communicate(timeout=DEADLINE)
        assert expect in (None, process.returncode), f"{words} on {self.name}:\n{stdout}{stderr}"
        return stdout

    def serve(self, name, *words):
        """Runs a daemon in the foreground, now and after each boot. It logs to /tmp/NAME.log."""
        self._services[name] = words
        with self.outside(f"/tmp/{name}.log").open("a") as log:
            env = {"PATH": os.environ["PATH"] + ":/usr/sbin"}
            self._daemons.append(self.start(*words, env=env, stdout=log, stderr=log).pid)

    def adopt_processes(self):
        """Counts what runs there now among its daemons."""
        self._daemons += [process.pid for process in self.processes()]

    def processes(self):
        namespace = Path(f"/proc/{self.pid}/ns/pid").readlink()
        found = []
        for pid in set(all_pids()) - {self.pid, *self._daemons}:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/ns/pid").readlink() == namespace:
                    line = read_proc(pid, "cmdline").rstrip("\0")
                    if line:
                        found.append(Process(pid, line.split("\0")))
        return found

    def agent(self):
        return next(each for each in self.processes() if each.words[1:] == ["agent"])

    def trainers(self):
        return [each for each in self.processes() if each.words[0].endswith("gpurun-trainer")]

    def shared_memory(self):
        """The names in its /dev/shm."""
        return [path.name for path in Path(f"/proc/{self.pid}/root/dev/shm").iterdir()]

    def cut(self):
        self._bed.hub.ip(f"link set {self.name} nomaster")

    def reconnect(self):
        self._bed.hub.ip(f"link set {self.name} master eth0")
        for machine in self._bed.machines:
            if machine.pid:
                machine.ip("neighbour flush all")

    def shape(self, device, gigabits):
        """Limits what leaves by `device` to so many Gbit/s. 0 lifts the limit."""
        words = ["nsenter", f"--target={self.pid}", "--net", "tc", "qdisc"]
        if not gigabits:
            call(*words, "delete", "dev", device, "root", expect=None)
            return
        # A link that was idle may send 0.2 ms' worth at once, or two of TCP's largest segments.
        burst = max(round(gigabits * 25_000), 1 << 17)
        limits = f"tbf rate {gigabits * 1000:.0f}mbit burst {burst} latency 50ms"
        call(*words, "replace", "dev", device, "root", *limits.split())

    def bytes_sent(self):
        return int(
            Path(f"/proc/{self.pid}/root/sys/class/net/eth0/statistics/tx_bytes").read_text()
        )

    def ip(self, *commands, check=True):
        words = ["nsenter", f"--target={self.pid}", "--net", "ip", "-batch", "-"]
        call(*words, input="\n".join(commands), expect=0 if check else None)

    def kill(self):
        if self.pid is None:
            return
        os.kill(self.pid, signal.SIGKILL)
        self.pid = None
        # A PID namespace ends only when all its processes have been waited for.
        for process in [*self._children, self._holder]:
            process.wait(DEADLINE)
        self._holder.communicate()
        self._children = []
        if self is not self._bed.hub:
            self._bed.hub.ip(f"link delete {self.name}", check=False)

    def boot(self):
        """Its files are as it left them, but for /run, /dev/shm and those of Slurm's PMIx."""
        hub = self._bed.hub
        visible = [path for path in self._bed.visible if path.is_relative_to("/tmp")]
        for path in [HOME / ".ssh", *visible]:
            self.outside(path).mkdir(parents=True, exist_ok=True)
        self._tmp.chmod(0o1777)
        # A real boot clears /tmp. These would fail a requeued job's step of the same number.
        for stale in self._tmp.glob("spmix_appdir_*"):
            shutil.rmtree(stale)
        words = [*UNSHARE.split(), "sh", "-c", BOOT, "boot", self.name, self._tmp, self._bed.etc]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # The hosts end with the hub, and the bed's janitor waits for that.
        with contextlib.nullcontext() if self is hub else children_beside(hub.pid):
            self._holder = subprocess.Popen(
                [*words, *visible],
                cwd="/",
                text=True,
                start_new_session=True,
                pass_fds=[self._bed.lifeline],
                **pipes,
            )
        answer = self._holder.stdout.readline()
        assert answer == "up\n", f"{self.name} does not boot: {answer}"
        (self.pid,) = children_of(self._holder.pid)
        self._daemons = wait_until(lambda: children_of(self.pid), f"PID 1 on {self.name}")
        hub._daemons.append(self._holder.pid)
        self._plug_in()
        for name, service in self._services.items():
            self.serve(name, *service)

    def reset(self):
        """Makes it as new: alive and connected, with no process, cache or variable of a test."""
        if self.pid is None:
            self.boot()
        for process in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        if self is not self._bed.hub:
            self.reconnect()
        for name in self.shared_memory():
            # With all its processes killed at once, nobody has removed an agent's folder.
            left = Path(f"/proc/{self.pid}/root/dev/shm/{name}")
            shutil.rmtree(left, ignore_errors=True)
            left.unlink(missing_ok=True)
        shutil.rmtree(self.outside(HOME / ".cache"), ignore_errors=True)
        self._environment = {}
        self.set_environment(
            CUDA_VISIBLE_DEVICES="",
            XDG_CACHE_HOME=str(HOME / ".cache"),
            OMP_WAIT_POLICY="passive",
            NO_COLOR="1",
        )
        wait_until(self._listens, f"sshd on {self.name}")

    def _listens(self):
        return ":0016 00000000:0000 0A" in Path(f"/proc/{self.pid}/net/tcp").read_text()

    def _plug_in(self):
        hub = self._bed.hub
        if self is hub:
            self.ip(f"link add eth0 address {self._mac} type bridge")
        else:
            # As Docker leaves it: the same address on every host, and listed first.
            self.ip("link add docker0 up type bridge", "address add 172.17.0.1/16 dev docker0")
            far_end = f"name eth0 address {self._mac} netns {self.pid}"
            hub.ip(f"link add {self.name} up master eth0 type veth peer {far_end}")
        self.ip("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up")
