"""Chooses what clang-tidy is run on, for scripts/lint.

usage: tidy_units.py BUILD FOLDER FILE...
Prints the units that cover the files, and writes their compile_commands.json into FOLDER.
"""

import json
import re
import sys
from pathlib import Path

KERNELS = Path("trainer/backend/cuda/kernels")
DATABASE = "compile_commands.json"
# Settings of GCC's optimiser, some of which clang refuses.
GCC_ONLY = re.compile(r" (-f(no-)?tree-|--param=)\S+")


def units_for(file: Path, built: set[Path]) -> set[Path]:
    """Empty where this configuration leaves the file out, so that its flags are unknown."""
    if file.is_relative_to(KERNELS):
        # Their dialect has a meaning for clang-tidy only in the simulated driver.
        return {KERNELS / "kernels.cu"} & built
    if file.suffix == ".h":
        beside = set(file.parent.glob("*.cpp"))
        return {file} if beside & built or not beside else set()
    return {file} & built


def main() -> None:
    build, folder, *files = map(Path, sys.argv[1:])
    # A source that is built for several targets is checked once.
    commands = {
        Path(entry["file"]).resolve(): entry | {"command": GCC_ONLY.sub("", entry["command"])}
        for entry in reversed(json.loads((build / DATABASE).read_text()))
    }
    (folder / DATABASE).write_text(json.dumps(list(commands.values())))
    root = Path.cwd()
    built = {path.relative_to(root) for path in commands if path.is_relative_to(root)}
    built = {path for path in built if not path.resolve().is_relative_to(build)}

    units = {file: units_for(file, built) for file in files}
    if skipped := sorted({str(file.parent) for file in files if not units[file]}):
        print(f"clang-tidy skips what is not built here, in {', '.join(skipped)}", file=sys.stderr)
    for unit in sorted(set[Path]().union(*units.values())):
        print(unit)


if __name__ == "__main__":
    main()
