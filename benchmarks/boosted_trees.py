"""Holds the two-line job against default LightGBM, by their errors on rows that neither has seen.

The error is log loss for classes and RMSE for numbers. Both sides get the same training file, of
which gpurun holds some rows out for validation.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import lightgbm
import pandas as pd  # type: ignore[import-untyped]
from sklearn.metrics import log_loss, root_mean_squared_error  # type: ignore[import-untyped]
from sklearn.model_selection import train_test_split  # type: ignore[import-untyped]

from benchmarks.real_tables import TABLES, TUNED, UNSEEN, Table
from scripts.commands import GPURUN

TEST_SHARE = 0.2
MOST_CLASSES = 20
PATIENCE = 1200  # seconds


def gpurun(folder: Path, *words: str) -> None:
    command = ["env", f"XDG_CACHE_HOME={folder}", str(GPURUN), *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode != 0:
        sys.exit(f"gpurun ended with code {done.returncode}:\n{done.stderr}")


def for_lightgbm(inputs: pd.DataFrame) -> pd.DataFrame:
    """Words become categories, and times numbers."""
    columns = {}
    for index, (_, column) in enumerate(inputs.items()):
        if pd.api.types.is_numeric_dtype(column):
            columns[f"x{index}"] = column
            continue
        times = pd.to_datetime(column, format="ISO8601", errors="coerce")
        is_time = times.count() == column.count()
        columns[f"x{index}"] = times.astype("int64") if is_time else column.astype("category")
    return pd.DataFrame(columns)


def compare(table: Table, split: int, settings: list[str]) -> tuple[float, float]:
    """gpurun's error over LightGBM's, and the seconds that its training has taken."""
    frame = table.load().drop(columns=list(table.leaks))
    targets = frame[table.target]
    strata = targets if targets.nunique() <= MOST_CLASSES else None
    train, test = train_test_split(frame, test_size=TEST_SHARE, random_state=split, stratify=strata)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train.to_csv(folder / "train.csv", index=False)
        test.drop(columns=table.target).to_csv(folder / "test.csv", index=False)
        job = {"data": {"train": "train.csv", "target": table.target}}
        (folder / "job.yaml").write_text(json.dumps(job))
        began = time.perf_counter()
        gpurun(folder, "job.yaml", "--output", "run", *(f"--set={each}" for each in settings))
        seconds = time.perf_counter() - began
        gpurun(folder, "predict", "run", "test.csv", "-o", "predicted.csv")
        ours = pd.read_csv(folder / "predicted.csv")

    inputs = for_lightgbm(frame.drop(columns=table.target))
    known, new, truth = inputs.loc[train.index], inputs.loc[test.index], test[table.target]
    classes = sorted(targets.unique())
    columns = [f"probability_{name}" for name in classes]
    if columns[0] not in ours:
        theirs = lightgbm.LGBMRegressor(verbose=-1).fit(known, train[table.target]).predict(new)
        errors = [root_mean_squared_error(truth, each) for each in (ours["prediction"], theirs)]
    else:
        model = lightgbm.LGBMClassifier(verbose=-1).fit(known, train[table.target])
        ours = ours[columns].div(ours[columns].sum(axis=1), axis=0)  # They are printed rounded.
        errors = [log_loss(truth, p, labels=classes) for p in (ours, model.predict_proba(new))]
    return errors[0] / errors[1], seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmark-trees", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}")
    parser.add_argument("--splits", type=int, default=3, metavar="N")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="for tuning"
    )
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"no table is called {min(unknown)}")

    ratios = {}
    print(f"{'table':12}{'error ratio':>12}{'seconds':>9}  each split")
    for name in options.tables or TABLES:
        try:
            runs = [compare(TABLES[name], split, options.set) for split in range(options.splits)]
        except FileNotFoundError as absent:
            print(f"{name:12} is left out, since there is no {absent.filename}")
            continue
        each, seconds = zip(*runs, strict=True)
        ratios[name] = geometric_mean(each)
        splits = " ".join(f"{ratio:.3f}" for ratio in each)
        print(f"{name:12}{ratios[name]:12.3f}{max(seconds):9.1f}  {splits}", flush=True)
    for title, names in (("tuned on", TUNED), ("unseen", UNSEEN), ("in all", TABLES)):
        if found := [ratios[name] for name in names if name in ratios]:
            mean, worst = geometric_mean(found), max(found)
            print(f"{len(found)} tables {title}: geometric mean {mean:.3f}, at worst {worst:.3f}")


if __name__ == "__main__":
    main()
