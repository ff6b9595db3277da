"""One table in every format, by the programs that analysts save theirs with."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness import call

QUICK = {"train": {"epochs": 1}, "resources": {"device": "cpu", "threads": 1}}


def use_duckdb(gpurun):
    """requirements.txt puts it beside this Python."""
    gpurun.env["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
    if not shutil.which("duckdb", path=gpurun.env["PATH"]):
        pytest.skip("duckdb is not installed: install requirements.txt")


def orders(rows=120, seed=0):
    """Has a column of each type, with gaps. `weight` has the decimals that CSV leaves in doubt."""
    random = np.random.default_rng(seed)
    days = pd.to_timedelta(random.integers(0, 900, rows), unit="D")
    seconds = pd.to_timedelta(random.integers(0, 86400, rows), unit="s")
    frame = pd.DataFrame(
        {
            "price": random.uniform(-50, 5000, rows).round(2),
            "weight": random.integers(1001, 9999, rows) / 1000,
            "items": random.integers(1, 40, rows),
            "city": random.choice(["Köln", "São Paulo", 'The "Hague", NL', "東京", "<&>"], rows),
            "code": random.choice(["007", "7", "07", "A7"], rows),
            "member": random.random(rows) < 0.4,
            "shipped": pd.Timestamp("2022-01-01") + days,
            "born": pd.Timestamp("1960-01-01") + 12 * days[::-1],
            "seen": pd.Timestamp("2023-03-01") + days[::-1] + seconds,
        }
    )
    frame["late"] = np.where(frame["price"] + 900 * frame["member"] > 2500, "yes", "no")
    for name in ("price", "city", "shipped"):
        frame.loc[random.choice(np.arange(1, rows), rows // 12), name] = None
    return frame


def job_for(file, target="late", **data):
    return {"data": {"train": str(file), "target": target} | data} | QUICK


def use_of(run, column):
    return re.search(rf"^  {column} +([a-z]+)", run.stdout + run.stderr, re.MULTILINE)[1]


def assert_same_weights(run, expected):
    assert run.weights.keys() == expected.weights.keys()
    for name, tensor in expected.weights.items():
        np.testing.assert_array_equal(run.weights[name], tensor, err_msg=name)


def cells(gpurun, run, file, *options):
    """The input's cells as `predict` has read them, by column."""
    output = gpurun.folder / "cells.csv"
    gpurun.run("predict", run.folder, file, "--keep", "*", "-o", output, *options)
    kept = pd.read_csv(output, dtype=str, keep_default_na=False).to_dict("list")
    output.unlink()
    return kept


def by_libreoffice(file, ending):
    """Opens the file and saves it as another kind, in a folder beside it."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed: run scripts/setup --spreadsheet")
    folder = file.parent / "libreoffice"
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    # Commas, quotes, UTF-8, English, and dates are recognised.
    reading = ["--infilter=CSV:44,34,76,1,,1033,false,true"] if file.suffix == ".csv" else []
    call(
        "soffice", profile, "--headless", *reading, "--convert-to", ending, "--outdir", folder, file
    )
    return folder / f"{file.stem}.{ending}"


def with_part(source, target, part, change):
    """Copies a workbook, and passes the bytes of one part through `change`."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == part else old.read(name))
    return target
