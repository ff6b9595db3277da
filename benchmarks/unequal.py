"""Makes a copy of gpurun whose second CPU worker is slower than its first."""

import os
import shutil
from pathlib import Path


def with_slow_worker(program: Path, folder: Path, niceness: int = 0) -> Path:
    """Rank 1 shares its core with a busy loop, and so at niceness 0 has half of its speed."""
    copy = folder / "bin"
    shutil.copytree(program.parent, copy)
    (copy / "gpurun-trainer").rename(copy / "trainer")
    first, second = sorted(os.sched_getaffinity(0))[:2]
    (copy / "gpurun-trainer").write_text(f"""#!/bin/sh
[ "$GPURUN_RANK" = 1 ] || exec taskset -c {first} {copy}/trainer
taskset -c {second} sh -c 'while :; do :; done' >/dev/null 2>&1 &
exec taskset -c {second} nice -n {niceness} {copy}/trainer
""")
    (copy / "gpurun-trainer").chmod(0o755)
    return copy / program.name
