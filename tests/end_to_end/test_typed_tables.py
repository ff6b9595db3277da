"""What JSON and Parquet store otherwise than CSV does: absent keys, times and partitions."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from predictions import piped, predict, rows_of
from table_formats import assert_same_weights, cells, job_for, orders, use_duckdb, use_of

# pandas means to write ISO dates by default, and warns of its present default.
pytestmark = pytest.mark.filterwarnings("ignore:.*epoch.*")


@pytest.fixture(autouse=True)
def duckdb(gpurun):
    use_duckdb(gpurun)


def plain(**columns):
    return orders(60)[["items", "late"]].assign(**columns)


def draws(low, high):
    return np.random.default_rng(1).integers(low, high, 60)


def saved(gpurun, frame, name):
    path = gpurun.folder / name
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
        writers[path.suffix](path, index=False)
    return name


def test_a_key_that_only_later_files_have_is_a_column(gpurun):
    frame = plain(weight=draws(9, 900) / 8, coupon=[None] * 10 + list(draws(1, 90)[10:] / 4))
    expected = gpurun.train(job_for(saved(gpurun, frame, "t.csv")))
    for ending in ("jsonl", "parquet", "csv"):
        saved(gpurun, frame[:10].drop(columns="coupon"), f"{ending}/a.{ending}")
        saved(gpurun, frame[10:], f"{ending}/b.{ending}")
    assert_same_weights(gpurun.train(job_for("jsonl")), expected)
    refusal = gpurun.train(job_for("parquet"), expect=2).stderr
    assert "a.parquet: the column 'coupon' is not among this file's" in refusal
    assert "since the first file lacks them: 'coupon'" in gpurun.train(job_for("csv")).stderr


def test_an_absent_key_is_a_gap_where_training_had_gaps(gpurun):
    frame = orders(60)[["items", "weight", "price", "city", "late"]]
    few = frame[:3].assign(price=None, city=None)
    sparse = saved(gpurun, few.drop(columns=["price", "city"]), "few.jsonl")
    run = gpurun.train(job_for(saved(gpurun, frame, "t.jsonl"), test=sparse))
    expected = predict(gpurun, run, saved(gpurun, few, "few.csv"))
    assert predict(gpurun, run, sparse) == expected

    # A pipe's first part does not show the key, and its last row has it.
    first = (gpurun.folder / sparse).read_text()
    last = frame[:1].to_json(orient="records", lines=True)
    answers = rows_of(piped(gpurun, first * 20_000 + last, "predict", run.folder)[0])
    assert answers[-1] == predict(gpurun, run, "t.jsonl")[0] != expected[0]

    for rows, said in (
        (few.drop(columns="weight"), "column 'weight' is missing"),
        (frame.rename(columns={"price": "prize"}), "if 'prize' is 'price', rename it"),
    ):
        name = saved(gpurun, rows, "new.jsonl")
        assert said in gpurun.run("predict", run.folder, name, expect=2).stderr


def test_fields_of_structures_and_of_json_in_parquet(gpurun):
    homes = [{"km": int(km)} if km % 4 else None for km in draws(1, 90)]
    notes = pa.array([json.dumps({"a": int(a)}) for a in draws(0, 9)], pa.json_())
    table = pa.Table.from_pandas(plain(home=homes)).append_column("note", notes)
    pq.write_table(table, gpurun.folder / "t.parquet")
    flat = plain(**{"home.km": [home and home["km"] for home in homes], "note.a": draws(0, 9)})
    run = gpurun.train(job_for("t.parquet"))
    assert_same_weights(run, gpurun.train(job_for(saved(gpurun, flat, "t.csv"))))
    row = homes.index(None)
    pq.write_table(table.slice(row, 1), gpurun.folder / "one.parquet")
    assert predict(gpurun, run, "one.parquet") == [predict(gpurun, run, "t.csv")[row]]


def test_columns_that_differ_only_in_case_stay_apart(gpurun):
    frame = plain(t=draws(0, 50), T=draws(200, 400)[::-1])
    run = gpurun.train(job_for(saved(gpurun, frame, "t.csv")))
    assert predict(gpurun, run, saved(gpurun, frame, "t.parquet")) == predict(gpurun, run, "t.csv")
    lacking = saved(gpurun, frame.drop(columns="T"), "new.csv")
    assert "column 'T' is missing" in gpurun.run("predict", run.folder, lacking, expect=2).stderr


def test_a_duration_has_one_value_in_every_format_and_unit(gpurun):
    frame = plain(wait=pd.to_timedelta(draws(-(10**7), 2 * 10**8), unit="ms"))
    expected = gpurun.train(job_for(saved(gpurun, frame, "t.csv")))
    assert use_of(expected, "wait") == "date"
    assert "the rows have a date" not in expected.stderr
    run = gpurun.train(job_for(saved(gpurun, frame, "t.parquet")))
    assert_same_weights(run, expected)
    answers = predict(gpurun, run, "t.csv")
    for unit in ("ms", "ns"):
        table = pa.Table.from_pandas(frame.astype({"wait": f"timedelta64[{unit}]"}))
        # As Polars writes it, without pandas' description.
        pq.write_table(table.replace_schema_metadata(), gpurun.folder / "t.parquet")
        assert predict(gpurun, run, "t.parquet") == answers, unit
    for name in ("t.jsonl", "t.xlsx"):
        assert predict(gpurun, run, saved(gpurun, frame, name)) == answers, name

    days = plain(wait=pd.to_timedelta(draws(2, 900), unit="D").astype("timedelta64[s]"))
    names = [saved(gpurun, days, name) for name in ("days.csv", "days.parquet")]
    for model in (run, gpurun.train(job_for(names[0]))):
        assert predict(gpurun, model, names[0]) == predict(gpurun, model, names[1])


def test_periods_and_a_range_index_are_as_in_csv(gpurun):
    run = gpurun.train(job_for(saved(gpurun, plain(), "t.csv")))
    units = ("Y", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s")
    frame = plain(**{unit: pd.period_range("1969-12-30", periods=60, freq=unit) for unit in units})
    frame.loc[3, list(units)] = pd.NaT
    frame.index = pd.RangeIndex(2020, 1900, -2, name="year")
    frame.to_csv(gpurun.folder / "t.csv")
    frame.to_parquet(gpurun.folder / "t.parquet")
    read = cells(gpurun, run, "t.parquet")
    assert list(read.items()) == list(cells(gpurun, run, "t.csv").items())


def test_partitions_are_columns(gpurun):
    frame = orders()[["items", "price", "late", "city", "member"]]
    frame.to_parquet(gpurun.folder / "lr=1", partition_cols=["city", "member"])
    run = gpurun.train(job_for("lr=1"))
    assert use_of(run, "city") == use_of(run, "member") == "category"
    assert "  lr " not in run.stdout + run.stderr
    read = cells(gpurun, run, "lr=1")
    assert sorted(
        zip(read["city"], read["member"], map(int, read["items"]), strict=True)
    ) == sorted(
        zip(frame["city"].fillna(""), frame["member"].map(json.dumps), frame["items"], strict=True)
    )
    one = next((gpurun.folder / "lr=1").glob("city=K*/*/*.parquet"))
    assert set(cells(gpurun, run, one)["city"]) == {"Köln"}
    gpurun.run("init", "lr=1", "-o", "new.yaml")


def test_a_folder_of_small_files_starts_duckdb_once(gpurun):
    frame = orders(60)
    for part in range(6):
        saved(gpurun, frame[part * 10 : part * 10 + 10], f"parts/{part}.parquet")
    counter = gpurun.folder / "bin/duckdb"
    counter.parent.mkdir()
    real = shutil.which("duckdb", path=gpurun.env["PATH"])
    counter.write_text(f'#!/bin/sh\necho >> "$0.starts"\nexec "{real}" "$@"\n')
    counter.chmod(0o755)
    gpurun.env["PATH"] = f"{counter.parent}{os.pathsep}{gpurun.env['PATH']}"
    run = gpurun.train(job_for("parts"))
    assert_same_weights(run, gpurun.train(job_for(saved(gpurun, frame, "t.csv"))))
    assert len(counter.with_suffix(".starts").read_text()) <= 2


def test_milliseconds_are_dates_in_any_zone_where_the_job_or_the_model_says_so(gpurun):
    seen = pd.Timestamp("2023-01-01") + pd.to_timedelta(draws(0, 3 * 10**10), unit="ms")
    born = pd.Timestamp("1955-06-01") + pd.to_timedelta(draws(0, 10**9), unit="s")
    frame = plain(seen=seen.tz_localize("UTC").tz_convert("Europe/Berlin"), born=born)
    lines = saved(gpurun, frame, "t.jsonl")
    expected = gpurun.train(job_for(saved(gpurun, frame, "t.parquet"), test=lines))
    answers = predict(gpurun, expected, "t.parquet")
    assert predict(gpurun, expected, lines) == answers
    run = gpurun.train(job_for(lines, types={"born": "date"}, test="t.parquet"))
    assert "the numbers in 'seen' are read as dates" in run.stderr
    assert_same_weights(run, expected)
    assert run.summary["test"] == expected.summary["test"]


def test_round_amounts_are_no_dates_and_a_doubt_is_named(gpurun):
    frame = plain(cap=draws(500, 2800) * 10**9, born=draws(10**7, 10**9) * 1000)
    run = gpurun.train(job_for(saved(gpurun, frame, "t.jsonl")))
    assert_same_weights(run, gpurun.train(job_for(saved(gpurun, frame, "t.csv"))))
    assert "the numbers in 'born' are read as amounts" in run.stderr
