"""The closing table, and its copy in JSON."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from scripts.gpu_check.check import Host, Row

RESULTS = "results.json"


def title_of(host: Host) -> str:
    counts = Counter(gpu.name for gpu in host.gpus)
    cards = ", ".join(f"{count} x {name}" for name, count in counts.items())
    cards = cards or "no GPU that the doctor could list"
    return f"gpu-check on {'simulated GPUs, not on hardware: ' if host.simulated else ''}{cards}"


def format_table(rows: list[Row], timed: bool) -> str:
    """Markdown. The details are not padded, since one long message would widen every line."""
    cells = [["Step", "Check", "Result", *["Seconds"] * timed]]
    cells += [[row.step, row.check, row.result, *[f"{row.seconds:7.0f}"] * timed] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    details = ["Details", "-------", *(" ".join(row.details.split()) for row in rows)]
    return "\n".join(
        "| " + " | ".join([*map(str.ljust, line, widths), last.replace("|", "\\|")]) + " |"
        for line, last in zip(cells, details, strict=True)
    )


def write_report(host: Host, rows: list[Row], output: Path) -> bool:
    """Says whether no check failed."""
    counts = Counter(row.result for row in rows)
    passed = "FAIL" not in counts
    results = {
        "format": 1,
        "passed": passed,
        "simulated": host.simulated,
        "gpus": [asdict(gpu) for gpu in host.gpus],
        "cases": host.cases,
        "checks": [
            asdict(row) | {"seconds": None if host.simulated else round(row.seconds, 1)}
            for row in rows
        ],
    }
    (output / RESULTS).write_text(json.dumps(results, indent=2) + "\n")
    print(f"{title_of(host)}\n\n{format_table(rows, timed=not host.simulated)}\n")
    print(", ".join(f"{count} {result}" for result, count in counts.items()), end=". ")
    print(f"The logs and {RESULTS} are in {output}")
    return passed
