"""The folders depend on each other only as their CMake targets say."""

import functools
import re
from collections import defaultdict
from pathlib import PurePosixPath

from scripts.commands import ROOT

TOPS = ("common", "runner", "trainer")
# The start of a vendor's header, and the folders that wrap it.
VENDORS = {
    "mpi.h": "trainer/comm",
    "oneapi/": "trainer/backend/cpu",
    "nvtx3/": "trainer/backend/cuda",
    "hwloc.h": "runner/devices",
    "nettle/": "runner/supervise trainer/pretrained",
    "curl/": "trainer/pretrained",
    "CLI/": "runner/cli",
    "yaml-cpp/": "common/schema",
    "png.h": "trainer/data",
    "jpeglib.h": "trainer/data",
    "webp/": "trainer/data",
    "tiffio.h": "trainer/data",
    "zip.h": "trainer/data",
    "expat.h": "trainer/data",
    "zlib.h": "trainer/data",
    "pcre2.h": "trainer/data/tokenizers/subword",
}
# What the probe answers, in headers that need no library.
PROBE_ANSWERS = {"trainer/probe/messages.h", "trainer/backend/cuda/api/driver.h"}


def libraries():
    """By folder: those of the project that it links directly."""
    folders, links = {}, {}
    for file in (file for top in TOPS for file in (ROOT / top).rglob("CMakeLists.txt")):
        rows = re.findall(r"gpurun_\w*library\((\w+) ([\w/.]+)([^)]*)\)", file.read_text())
        for name, folder, rest in rows:
            folders[name] = str(file.parent.relative_to(ROOT) / folder)
            links[name] = re.findall(r"gpurun_(\w+)", rest)
    return {folders[name]: {folders[other] for other in links[name]} for name in folders}


LIBRARIES = libraries()


def library_of(path):
    return next(str(above) for above in PurePosixPath(path).parents if str(above) in LIBRARIES)


@functools.cache
def reach_of(library):
    return {library}.union(*(reach_of(other) for other in LIBRARIES[library]))


@functools.cache
def includes():
    return [
        (str(source.relative_to(ROOT)), header)
        for top in TOPS
        for source in (ROOT / top).rglob("*.[ch]*")
        for header in re.findall(r'^#include ["<](.+?)[">]', source.read_text(), re.MULTILINE)
    ]


def test_a_folder_includes_only_what_it_links():
    strays = [
        (source, header)
        for source, header in includes()
        if header.partition("/")[0] in TOPS
        and not (source.startswith("runner/") and header in PROBE_ANSWERS)
        and library_of(header) not in reach_of(library_of(source))
    ]
    assert strays == []


def test_the_runner_links_no_back_end_and_the_trainer_no_runner():
    heavy = {"trainer/comm", "trainer/backend/cpu", "trainer/backend/cuda"}
    assert reach_of("runner/cli") & heavy == set()
    for library in LIBRARIES:
        if library.startswith("trainer/"):
            assert not any(other.startswith("runner/") for other in reach_of(library)), library


def test_a_change_to_an_operation_rebuilds_nothing_of_the_runner():
    included = defaultdict(set)
    for source, header in includes():
        included[source].add(header)
    seen = {source for source in included if source.startswith("runner/")}
    while new := set().union(*(included[source] for source in seen)) - seen:
        seen |= new
    assert "trainer/layers/network.h" in seen
    assert not {"trainer/graph/graph.h", "trainer/program/operations.h"} & seen


def test_a_vendors_headers_stay_in_the_folder_that_wraps_them():
    for start, folders in VENDORS.items():
        users = {library_of(source) for source, header in includes() if header.startswith(start)}
        assert users == set(folders.split()), start


def test_the_architecture_page_lists_every_folder():
    page = (ROOT / "docs/dev/architecture.md").read_text()
    listed = set(re.findall(r"^\| `((?:common|runner|trainer)/\w+)` \|", page, re.MULTILINE))
    assert listed == {"/".join(library.split("/")[:2]) for library in LIBRARIES}
