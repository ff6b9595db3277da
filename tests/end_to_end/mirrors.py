"""rclone, its S3 server on the loopback, and what a mirror holds."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import RunFolder, call
from resumable import stateful_job
from scripts.commands import ROOT
from scripts.processes import wait_until

CURRENT_RCLONE = ROOT / ".tools/rclone/bin/rclone"
KEY, SECRET = "test-key", "test-secret-7f3a"


def find_rclone(which):
    """The `current` one, which can serve S3, or the `system`'s, which may be as old as 1.60."""
    path = CURRENT_RCLONE if which == "current" else shutil.which("rclone")
    if not path or not Path(path).exists():
        pytest.skip(f"there is no {which} rclone: run scripts/setup --rclone")
    return path


def use_rclone(gpurun, which="current", before=""):
    """Puts it first in PATH. `before` is shell code that runs ahead of each call."""
    script = gpurun.folder / "tools/rclone"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\n{before}\nexec "{find_rclone(which)}" "$@"\n')
    script.chmod(0o755)
    gpurun.env = {name: text for name, text in gpurun.env.items() if not is_for_a_cloud(name)}
    gpurun.env["PATH"] = f"{script.parent}{os.pathsep}{gpurun.env['PATH']}"
    gpurun.env["RCLONE_CONFIG"] = str(gpurun.folder / "rclone.conf")


def is_for_a_cloud(name):
    return name.startswith(("AWS_", "RCLONE_")) or name.lower().endswith("_proxy")


def name_s3_remote(gpurun, port):
    """From now on `store:` is the S3 server on that port of the loopback."""
    (gpurun.folder / "rclone.conf").write_text(
        f"[store]\ntype = s3\nprovider = Other\nendpoint = http://127.0.0.1:{port}\n"
        f"access_key_id = {KEY}\nsecret_access_key = {SECRET}\n"
    )


def start_s3(folder):
    """Serves the folders in `folder` as buckets. Returns the process and its port."""
    log = folder.with_suffix(".log")
    words = [find_rclone("current"), "serve", "s3", folder, "--addr", "127.0.0.1:0"]
    words += ["--auth-key", f"{KEY},{SECRET}", "--config", os.devnull]
    with log.open("w") as file:
        server = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *words], stderr=file)
    port = wait_until(lambda: re.search(r"127\.0\.0\.1:(\d+)", log.read_text()), "S3 server")
    return server, int(port[1])


def mirrored_job(gpurun, mirror="mirror", **train):
    """Its schedule is constant, so it can be made longer."""
    job = stateful_job(gpurun, **({"schedule": "constant"} | train))
    return job | {"checkpoint": {"every": "5 steps", "mirror": mirror}}


def copies(mirror, kind="*"):
    """Those that have a manifest, by run and then from the least far on."""
    found = [path.parent for path in mirror.rglob("manifest.json")]
    return sorted(path for path in found if path.match(f"{kind}-*"))


def step_of(copy):
    return int(copy.name.split("-")[1])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_whole(copy):
    files = json.loads((copy / "manifest.json").read_text())["files"]
    assert {name: (copy / name).stat().st_size for name in files} == {
        name: file["bytes"] for name, file in files.items()
    }


def lose_the_disk(gpurun, *more):
    call("rm", "-rf", "runs", "cache", *more, cwd=gpurun.folder)


def newest_run(gpurun):
    return RunFolder(gpurun.folder / "runs/job/latest")


def is_complete(folder):
    return json.loads((folder / "mirror.json").read_text())["complete"]
