"""Draws the output of `scripts/benchmark --json` as an SVG chart, on standard output."""

import argparse
import json
import math
from collections import defaultdict
from html import escape
from pathlib import Path
from statistics import median

Speeds = dict[str, dict[str, list[float]]]  # By job and contestant.
# With several workers, the contestants that show how well gpurun scales.
ALONE, APART = "one worker", "apart"

WIDTH, LEFT, RIGHT, TOP, ROW, BAR = 560, 110, 50, 44, 30, 18  # pixels
INK, RULE, FILL = "#24292f", "#d0d7de", "#2f6fb5"


def read(files: list[Path]) -> Speeds:
    """A job's runs may be spread over several files."""
    speeds: Speeds = defaultdict(lambda: defaultdict(list))
    for file in files:
        for result in json.loads(file.read_text())["jobs"]:
            for who, figures in result["speeds"].items():
                speeds[result["job"]][who] += figures
    return speeds


def ratio_of(speeds: dict[str, list[float]]) -> float:
    rivals = (figures for who, figures in speeds.items() if who not in ("gpurun", ALONE, APART))
    return median(speeds["gpurun"]) / max(map(median, rivals))


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(speeds: Speeds) -> str:
    ratios = {job: ratio_of(contest) for job, contest in speeds.items()}
    most = math.ceil(max(ratios.values()))
    unit = (WIDTH - LEFT - RIGHT) / most
    bottom = TOP + ROW * len(ratios)
    title = "gpurun's speed as a multiple of PyTorch's"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" role="img"'
        f' font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 24, title),
    ]
    for mark in range(0, most + 1, math.ceil(most / 10)):
        x = LEFT + mark * unit
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{RULE}"/>')
        parts.append(text(x, bottom + 18, str(mark), "middle"))
    for row, (job, ratio) in enumerate(ratios.items()):
        y, length = TOP + row * ROW + (ROW - BAR) // 2, round(ratio * unit)
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR}" fill="{FILL}"/>')
        parts.append(text(LEFT - 8, y + 14, job, "end"))
        parts.append(text(LEFT + length + 6, y + 14, f"{ratio:.1f}x"))
    parts.append(f'<path d="M{LEFT + unit:.0f} {TOP}V{bottom}" stroke="{INK}"/>')
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    print(draw(read(parser.parse_args().files)))


if __name__ == "__main__":
    main()
