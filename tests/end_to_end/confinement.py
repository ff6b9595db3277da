"""A memory cgroup and a mount namespace of a test's own. Where it may have none, it is skipped."""

import contextlib
import os
from pathlib import Path

import pytest

from harness import call
from scripts.processes import wait_until


def own_memory_group():
    """This process's folder in the cgroup hierarchy that limits memory, and that limit's file."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    groups = {controllers: path.lstrip("/") for _, controllers, path in lines}
    if "memory" in groups:
        return Path("/sys/fs/cgroup/memory") / groups["memory"], "memory.limit_in_bytes"
    return Path("/sys/fs/cgroup") / groups.get("", ""), "memory.max"


@contextlib.contextmanager
def memory_group(size):
    """A cgroup within this process's own, of `size` bytes and no swap. Calling it joins it."""
    parent, limit = own_memory_group()
    group = parent / f"gpurun-test-{os.getpid()}"
    try:
        group.mkdir()
        (group / limit).write_text(str(size))
    except OSError as error:
        with contextlib.suppress(OSError):
            group.rmdir()
        pytest.skip(f"a memory cgroup cannot be made here: {error}")
    for name in ("memory.swap.max", "memory.swappiness"):
        with contextlib.suppress(OSError):
            (group / name).write_text("0")
    try:
        yield lambda: (group / "cgroup.procs").write_text("0")
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "empty cgroup")
        group.rmdir()


def with_own_mounts(script):
    """The start of a command that runs a shell script in a mount namespace, with the rest as $@."""
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    trial = call("env", *unshare, "mount", "-t", "tmpfs", "none", "/tmp", expect=None)
    if trial.code != 0:
        pytest.skip(f"this user cannot mount file systems in a namespace: {trial.stderr.strip()}")
    return [*unshare, "sh", "-c", script, "sh"]
