"""Copies programs together with the shared libraries that a bare host lacks."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from scripts.gpu_check.outcome import Failure

# These must match the host's loader, so they stay behind.
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl))\.so\.\d+")


def output_of(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"{command[0]} did not end within a minute") from None
    if done.returncode != 0:
        raise Failure(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def libraries_of(files: Iterable[Path]) -> dict[str, Path]:
    """All that the files load, directly or not, by the name that they ask for."""
    libraries = {}
    for name, path in re.findall(r"^\t(\S+) => (.*?)(?: \(0x.*)?$", output_of("ldd", *files), re.M):
        if path == "not found":
            raise Failure(f"{name} is not installed; run scripts/setup --tests")
        if not GLIBC.fullmatch(Path(name).name):
            libraries[name] = Path(path)
    return libraries


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def copy_stripped(source: Path, target: Path) -> None:
    copy(source, target)
    output_of("strip", target)
