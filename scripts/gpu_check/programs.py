"""Finds the programs under test, in a build folder or in an unpacked bundle."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts.commands import ROOT
from scripts.gpu_check.outcome import Failure

# Within a build folder, and within a bundle's copy of one.
GPURUN = "bin/gpurun"
CONFORMANCE = "tests/cuda_conformance_tests"
PROGRAMS = (GPURUN, "bin/gpurun-trainer", "bin/gpurun-probe", CONFORMANCE)
# Only a bundle has this folder. Its scripts start the programs on the bundle's libraries, which
# would break the host's Python and tools if they were on everyone's path.
STARTERS = "start"
LIBRARY_PATH = "GPURUN_CUDA_LIBRARY_PATH"


@dataclass
class Programs:
    build: Path
    gpurun: Path
    conformance: Path
    variables: dict[str, str]


def pip_library_folders() -> list[Path]:
    """Where this Python keeps the CUDA libraries that came with PyTorch."""
    for site in sys.path:
        folders = sorted(Path(site).resolve().glob("nvidia/*/lib"))
        if any(any(folder.glob("libcublasLt.so.*")) for folder in folders):
            return folders
    return []


def find_programs() -> Programs:
    starters = ROOT / STARTERS
    if starters.is_dir():
        folders = [] if LIBRARY_PATH in os.environ else pip_library_folders()
        variables = {LIBRARY_PATH: ":".join(map(str, folders))} if folders else {}
        gpurun, conformance = (starters / Path(name).name for name in (GPURUN, CONFORMANCE))
        return Programs(ROOT / "build", gpurun, conformance, variables)

    build = Path(os.environ.get("GPURUN_BUILD_DIR") or ROOT / "build").resolve()
    for name in PROGRAMS:
        if not (build / name).is_file():
            raise Failure(f"{build / name} does not exist; scripts/setup --tests builds it")
    return Programs(build, build / GPURUN, build / CONFORMANCE, {})
