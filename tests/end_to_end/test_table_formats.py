"""Workbooks, JSON and Parquet give the same fields as CSV, to every command."""

import gzip
import json
import subprocess
import sys
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import call
from predictions import evaluate, piped, predict, rows_of
from table_formats import (
    assert_same_weights,
    by_libreoffice,
    cells,
    job_for,
    orders,
    use_duckdb,
    use_of,
)

# pandas means to write ISO dates by default, and warns of its present default.
pytestmark = pytest.mark.filterwarnings("ignore:.*epoch.*")

WRITERS = {
    "index.csv": lambda frame, path: frame.to_csv(path),
    "index.xlsx": lambda frame, path: frame.to_excel(path, engine="openpyxl"),
    "plain.xlsx": lambda frame, path: frame.to_excel(path, engine="xlsxwriter", index=False),
    "b3.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "epoch.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "iso.json": lambda frame, path: frame.to_json(
        path, orient="records", date_format="iso", indent=2
    ),
    "packed.ndjson.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "plain.parquet": lambda frame, path: frame.to_parquet(path),
    "[it's] *.pq": lambda frame, path: (
        frame.astype({"city": "category"})
        .set_index(frame.index.to_numpy()[::-1] * 3)
        .to_parquet(path, compression="zstd", row_group_size=7)
    ),
}


@pytest.fixture(autouse=True)
def duckdb(gpurun):
    use_duckdb(gpurun)


def train_on_csv(gpurun, frame, **data):
    frame.to_csv(gpurun.folder / "orders.csv", index=False)
    return gpurun.train(job_for("orders.csv", **data))


def write_lines(gpurun, name, rows):
    (gpurun.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def test_a_table_saved_by_pandas_trains_and_predicts_as_its_csv(gpurun):
    frame = orders()
    expected = train_on_csv(gpurun, frame)
    assert all(use_of(expected, name) == "date" for name in ("shipped", "born", "seen"))
    predictions = predict(gpurun, expected, "orders.csv")
    for name, write in WRITERS.items():
        write(frame, gpurun.folder / name)
        assert_same_weights(gpurun.train(job_for(name)), expected)
        assert predict(gpurun, expected, name) == predictions, name


def test_a_table_saved_by_libreoffice_trains_as_its_csv(gpurun):
    frame = orders().drop(columns="code")  # A spreadsheet would make 7 of 007.
    frame["share"] = [f"{row * 7 % 1000 / 10}%" for row in range(len(frame))]
    expected = train_on_csv(gpurun, frame)
    assert_same_weights(
        gpurun.train(job_for(by_libreoffice(gpurun.folder / "orders.csv", "xlsx"))), expected
    )


@pytest.mark.parametrize("name", ["b3.xlsx", "epoch.jsonl", "plain.parquet"])
def test_init_evaluate_and_a_runs_own_job(gpurun, name):
    WRITERS[name](orders(), gpurun.folder / name)
    test = "new" + name
    WRITERS[name](orders(40, seed=1), gpurun.folder / test)
    gpurun.run("init", name, "--target", "late")
    run = gpurun.train(gpurun.folder / "job.yaml", {"train.epochs": 1, "data.test": test})
    assert evaluate(gpurun, run, test)["accuracy"] == pytest.approx(run.summary["test"]["accuracy"])
    assert_same_weights(gpurun.train(run.folder / "job.yaml"), run)


def test_splits_and_folders_may_have_any_format(gpurun):
    frame = orders()
    orders(30, seed=1).to_csv(gpurun.folder / "test.csv", index=False)
    orders(30, seed=1).to_excel(gpurun.folder / "test.xlsx")
    expected = train_on_csv(gpurun, frame, test="test.csv")
    parts = gpurun.folder / "parts"
    parts.mkdir()
    frame[:50].to_parquet(parts / "part-2.parquet", index=False)
    frame[50:].to_parquet(parts / "part-10.parquet", index=False)
    (parts / "_SUCCESS").touch()
    (parts / "schema.json").write_text("{}")
    run = gpurun.train(job_for("parts", test="test.xlsx"))
    assert_same_weights(run, expected)
    assert run.summary["test"] == expected.summary["test"]


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("index.csv", "sheet", "Data"),
        ("plain.xlsx", "delimiter", ";"),
        ("epoch.jsonl", "skip_rows", 1),
        ("plain.parquet", "encoding", "latin1"),
    ],
)
def test_a_key_of_another_format_is_refused(gpurun, name, key, value):
    WRITERS[name](orders(), gpurun.folder / name)
    assert f"`data.{key}` is for" in gpurun.train(job_for(name, **{key: value}), expect=2).stderr


def test_values_and_keys_of_json(gpurun):
    rows = [{"x": i % 7, "user": {"age": 20 + i % 9}, "y": i % 2 == 0} for i in range(1500)]
    rows[0] = {"user": None, "y": True}
    rows[1200] |= {"late": 1.234, "tags": ["a", 2], "zip": "007", "note": " é\n"}
    rows[1201] = {"y": False, "X ": 5, "user": {"age": float("nan")}}
    run = gpurun.train(job_for(write_lines(gpurun, "t.jsonl", rows), "y"))
    read = pd.DataFrame(cells(gpurun, run, "t.jsonl")).filter(regex="^(?!pr)")
    assert list(read) == ["x", "user.age", "y", "late", "tags", "zip", "note"]
    assert list(read.loc[0]) == ["", "", "True", "", "", "", ""]
    assert list(read.loc[1200]) == ["3", "23", "True", "1.234", "a; 2", "007", "é\n"]
    assert list(read.loc[1201]) == ["5", "", "False", "", "", "", ""]


def test_a_typed_number_has_one_reading_whatever_the_texts_beside_it_have(gpurun):
    values = [950, 1.234, 2.5, 4.001] * 10
    frame = pd.DataFrame({"x": values, "late": ["a", "b"] * 20})
    expected = train_on_csv(gpurun, frame, decimal=".")
    rows = frame.to_dict("records")
    rows[0]["x"], rows[2]["x"], rows[3]["x"] = 950, "2,5", "4,001"
    assert_same_weights(gpurun.train(job_for(write_lines(gpurun, "t.jsonl", rows))), expected)
    rows[2]["x"] = 2.5
    refusal = gpurun.train(job_for(write_lines(gpurun, "t.jsonl", rows)), expect=2).stderr
    assert "t.jsonl:4: '4,001' in the column 'x' may be 4001 or 4.001" in refusal


def test_codes_that_csv_would_make_numbers_of_are_named(gpurun):
    rows = [{"zip": f"{i % 5 * 30:03}", "late": "ab"[i % 2]} for i in range(40)]
    job = job_for(write_lines(gpurun, "t.jsonl", rows))
    assert "holds texts such as '000', which are read as numbers" in gpurun.train(job).stderr
    assert "read as numbers" not in gpurun.train(job, {"data.types": {"zip": "category"}}).stderr


def test_large_amounts_are_no_dates(gpurun):
    rows = [{"debt": 10**9 * (400 + i), "bytes": 10**12 + 7 * i, "late": i % 2} for i in range(40)]
    run = gpurun.train(job_for(write_lines(gpurun, "t.jsonl", rows)))
    assert use_of(run, "debt") == use_of(run, "bytes") == "number"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"x": 1, "late": 0}\n{"x": 2,}\n', "t.jsonl:2: this is not valid JSON"),
        ("t.jsonl", '{"x": 1, "late": 0}\n[1, 0]\n', "t.jsonl:2: expected an object"),
        ("t.jsonl", '{"x": 1, "late": 0, "x": 2}\n', "t.jsonl:1: this row has two values for 'x'"),
        ("t.jsonl", "", "the file has no rows"),
        ("t.json", '[{"x": 1, "late": 0},\n', "the file ends before its array does"),
        ("t.json", orders().to_json(date_format="iso"), 'orient="records"'),
        ("t.json", '{"count": 2, "data": [{"late": 1}, {"late": 0}]}', "this is one object"),
        ("t.parquet", "PAR1\x15 and no more", "duckdb cannot read this as Parquet"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_its_place(gpurun, name, text, message):
    (gpurun.folder / name).write_text(text)
    assert message in gpurun.train(job_for(name), expect=2).stderr


def test_json_through_a_pipe(gpurun):
    frame = orders()
    run = train_on_csv(gpurun, frame)
    expected = predict(gpurun, run, "orders.csv")
    lines = frame.to_json(orient="records", lines=True)
    assert rows_of(piped(gpurun, lines, "predict", run.folder)[0]) == expected
    assert (
        rows_of(piped(gpurun, gzip.compress(lines.encode()), "predict", run.folder)[0]) == expected
    )
    # These are longer than what is answered at once.
    array = pd.concat([frame] * 50).to_json(orient="records", indent=2)
    assert len(rows_of(piped(gpurun, array, "predict", run.folder)[0])) == 6000
    _, errors = piped(gpurun, lines * 50 + '{"price": oops}\n', "predict", run.folder, expect=2)
    assert "standard input:6001: this is not valid JSON" in errors

    process = gpurun.start("predict", run.folder, "--quiet", stdin=subprocess.PIPE)
    for row, line in enumerate(lines.splitlines(keepends=True)[:2]):
        process.stdin.write(line)
        process.stdin.flush()
        if row == 0:
            assert process.stdout.readline().startswith("prediction")
        assert process.stdout.readline().startswith(expected[row]["prediction"])

    frame.to_parquet(gpurun.folder / "t.parquet")
    _, errors = piped(
        gpurun, (gpurun.folder / "t.parquet").read_bytes(), "predict", run.folder, expect=2
    )
    assert "this is a Parquet file" in errors


def test_types_of_parquet(gpurun):
    run = train_on_csv(gpurun, orders(), features=["items"])
    moment = 1_706_693_400  # 2024-01-31 09:30 UTC
    columns = {
        "items": (pa.uint64(), 2**63, "9223372036854775808"),
        "single": (pa.float32(), 0.1, "0.1"),
        "tie": (pa.float32(), 0.173828125, "0.17382812"),
        "nan": (pa.float64(), float("nan"), ""),
        "money": (pa.decimal128(20, 3), Decimal("1.234"), "1.234"),
        "flag": (pa.bool_(), False, "False"),
        "day": (pa.date32(), date(1931, 2, 3), "1931-02-03"),
        "clock": (pa.time64("us"), time(9, 30), "09:30:00"),
        "nanos": (pa.timestamp("ns"), moment * 10**9, "2024-01-31 09:30:00"),
        "zoned": (pa.timestamp("ms", "Asia/Tokyo"), moment * 1000, "2024-01-31 09:30:00+00:00"),
        "word": (pa.dictionary(pa.int8(), pa.string()), "007", "007"),
        "bytes": (pa.binary(), b"text", "text"),
        "list": (pa.list_(pa.string()), ["a", "b"], "a; b"),
        "a\"';\n.print b": (pa.string(), "NaN", "NaN"),
    }
    arrays = {name: pa.array([None, value], kind) for name, (kind, value, _) in columns.items()}
    pq.write_table(pa.table(arrays | {"at": [None, {"x": 1.5}]}), gpurun.folder / "t.parquet")
    gpurun.env["TZ"] = "America/New_York"
    read = cells(gpurun, run, "t.parquet")
    for name, (_, _, cell) in (columns | {"at.x": (0, 0, "1.5")}).items():
        assert read[name] == ["", cell], name


def test_a_named_index_comes_first_as_in_csv(gpurun):
    frame = orders().dropna().set_index("seen")
    frame.to_csv(gpurun.folder / "t.csv")
    frame.to_parquet(gpurun.folder / "t.parquet")
    assert_same_weights(gpurun.train(job_for("t.parquet")), gpurun.train(job_for("t.csv")))


def test_parquet_that_is_damaged_late_is_not_taken_for_a_shorter_table(gpurun):
    path = gpurun.folder / "t.parquet"
    orders(6000).to_parquet(path, row_group_size=1000)
    start = pq.ParquetFile(path).metadata.row_group(5).column(0).data_page_offset
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * 40 + content[start + 40 :])
    assert "duckdb cannot read this" in gpurun.train(job_for("t.parquet"), expect=2).stderr


def test_without_duckdb_the_refusal_says_what_to_install(gpurun):
    orders().to_parquet(gpurun.folder / "t.parquet")
    gpurun.env["PATH"] = str(gpurun.folder)
    assert "pip install duckdb-cli" in gpurun.train(job_for("t.parquet"), expect=3).stderr


def test_texts_come_from_every_format(gpurun):
    frame = pd.DataFrame({"text": [f"row {i} says {'ab'[i % 2] * 9} and more " for i in range(60)]})
    frame["late"] = ["a", "b"] * 30
    language = {"task": "language_model"}
    frame.to_json(gpurun.folder / "t.jsonl", orient="records", lines=True)
    expected = gpurun.plan({"data": {"train": "t.jsonl"} | language})["data"]
    run = train_on_csv(gpurun, frame, text={"column": "text"})
    predictions = predict(gpurun, run, "orders.csv")
    for name in ("plain.xlsx", "iso.json", "plain.parquet"):
        WRITERS[name](frame, gpurun.folder / name)
        assert gpurun.plan({"data": {"train": name} | language})["data"] == expected, name
        assert predict(gpurun, run, name) == predictions, name


PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


@pytest.mark.full
@pytest.mark.parametrize("name", ["epoch.jsonl", "plain.parquet"])
def test_memory_is_flat_from_a_hundred_thousand_rows_to_a_million(gpurun, name):
    """The peak includes duckdb's."""
    run = train_on_csv(gpurun, orders())
    peaks = []
    for rows in (100_000, 1_000_000):
        WRITERS[name](orders(rows), gpurun.folder / name)
        job = gpurun.folder / "job.json"
        job.write_text(json.dumps(job_for(name)))
        for words in (["predict", run.folder, gpurun.folder / name], ["plan", job]):
            peak = call(sys.executable, "-c", PEAK, gpurun.program, *words, env=gpurun.env)
            peaks.append(int(peak.stdout))
    assert np.all(np.subtract(peaks[2:], peaks[:2]) < 12e6), peaks
