"""A table's run says which columns matter, and what a random split of dated rows flatters."""

import re

import numpy as np
import pandas as pd
import pytest

from predictions import BRIEF, SMALL, column, predict


def job_on(gpurun, table, **train):
    table.to_csv(gpurun.folder / "t.csv", index=False)
    data = {"train": "t.csv", "target": "y", "validation": 0.3}
    return {"data": data, "model": SMALL, "train": BRIEF | train}


def causes(run, kind="warnings"):
    return {one["cause"]: one for one in run.summary[kind]}


def mixed_table(rows=1500):
    """Each type of column, and a number with gaps, which fills two values of a record."""
    random = np.random.default_rng(0)
    days = random.integers(700, size=rows)
    table = pd.DataFrame(
        {
            "noise": random.standard_normal(rows),
            "town": random.choice(["ash", "elm"], rows),
            "gappy": np.where(random.random(rows) < 0.5, np.nan, random.random(rows)),
            "day: sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
            "colour": random.choice(["red", "blue", "green"], rows),
            "size": random.standard_normal(rows),
        }
    )
    parts = 3 * table["size"] + 4 * (table.town == "elm") + 3 * table.gappy.isna() + days / 200
    return table.assign(y=parts + random.standard_normal(rows)).round({"y": 4})


def test_it_is_the_rise_in_loss_that_predict_shows_for_any_workers(gpurun):
    table = mixed_table()
    job = job_on(gpurun, table[:1000], epochs=60, learning_rate=0.003)
    table[1000:].to_csv(gpurun.folder / "held.csv", index=False)
    job["data"]["validation"] = "held.csv"
    run = gpurun.train(job)
    importance = run.summary["importance"]
    assert list(importance)[:4] == ["size", "town", "gappy", "day: sold"]
    assert re.search(rf"shuffled:\n +size +{importance['size']:.4f}\n +town", run.stdout)
    assert not causes(run)

    held = table[1000:]
    random = np.random.default_rng(1)
    shuffled = [
        held.assign(**{name: random.permutation(held[name])})
        for name in importance
        for _ in range(10)
    ]
    pd.concat([held, *shuffled]).to_csv(gpurun.folder / "new.csv", index=False)
    answers = np.array(column(predict(gpurun, run, "new.csv")), float).reshape(-1, len(held))
    losses = ((answers - held.y.to_numpy()) ** 2).mean(axis=1) / table.y[:1000].var(ddof=0)
    rises = losses[1:].reshape(-1, 10).mean(axis=1) - losses[0]
    assert list(importance.values()) == pytest.approx(rises, rel=0.1, abs=0.003)

    shared = gpurun.train(job, {"resources.workers": 3, "train.micro_batch": 7})
    assert shared.summary["importance"] == pytest.approx(importance, abs=1e-4)


def test_simulated_gpus_measure_it_as_the_cpu_does(gpurun):
    job = job_on(gpurun, mixed_table(200), epochs=1, precision="fp32")
    expected = gpurun.train(job).summary["importance"]
    run = gpurun.simulate("h100,h100").train(job, {"resources.device": "gpu"})
    assert run.summary["importance"] == pytest.approx(expected, abs=1e-4)


def test_parts_of_the_target_are_named_as_a_leak(gpurun):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.standard_normal((1000, 6)), columns=list("abcdef"))
    table["guests"] = random.poisson(40 * np.exp(0.3 * table.a))
    table["members"] = random.poisson(60 * np.exp(0.3 * table.b))
    job = job_on(gpurun, table.assign(y=table.guests + table.members), epochs=60)
    run = gpurun.train(job, {"train.schedule": "cosine"})
    message = causes(run)["target_leak"]["message"]
    assert message.startswith("'members' and 'guests' together give the target away")
    assert message in run.stderr
    assert not causes(gpurun.train(job, {"data.ignore": ["guests"]}))


def test_a_wide_table_is_screened_for_the_columns_that_matter(gpurun):
    x = np.random.default_rng(0).integers(2, size=(700, 300))
    table = pd.DataFrame(x).add_prefix("c").assign(y=2 * x[:, 17] + x[:, 299] + 0.5)
    job = job_on(gpurun, table, epochs=20, optimizer="sgd") | {"model": {"layers": []}}
    importance = gpurun.train(job).summary["importance"]
    assert list(importance)[:2] == ["c17", "c299"]
    assert len(importance) <= 64


def test_it_needs_validation_rows(gpurun):
    run = gpurun.train(job_on(gpurun, mixed_table(50), epochs=1), {"data.validation": "none"})
    assert not {"importance", "baseline"} & set(run.summary)
    assert "random_split_of_dates" not in causes(run, "notices")


def test_a_random_split_of_dated_rows_is_noted_with_a_remedy_that_works(gpurun):
    job = gpurun.write_job(job_on(gpurun, mixed_table(200), epochs=1))
    run = gpurun.train(job)
    notice = causes(run, "notices")["random_split_of_dates"]
    assert "'day: sold'" in notice["message"]
    assert "by: last" in run.stderr
    (setting,) = re.findall("`(.*)`", notice["remedy"])
    for words in (setting.replace(": ", "=", 1), "data.validation=t.csv"):
        assert "flatters" not in gpurun.run("plan", job, "--set", words).stdout
    assert "flatters" in gpurun.run("plan", job).stdout
