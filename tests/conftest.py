"""Fixtures for running the built program as a user would."""

import signal
import uuid

import pytest

from harness import Gpurun
from scripts.commands import GPURUN, ROOT

TEST_DEADLINE, SLOW_TEST_DEADLINE = 600, 7200  # seconds


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that take minutes")


def pytest_configure():
    # Under nohup, gpurun would inherit SIGHUP as ignored and respect that. No handler is inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="takes minutes: add --full"))


@pytest.fixture(autouse=True)
def deadline(request):
    """Fails a test that is stuck in a wait without a deadline of its own, such as a read."""
    slow = any(request.node.get_closest_marker(name) for name in ("full", "builds"))
    seconds = SLOW_TEST_DEADLINE if slow else TEST_DEADLINE
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"the test still runs after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.fixture(autouse=True)
def own_leases(monkeypatch):
    """Tests run side by side on simulated GPUs of the same UUIDs, and must not queue for them."""
    monkeypatch.setenv("GPURUN_LEASE_SCOPE", uuid.uuid4().hex)


@pytest.fixture(scope="session")
def program():
    if not GPURUN.is_file():
        pytest.exit(f"{GPURUN} does not exist: run scripts/setup, or set GPURUN_BIN", returncode=1)
    return GPURUN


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
