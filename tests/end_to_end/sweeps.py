"""Reads a sweep's folder."""

import json

from harness import RunFolder


def record(folder):
    return json.loads((folder / "sweep.json").read_text())


def trials(folder):
    return [RunFolder(folder / trial["folder"]) for trial in record(folder)["trials"]]
