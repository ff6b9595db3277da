"""The command lines of gpurun and torchrun, for the scripts, the benchmarks and the tests."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GPURUN = Path(os.environ.get("GPURUN_BIN") or ROOT / "build/bin/gpurun").resolve()
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def settings(*pairs: str) -> list[str]:
    return [word for pair in pairs for word in ("--set", pair)]


def torchrun_on_loopback(workers: int, logs: Path) -> list[str]:
    """It and its workers meet on a free port, whatever this host's name resolves to."""
    return [
        *("env", "GLOO_SOCKET_IFNAME=lo", *TORCHRUN),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        *(f"--nproc-per-node={workers}", f"--log-dir={logs}"),
    ]
