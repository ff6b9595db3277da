"""A data set four times the memory limit is prepared and trained within that limit."""

from pathlib import Path

import numpy as np
import pytest

from confinement import memory_group

LIMIT = 100_000_000  # bytes
ROWS, WIDTH = 100_000, 1000  # of float32


@pytest.fixture
def join_group():
    with memory_group(LIMIT) as join:
        yield join


def test_a_set_four_times_the_memory_limit_trains_and_waits_for_input(join_group, gpurun):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    holding = [mount for mount in mounts if gpurun.folder.is_relative_to(mount[1])]
    if max(reversed(holding), key=lambda mount: len(mount[1]))[2] == "tmpfs":
        pytest.skip(f"{gpurun.folder} is in memory, so nothing in it can be paged")
    random = np.random.default_rng(0)
    x = random.random((ROWS, WIDTH), dtype=np.float32) - 0.5
    np.save(gpurun.folder / "x.npy", x)
    np.save(gpurun.folder / "y.npy", (x[:, :8].sum(axis=1) > 0).astype(np.uint8))
    assert x.nbytes >= 4 * LIMIT
    job = {
        "data": {"train": {"inputs": "x.npy", "targets": "y.npy"}},
        "model": {"layers": [{"dense": {"units": 16, "activation": "relu"}}]},
        "train": {"epochs": 1},
    }
    try:
        limited = gpurun.folder / "limited"
        path = gpurun.write_job(job)
        gpurun.finish(gpurun.start("plan", path, preexec_fn=join_group))  # It prepares the data.
        run = gpurun.finish(gpurun.start(path, "--output", limited, preexec_fn=join_group))
        run.folder = limited
        free = gpurun.train(job)
    finally:
        for path in [gpurun.folder / "x.npy", *gpurun.folder.glob("cache/gpurun/*")]:
            path.unlink()

    assert "read from disk in every epoch" in run.stderr
    assert "read from disk" not in free.stderr
    assert run.summary["restarts"] == 0
    assert run.summary["validation"]["accuracy"] > 0.9
    assert run.summary["seconds"]["input"] > free.summary["seconds"]["input"]
    assert run.summary["verdict"]["bound_by"] == "input"
    assert "enough memory to hold the prepared data" in run.summary["verdict"]["advice"]
    assert run.weights_file.read_bytes() == free.weights_file.read_bytes()
