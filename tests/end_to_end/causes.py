"""Finds, in the source, every `cause` that a script can meet in gpurun's JSON."""

import re

from scripts.commands import ROOT

WORD = r'"([a-z][a-z0-9_]*)"'
# A word, or a choice between two.
CAUSE = rf"(?:[\w.>()!=: -]+\?\s*{WORD}\s*:\s*)?{WORD}"
# The ways in which the source begins a notice.
TOPS = ("common", "runner", "trainer")
BEGINNINGS = [
    r"\bcause\s*=",
    r"Notice(?: \w+)?\{",
    r'return \{(?="\w+",\s*fmt::format)',
    r"set_guess\(",
    r"(?i:notice|warn|fallback|found)[\w()]*(?:\.|->)push_back\(\s*\{",
    r"(?:warn|announce|note|tell\w*)\(\s*\{",
]


def words_after(beginning, text):
    found = re.findall(rf"(?:{beginning})\s*{CAUSE}", text)
    return {word for words in found for word in words if word}


def causes_in(text):
    return words_after("|".join(BEGINNINGS), text)


def all_causes():
    sources = [path for top in TOPS for path in (ROOT / top).rglob("*.[ch]*")]
    supervision = (ROOT / "runner/supervise").rglob("*.[ch]*")
    errors = (ROOT / "common/core/error.h").read_text()
    faults = errors.partition("enum class Fault {")[2].partition("};")[0]
    known_failures = (ROOT / "runner/supervise/framework_errors.cpp").read_text()
    return set().union(
        re.findall(r"^\s+(\w+),", faults, re.MULTILINE),
        words_after(r"\n    \{", known_failures),
        *(words_after(r"\bkind =", path.read_text()) for path in supervision),
        *(causes_in(source.read_text()) for source in sources),
    )
