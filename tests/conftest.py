"""Fixtures for running the built program as a user would."""

import os
from pathlib import Path

import pytest

from harness import ROOT, Gpurun


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that take minutes")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="takes minutes: scripts/test --full"))


@pytest.fixture(scope="session")
def program():
    path = Path(os.environ.get("GPURUN_BIN", ROOT / "build/bin/gpurun")).resolve()
    if not path.is_file():
        pytest.exit(f"{path} does not exist: run scripts/setup, or set GPURUN_BIN", returncode=1)
    return path


@pytest.fixture
def gpurun(program, tmp_path):
    """The program, with a current folder and a cache of its own."""
    runner = Gpurun(program, tmp_path)
    yield runner
    runner.close()


@pytest.fixture
def shared():
    """The folder of public data and reference jobs beside the checkout."""
    path = ROOT.parent / "shared"
    if not (path / "jobs").is_dir():
        pytest.skip(f"the public data sets are not at {path}")
    return path
