"""What a terminal and a log are shown: progress, colour, more and less detail, usage and help."""

import errno
import os
import pty
import re

import pytest

from scripts.commands import settings
from scripts.watched_run import write_points


@pytest.fixture
def job(gpurun):
    data = {"train": write_points(gpurun.folder / "table.csv"), "target": "y"}
    return gpurun.write_job({"data": data, "train": {"epochs": 3, "batch_size": 16}})


def on_a_terminal(gpurun, *arguments, **variables):
    environment = {k: v for k, v in gpurun.env.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    screen, terminal = pty.openpty()
    process = gpurun.start(*arguments, stderr=terminal, env=environment | variables)
    os.close(terminal)
    shown = b""
    try:
        while piece := os.read(screen, 4096):
            shown += piece
    except OSError as error:
        if error.errno != errno.EIO:  # Which is how a terminal ends.
            raise
    os.close(screen)
    gpurun.finish(process, expect=None)
    return shown.decode()


def test_a_terminal_gets_a_bar_and_a_log_plain_lines(gpurun, job):
    shown = on_a_terminal(gpurun, job)
    assert re.search(r"\r\x1b\[K\[#+-*\] \d+% step \d+, loss .* rows/s, .* left", shown)
    del gpurun.env["NO_COLOR"]
    logged = gpurun.finish(gpurun.start(job, text=False, errors=None)).stderr
    assert b"epoch 3/3: train loss" in logged
    assert not re.search(rb"[\r\x1b]", logged)


def test_no_color_is_honoured(gpurun):
    assert "\x1b[1;31merror:" in on_a_terminal(gpurun, "absent.yaml")
    assert "\x1b" not in on_a_terminal(gpurun, "absent.yaml", NO_COLOR="1")


def test_users_text_cannot_steer_the_terminal(gpurun, job):
    table = gpurun.folder / "table.csv"
    table.write_text(table.read_text().replace("up", "\x1b[2Jup").replace("a,b", "a,\x1b]0;b\x07"))
    run = gpurun.train(job)
    assert "\\x1b[2Jup" in run.stdout
    assert "\x1b" not in run.stdout + run.stderr
    assert "\x1b[2Jup" in run.summary["data"]["classes"]


def test_quiet_keeps_the_fallback_and_verbose_adds_the_logs(gpurun, job):
    quiet = gpurun.run(job, "--quiet")
    assert quiet.stderr.startswith("Device: the CPU, with ")
    assert "epoch" not in quiet.stderr
    assert "accuracy" in quiet.stdout
    assert gpurun.run("-q", job, *settings("resources.device=cpu")).stderr == ""
    assert "[rank 1] " in gpurun.run(job, "-v", *settings("resources.workers=2")).stderr


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["no-such-command"],
        ["run"],
        ["job.yaml", "--resume", "--fresh"],
        ["stop"],
        ["stop", "absent"],
        ["status", "absent"],
        ["job.yaml", "job.yaml"],
        ["job.yaml", "--set"],
        ["job.yaml", "--output", ""],
        ["job.yaml", "--quiet", "--verbose"],
        ["plan", "job.yaml", "--fresh"],
        ["agent", "--keep-rank"],
    ],
)
def test_bad_usage_exits_2_with_a_remedy(gpurun, job, words):
    run = gpurun.run(*words, expect=2)
    assert re.fullmatch(r"error: .+\n  fix: .+\n", run.stderr)
    assert run.stdout == ""
    assert not (gpurun.folder / "runs").exists()


def test_help_and_version_go_to_standard_output(gpurun):
    assert re.fullmatch(r"gpurun \d+\.\d+\.\d+\n", gpurun.run("--version").stdout)
    commands = gpurun.run("--help").stdout
    assert "plan" in commands
    assert "agent" not in commands
    options = gpurun.run("run", "--help").stdout
    assert "--output" in options and "Excludes" not in options


def test_help_is_also_a_word(gpurun):
    assert gpurun.run("help").stdout == gpurun.run("--help").stdout
    assert "--device auto|gpu|cpu" in gpurun.run("help", "predict").stdout
    assert "gpurun JOB" in gpurun.run("train", "job.yaml", expect=2).stderr
