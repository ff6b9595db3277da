"""A bad job or bad data is explained before anything starts, and a diverged run says where."""

import gzip
import random
import re

import numpy as np
import pytest

from samples import array_job, arrays, write_table

DATA = "data:\n  train: homes.csv\n  target: kind\n"


def refused(gpurun, job, *arguments):
    """The message for a job that must end with code 2, a remedy, and no run folder."""
    run = gpurun.run(gpurun.write_job(job).name, *arguments, expect=2)
    assert not (gpurun.folder / "runs").exists()
    assert run.stdout == ""
    assert "fix:" in run.stderr
    return run.stderr


@pytest.fixture
def homes(gpurun):
    path = gpurun.folder / "homes.csv"
    write_table(path, rows=60)
    return path


@pytest.mark.usefixtures("homes")
@pytest.mark.parametrize(
    ("job", "place", "words"),
    [
        (DATA + "train:\n  epoch: 3\n", "job.yaml:5:3", ["epoch", "epochs"]),
        (DATA + "train:\n  epochs: 3\n  epochs: 4\n", "job.yaml:6:3", ["epochs"]),
        (DATA + "train:\n  batch_size: many\n", "job.yaml:5:", ["many"]),
        (DATA + "train:\n  batch_size: 0\n", "job.yaml:5:", ["batch_size"]),
        (DATA + "train:\n  learning_rate: .nan\n", "job.yaml:5:", ["learning_rate"]),
        (DATA + "train:\n  optimizer: adamm\n", "job.yaml:5:", ["adamm", "adam"]),
        (DATA + "train:\n  loss: mse\n", "job.yaml:5:", ["loss", "classes"]),
        (DATA + "train:\n  class_weights: {hut: 2}\n", "job.yaml:5:", ["hut"]),
        (DATA + "train: [epochs\n", "job.yaml:", []),
        (DATA + "resources:\n  workers: -1\n", "job.yaml:5:", ["workers"]),
        (DATA + "model:\n  layers:\n    - dnese: 8\n", "job.yaml:6:", ["dnese", "dense"]),
        (DATA + "model:\n  layers:\n    - dropout: 1.5\n", "job.yaml:6:", ["1.5"]),
        (
            DATA + "model:\n  layers:\n    - conv2d: {filters: 4, kernel: 3}\n",
            "job.yaml:6:",
            ["conv2d"],
        ),
        (
            DATA + "model:\n  layers:\n    - dense: {units: 1, activation: sigmoid}\n",
            "job.yaml:6:",
            ["sigmoid"],
        ),
        (DATA + "model:\n  weights: absent.safetensors\n", "", ["absent.safetensors"]),
        (DATA.replace("kind", "knid"), "job.yaml:3:", ["knid", "kind"]),
        (DATA.replace("homes", "absent"), "job.yaml:2:", ["absent.csv"]),
        (DATA.replace("homes", "$GPURUN_UNSET/homes"), "job.yaml:2:", ["GPURUN_UNSET"]),
        ("", "job.yaml", ["data"]),
    ],
    ids=lambda value: value.removeprefix(DATA) if isinstance(value, str) else "",
)
def test_a_bad_job_gives_place_cause_and_remedy(gpurun, job, place, words):
    message = refused(gpurun, job)
    assert place in message
    for word in words:
        assert re.search(rf"\b{re.escape(word)}\b", message), message


@pytest.mark.usefixtures("homes")
def test_all_errors_of_a_job_are_listed_together(gpurun):
    message = refused(gpurun, DATA + "train:\n  epoch: 3\n  batch_size: many\nresorces: {}\n")
    assert set(re.findall(r"job\.yaml:(\d+):\d+", message)) == {"5", "6", "7"}


@pytest.mark.usefixtures("homes")
def test_a_bad_setting_names_the_option(gpurun):
    message = refused(gpurun, DATA, "--set", "train.epoch=3")
    assert "--set" in message
    assert "epochs" in message


def test_a_model_that_leaves_an_image_names_the_layer_that_would_mend_it(gpurun):
    job = array_job(gpurun.folder, *arrays("image"), [{"conv2d": {"filters": 4, "kernel": 3}}])
    assert "flatten" in refused(gpurun, job)


@pytest.mark.parametrize("row", ["1,2,north,flat,3,4,5", "1,2"], ids=["long", "short"])
def test_a_ragged_row_is_reported_with_its_line(gpurun, homes, row):
    lines = homes.read_text().splitlines()
    lines[41] = row
    homes.write_text("\n".join(lines))
    assert "homes.csv:42" in refused(gpurun, DATA)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: b"",
        lambda content: content.splitlines(keepends=True)[0],
        lambda content: gzip.compress(content)[:300],
        lambda content: random.Random(0).randbytes(3000),
    ],
    ids=["empty", "only a header", "cut gzip", "binary"],
)
def test_an_unreadable_table_is_named(gpurun, homes, spoil):
    homes.write_bytes(spoil(homes.read_bytes()))
    assert "homes.csv" in refused(gpurun, DATA)


def test_a_cut_array_is_named(gpurun):
    job = array_job(gpurun.folder, *arrays("vector"), [])
    path = gpurun.folder / job["data"]["train"]["inputs"]
    path.write_bytes(path.read_bytes()[:-10])
    assert path.name in refused(gpurun, job)


def test_arrays_of_unequal_length_give_both_counts(gpurun):
    x, y = arrays("vector")
    message = refused(gpurun, array_job(gpurun.folder, x, y[:97], []))
    assert re.search(r"\b101\b", message)
    assert re.search(r"\b97\b", message)


def test_nan_in_an_array_is_refused_before_training(gpurun):
    x, y = arrays("vector")
    x[57, 3] = np.nan
    assert "train-x.npy" in refused(gpurun, array_job(gpurun.folder, x, y, []))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_loss_that_is_no_number_ends_the_run_and_names_the_step(gpurun, workers):
    x, y = arrays("vector", "number")
    job = array_job(
        gpurun.folder, x, y, [{"dense": 8}], learning_rate=1e6, epochs=99, max_steps=500
    )
    run = gpurun.train(job, {"resources.workers": workers}, expect=1)
    error = run.summary["error"]
    assert (run.summary["status"], error["cause"]) == ("failed", "diverged")
    step = int(re.search(r"step (\d+)", run.stderr)[1])
    # Each step multiplies the weights by a million or more, so float32 ends within a few.
    assert 1 <= step <= 5
    assert "learning_rate" in error["remedy"]
    assert not run.weights_file.exists()


def damage(content, chance):
    """Cuts the content short, or changes, drops or repeats a few bytes near its start."""
    if chance.random() < 0.2:
        return content[: chance.randrange(len(content))]
    damaged = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(min(len(damaged), 400))
        other = bytes([chance.choice(b'\0\xff\n",:[]{}&*-9 ')])
        damaged[at : at + 1] = chance.choice([other, b"", damaged[at : at + 1] * 2])
    return bytes(damaged)


@pytest.mark.parametrize("name", ["job.yaml", "homes.csv", "train-x.npy", "model.safetensors"])
def test_damaged_files_never_crash_a_plan(gpurun, homes, name):
    job = array_job(gpurun.folder, *arrays("vector"), [{"dense": 4}], max_steps=1)
    if name != "train-x.npy":
        job["data"] = {"train": homes.name, "target": "kind"}
    if name == "model.safetensors":
        gpurun.train(job).weights_file.rename(gpurun.folder / name)
        job["model"] = {"weights": name}
    gpurun.write_job(job)
    path = gpurun.folder / name
    content, chance = path.read_bytes(), random.Random(0)

    codes = set()
    for _ in range(40):
        path.write_bytes(damage(content, chance))
        run = gpurun.run("plan", "job.yaml", expect=None)
        assert run.code in (0, 2), f"{path.read_bytes()[:400]!r}\n{run.stderr}"
        codes.add(run.code)
    assert 2 in codes
