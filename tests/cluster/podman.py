"""A podman with a store of its own, a base image of this machine's release, and gpurun's image.

Nothing is pulled. Every session builds the image from the checkout as it is, which takes little
time because the compiler in it reads this machine's ccache. GPURUN_IMAGE_STORE names a folder in
which the images and their layers outlast the session.
"""

import contextlib
import functools
import json
import os
import platform
import shutil
import tempfile
from pathlib import Path

from harness import DEADLINE, call
from scripts.commands import ROOT

BASE = "localhost/base"
IMAGE = "localhost/gpurun"
COMPAT_LIBRARY = "/usr/local/cuda-12.8/compat/libcuda.so.570.124.06"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
BUILD_DEADLINE = 1500  # seconds
APT_SOURCES = ["sources.list.d/debian.sources", "sources.list.d/ubuntu.sources", "sources.list"]

# runc, since crun refuses hybrid cgroups; ulimits, since podman's may exceed the machine's.
SETTINGS = """
[containers]
cgroups = "no-conmon"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
netns = "none"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
pull_policy = "never"
runtime = "runc"
tmp_dir = {state}
"""
STORAGE = """
[storage]
driver = "overlay"
graphroot = {images}
runroot = {running}
"""


def obstacle():
    if os.geteuid() != 0:
        return "limits on a container need root"
    tools = ("podman", "buildah", "runc", "mmdebstrap", "ccache")
    missing = [tool for tool in tools if not shutil.which(tool)]
    return missing and f"{', '.join(missing)} not installed: run scripts/setup --cluster"


def werror_of(build):
    """The option of CMake with which another build finds this one's objects in ccache."""
    strict = "GPURUN_WERROR:BOOL=ON" in (build / "CMakeCache.txt").read_text()
    return f"-DGPURUN_WERROR={'ON' if strict else 'OFF'}"


class Podman:
    def __init__(self, build):
        self.build = build
        self._kept = os.environ.get("GPURUN_IMAGE_STORE")
        self._folder = Path(self._kept or tempfile.mkdtemp(prefix="gpurun-podman-")).resolve()
        self._folder.mkdir(exist_ok=True)
        # It is relative, so that the containers stay within this process's own limits.
        self._cgroup = f"gpurun-test-{os.getpid()}"
        self._env = os.environ | {"TMPDIR": str(self._folder)}
        places = {
            key: json.dumps(str(self._folder / key)) for key in ("state", "images", "running")
        }
        for variable, text in {
            "CONTAINERS_CONF": SETTINGS,
            "CONTAINERS_STORAGE_CONF": STORAGE,
        }.items():
            self._env[variable] = str(self._folder / variable.lower())
            Path(self._env[variable]).write_text(text.format(**places))

    def __call__(self, *words, expect=0, deadline=DEADLINE):
        return self._run("podman", *words, expect=expect, deadline=deadline)

    def run(self, *words, expect=0, deadline=DEADLINE):
        """`podman run`. The container ends by itself, even if the tests are killed."""
        options = [f"--cgroup-parent={self._cgroup}", f"--timeout={2 * deadline}"]
        return self("run", *options, *words, expect=expect, deadline=deadline)

    @functools.cached_property
    def base(self):
        if self("image", "exists", BASE, expect=None).code == 0:
            return BASE
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        sources = next(path for name in APT_SOURCES if (path := Path("/etc/apt", name)).exists())
        archive = self._folder / "base.tar"
        # As far as the archive still has them, this machine's versions: an update of the C
        # library's headers would make all of the ccache useless.
        pin = "Package: ${Package}\\nPin: version ${Version}\\nPin-Priority: 990\\n\\n"
        pins = self._run("dpkg-query", "--show", f"--showformat={pin}").stdout
        (self._folder / "pins").write_text(pins)
        options = [
            *("--variant=minbase", "--dpkgopt=force-unsafe-io"),
            '--setup-hook=install -D -m 644 pins "$1/etc/apt/preferences.d/pins"',
            # What NVIDIA's images have that decides whether a container starts.
            f'--customize-hook=install -D /dev/null "$1{COMPAT_LIBRARY}"',
        ]
        self._run("mmdebstrap", *options, release, archive, sources, deadline=BUILD_DEADLINE)
        # ccache tells locales apart.
        names = ("LANG", "LC_ALL", "LC_CTYPE", "LC_MESSAGES")
        variables = {name: os.environ[name] for name in names if name in os.environ}
        variables |= {"CCACHE_DIR": "/ccache", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        variables["NVIDIA_REQUIRE_CUDA"] = "cuda>=12.8"
        changes = [f"--change=ENV {name}={value}" for name, value in variables.items()]
        self("import", *changes, archive, BASE)
        archive.unlink()
        return BASE

    @functools.cached_property
    def image(self):
        cache = Path(self._run("ccache", "--get-config", "cache_dir").stdout.strip())
        cache.mkdir(parents=True, exist_ok=True)
        self._run(
            *("buildah", "build", "--isolation=chroot", "--pull-never", "--network=host"),
            *(f"--layers={bool(self._kept)}", f"--volume={cache}:/ccache"),
            *(f"--build-arg={stage}_IMAGE={self.base}" for stage in ("BUILD", "RUNTIME")),
            f"--build-arg=CMAKE_OPTIONS={werror_of(self.build)}",
            # This machine may trust a proxy for PyPI that the base does not.
            *(f"--volume={CERTIFICATES}:/host.crt:ro", "--build-arg=PIP_CERT=/host.crt"),
            *("--file", ROOT / "docker/Dockerfile", "--tag", IMAGE, ROOT),
            deadline=BUILD_DEADLINE,
        )
        return IMAGE

    def reset(self):
        self("rm", "--all", "--force", "--time=0")

    def close(self):
        self.reset()
        if not self._kept:
            self._run("buildah", "rm", "--all")
            self._run("umount", "--quiet", self._folder / "images/overlay", expect=None)
            shutil.rmtree(self._folder)
        for group in Path("/sys/fs/cgroup").rglob(self._cgroup):
            with contextlib.suppress(OSError):
                group.rmdir()

    def _run(self, *words, expect=0, deadline=DEADLINE):
        # After a kill for want of memory, podman leaves a file in its current folder.
        return call(*words, expect=expect, deadline=deadline, cwd=self._folder, env=self._env)
