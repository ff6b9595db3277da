"""What NVIDIA's assembler makes of the kernels. None of this code is run."""

import importlib.metadata
import re
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import call

LEAST_MULTIPLY_ADDS = 0.75
MATMULS = [f"matmul_{tile}_{kind}" for tile in ("large", "small") for kind in ("f32", "bf16")]
INSTRUCTION = re.compile(r"\s+/\*\w+\*/\s+(?:@!?U?P\w+\s+)?([A-Z]\w+)(?:.*`\((\.L\w+)\))?")


def tool_of(package, name):
    try:
        files = importlib.metadata.files(package)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"this Python lacks {package}")
    return next(file.locate() for file in files if file.name == name)


def image_of(program, name, compiler):
    path = program.parents[1] / "trainer" / name
    if not path.is_file():
        pytest.skip(f"this build was made without {compiler}")
    return path


def targets_of(ptxas):
    return {int(number) for number in re.findall(r"'sm_(\d+)'", call(ptxas, "--help").stdout)}


@pytest.fixture(scope="module")
def ptx(program):
    return image_of(program, "kernels.ptx", "clang")


@pytest.fixture(scope="module")
def assemblers(program):
    """By target, the toolkit's ptxas, or else that of CUDA 12."""
    found = [tool_of("nvidia-cuda-nvcc-cu12", "ptxas")]
    cache = (program.parents[1] / "CMakeCache.txt").read_text()
    if nvcc := re.search(r"^GPURUN_WORKING_NVCC:\w+=(.+)$", cache, re.MULTILINE):
        found.append(Path(nvcc[1]).resolve().with_name("ptxas"))
    return {target: ptxas for ptxas in found for target in targets_of(ptxas)}


def runs_on(kernel, target):
    return not (kernel.endswith("bf16") and target < 80) and not (
        "large" in kernel and target <= 30
    )


def spilling_kernels(report, target):
    """From what `ptxas -v` says. A stack frame counts too, since it is as slow."""
    pattern = r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores"
    found = re.findall(pattern, report)
    assert set(MATMULS) <= {name for name, _, _ in found}
    return [name for name, *sizes in found if sizes != ["0", "0"] and runs_on(name, target)]


def disassemble(cubin):
    """Each kernel's lines."""
    text = call(tool_of("nvidia-cuda-nvdisasm", "nvdisasm"), "--print-code", cubin).stdout
    _, *parts = re.split(r"^\.text\.(\w+):$", text, flags=re.MULTILINE)
    return {name: code.splitlines() for name, code in zip(parts[::2], parts[1::2], strict=True)}


def multiplying_loop(lines):
    """Counts the instructions from the label of the loop with the most multiply-adds to its branch.

    It is a whole step of k, with the loads, the barrier and the bookkeeping.
    """
    operations, labels, loops = [], {}, []
    for line in lines:
        if line.startswith(".L"):
            labels[line.rstrip(":")] = len(operations)
        elif match := INSTRUCTION.match(line):
            operations.append(match[1])
            if match[1] == "BRA" and match[2] in labels:
                loops.append(Counter(operations[labels[match[2]] :]))
    return max(loops, key=lambda loop: loop["FFMA"])


def assert_mostly_multiply_adds(kernels, target):
    for name in MATMULS:
        loop = multiplying_loop(kernels[name])
        assert loop["LDG"] == 8, loop
        if runs_on(name, target):
            assert loop["FFMA"] / loop.total() >= LEAST_MULTIPLY_ADDS, (name, target, loop)


def test_every_target_accepts_the_portable_ptx(ptx, assemblers, tmp_path):
    """Every instruction is checked, although for speed only one kernel is translated."""
    assert {52, 61, 75, 86, 90} <= set(assemblers)
    for target, ptxas in assemblers.items():
        call(ptxas, "--entry=loss", f"-arch=sm_{target}", ptx, "-o", tmp_path / "kernels.cubin")


def check_portable_ptx(ptx, ptxas, target, folder):
    cubin = folder / "kernels.cubin"
    report = call(ptxas, "-v", f"-arch=sm_{target}", ptx, "-o", cubin).stderr
    assert spilling_kernels(report, target) == [], target
    if target >= 75:  # nvdisasm has dropped the others.
        assert_mostly_multiply_adds(disassemble(cubin), target)


@pytest.mark.parametrize("target", [61, 86])
def test_the_portable_ptx_keeps_to_registers(ptx, assemblers, tmp_path, target):
    check_portable_ptx(ptx, assemblers[target], target, tmp_path)


@pytest.mark.full
def test_it_assembles_and_does_so_for_every_target(ptx, assemblers, tmp_path):
    for target, ptxas in assemblers.items():
        check_portable_ptx(ptx, ptxas, target, tmp_path)


def test_what_a_grid_k1_runs_fits_its_63_registers(ptx, assemblers, tmp_path):
    """No current assembler knows that card, so the oldest target is held to its limit."""
    bounds = r"\.maxntid.*\n(\.minnctapersm.*\n)?"
    (tmp_path / "k1.ptx").write_text(re.sub(bounds, ".maxnreg 63\n", ptx.read_text()))
    target = min(assemblers)
    options = ["-v", f"-arch=sm_{target}", "-o", tmp_path / "k1.cubin"]
    report = call(assemblers[target], *options, tmp_path / "k1.ptx").stderr
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) <= 63
    assert spilling_kernels(report, 30) == []


def machine_code_in(fatbin):
    """By target, for the entries of kind 2; those of kind 1 are PTX."""
    data = fatbin.read_bytes()
    _, _, at, size = struct.unpack_from("<IHHQ", data)
    end, found = at + size, {}
    while at < end:
        kind, _, header, length, _, _, _, _, target = struct.unpack_from("<HHIQIIHHI", data, at)
        if kind == 2:
            found[target] = data[at + header : at + header + length]
        at += header + length
    return found


@pytest.mark.parametrize("few", [True, pytest.param(False, marks=pytest.mark.full)])
def test_the_machine_code_keeps_to_registers_and_mostly_multiplies(program, tmp_path, few):
    images = machine_code_in(image_of(program, "kernels.fatbin", "nvcc"))
    assert images
    for target in ({86, 90} & set(images) or images) if few else images:
        (tmp_path / "kernels.cubin").write_bytes(images[target])
        kernels = disassemble(tmp_path / "kernels.cubin")
        for name, lines in kernels.items():
            spills = [line for line in lines if re.search(r"\b(STL|LDL)\b", line)]
            assert not (spills and runs_on(name, target)), (name, target)
        assert_mostly_multiply_adds(kernels, target)
