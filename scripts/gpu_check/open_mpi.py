"""Copies as much of Open MPI 4 as ranks on one host need. with-libraries.sh points it there."""

import re
import shutil
from pathlib import Path

from scripts.gpu_check.binaries import copy, libraries_of, output_of
from scripts.gpu_check.outcome import Failure

# Fabrics, monitoring, file I/O and OpenSHMEM, each of which would bring its own libraries.
UNNEEDED = re.compile(
    r"ucx|uct|ofi|psm|openib|usnic|netlink|monitoring|romio|ompio"
    r"|^mca_(fbtl|fcoll|fs|sharedfp|atomic|memheap|scoll|spml|sshmem)_"
)


def copy_help(source: Path, target: Path) -> None:
    """The texts of error messages."""
    for file in source.glob("help-*.txt"):
        copy(file, target / file.name)


def copy_open_mpi(root: Path) -> list[Path]:
    """Returns the originals of the programs and plugins, whose libraries the caller must copy."""
    orterun = shutil.which("orterun")
    if orterun is None or shutil.which("ompi_info") is None:
        raise Failure("a bundle needs Open MPI 4, but orterun and ompi_info are not both in PATH")
    listing = output_of("ompi_info", "--path", "all", "--parsable")
    paths = {key: Path(path) for key, path in re.findall(r"^path:(\w+):(.*)$", listing, re.M)}

    programs = [Path(orterun), paths["bindir"] / "orted"]
    for program in programs:
        copy(program, root / "bin" / program.name)
    (root / "bin/mpirun").symlink_to("orterun")
    plugins = [
        p for p in sorted(paths["pkglibdir"].glob("mca_*.so")) if not UNNEEDED.search(p.name)
    ]
    for plugin in plugins:
        copy(plugin, root / "lib/openmpi" / plugin.name)
    copy_help(paths["pkgdatadir"], root / "share/openmpi")

    # Distributions give PMIx a tree of its own.
    (root / "lib/pmix").mkdir()
    for name, library in libraries_of(plugins).items():
        if name.startswith("libpmix."):
            folder = library.resolve().parent
            for plugin in sorted(folder.glob("pmix/*.so")):
                copy(plugin, root / "lib/pmix" / plugin.name)
                plugins.append(plugin)
            copy_help(folder.parent / "share/pmix", root / "share/pmix")
    return programs + plugins
