"""Chooses what clang-tidy is run on, and with which flags, for scripts/lint.

usage: tidy_units.py CLANG_TIDY BUILD FOLDER FILE...
Prints the units that cover the files, and writes their compile_commands.json into FOLDER.
"""

import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KERNELS = Path("trainer/backend/cuda/kernels")
DATABASE = "compile_commands.json"
# Settings of GCC's optimiser, some of which clang refuses.
GCC_ONLY = re.compile(r"-f(no-)?tree-|--param=")
COMMON_HEADERS = "scripts/tidy_headers.h"
# Precompiling them costs about what it saves on this many units.
WORTH_PRECOMPILING = 4

Flags = tuple[str, ...]


def units_for(file: Path, built: set[Path]) -> set[Path]:
    """Empty where this configuration leaves the file out, so that its flags are unknown."""
    if file.is_relative_to(KERNELS):
        # Their dialect has a meaning for clang-tidy only in the simulated driver.
        return {KERNELS / "kernels.cu"} & built
    if file.suffix == ".h":
        beside = set(file.parent.glob("*.cpp"))
        return {file} if beside & built or not beside else set()
    return {file} & built


def sources_in(unit: Path) -> list[Path]:
    """The build joins a folder's sources. Checking each alone finds a missing #include."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.+)"', unit.read_text())]


def read_flags(build: Path) -> dict[Path, Flags]:
    """Each source's flags, as clang takes them. One that is built twice has those of the first."""
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    # omp.h is GCC's, since each version of clang's own evicts the others. It gives the malloc
    # attribute an argument that clang refuses.
    extra = (f"-idirafter{gcc_headers}", "-D__malloc__(...)=__malloc__", "-Wno-everything")
    flags = {}
    for entry in reversed(json.loads((build / DATABASE).read_text())):
        words = shlex.split(entry["command"])
        kept = [word for word in words[1 : words.index("-o")] if not GCC_ONLY.match(word)]
        for source in sources_in(Path(entry["file"])):
            flags[source.resolve()] = (*kept, *extra)
    return flags


def precompile(clang: Path, flags: Flags, output: Path) -> Flags:
    """The flags that read the common headers from `output`, which it makes."""
    header = output.with_suffix(".h")
    text = Path(COMMON_HEADERS).read_text()
    is_test = any(flag.startswith("-DGTEST_") for flag in flags)
    header.write_text(text + "#include <gtest/gtest.h>\n" * is_test)
    options = ["-x", "c++-header", "-fpch-instantiate-templates"]
    subprocess.run([str(clang), *flags, *options, header, "-o", output], check=True)
    return (*flags, "-include-pch", str(output))


def share_headers(clang: Path, flags: dict[Path, Flags], folder: Path) -> dict[Path, Flags]:
    """New flags for those sources that have theirs in common with enough others."""
    alike = defaultdict(list)
    for source, own in flags.items():
        alike[own].append(source)
    groups = [own for own, sources in alike.items() if len(sources) >= WORTH_PRECOMPILING]
    with ThreadPoolExecutor() as pool:
        made = {
            own: pool.submit(precompile, clang, own, folder / f"{index}.pch")
            for index, own in enumerate(groups)
        }
    return {source: made[own].result() for own in groups for source in alike[own]}


def main() -> None:
    tidy, build, folder, *files = map(Path, sys.argv[1:])
    flags = read_flags(build)
    root = Path.cwd()
    built = {path.relative_to(root) for path in flags if path.is_relative_to(root)}
    built = {path for path in built if not path.resolve().is_relative_to(build)}

    units = {file: units_for(file, built) for file in files}
    if skipped := sorted({str(file.parent) for file in files if not units[file]}):
        print(f"clang-tidy skips what is not built here, in {', '.join(skipped)}", file=sys.stderr)
    chosen = sorted(set[Path]().union(*units.values()))

    # Only the compiler of clang-tidy's own build makes headers that it can read.
    clang = tidy.resolve().with_name("clang++")
    if clang.exists():
        sources = {root / unit: flags[root / unit] for unit in chosen if unit in built}
        flags |= share_headers(clang, sources, folder)
    commands = [
        {"directory": str(build), "file": str(source), "arguments": ["c++", *own, str(source)]}
        for source, own in flags.items()
    ]
    (folder / DATABASE).write_text(json.dumps(commands))
    for unit in chosen:
        print(unit)


if __name__ == "__main__":
    main()
