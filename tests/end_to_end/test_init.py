"""`gpurun init`: the job that it writes fits the data, and trains as it is."""

import re
import shlex

import pytest
import yaml

from samples import arrays, save_arrays, write_reviews, write_table


def init(gpurun, *arguments, file="job.yaml"):
    """Returns the job's `data`, once it is known to plan."""
    gpurun.run("init", *arguments, "-o", file)
    gpurun.plan(gpurun.folder / file)
    return yaml.safe_load((gpurun.folder / file).read_text())["data"]


def test_the_sample_job_and_the_printed_commands_work(gpurun):
    (gpurun.folder / "sample.csv").write_text("precious")
    commands = gpurun.run("init").stdout.split("Next:\n")[1].splitlines()
    plan, train, predict = (gpurun.run(*shlex.split(line, comments=True)[1:]) for line in commands)
    assert "fruit" in plan.stdout
    assert float(re.search(r"accuracy ([\d.]+)", train.stdout)[1]) > 0.85
    assert "warning" not in train.stderr
    assert predict.stdout.startswith("prediction,probability_apple")

    job = (gpurun.folder / "job.yaml").read_text()
    assert "job.yaml: this file exists" in gpurun.run("init", expect=2).stderr
    assert (gpurun.folder / "job.yaml").read_text() == job
    assert (gpurun.folder / "sample.csv").read_text() == "precious"


def test_the_comments_are_the_decisions_and_can_be_taken_up(gpurun):
    init(gpurun, write_table(gpurun.folder / "homes.csv"), "--target", "kind")
    text = (gpurun.folder / "job.yaml").read_text()
    assert re.search(r"# +age +number, \d+ missing", text)
    keys = "validation|task|delimiter|header|model|  layers"
    pinned = re.sub(rf"^( *)# (({keys}):|    - )", r"\1\2", text, flags=re.MULTILINE)
    assert yaml.safe_load(pinned)["model"]["layers"]
    assert gpurun.plan(gpurun.write_job(pinned, "pinned.yaml")) == gpurun.plan(text)


@pytest.mark.parametrize(
    ("header", "row", "target"),
    [
        ("a,b,c\n", "{i}.5,{k},{k}7", "c"),
        ("a,Label,c\n", "{i}.5,{k},{k}7", "Label"),
        ("a,SalePrice,region\n", "{i}.5,{i}{k},r{k}", "SalePrice"),
        ("a,kind,row_id,day\n", "{i}.5,k{k},{i},2024-01-0{k}", "kind"),
        ("x,y,kind\n", "{i}.5,{k}.5,k{k}", "kind"),
        ("", "{i}.5,{k},k{k}", "c3"),
        ("", "k{k}\tthis is the text of message number {i} to you", "c1"),
        ("colour,taste\n", "c{k},t{k}", "taste"),
        ('a;"no: #1, really"\n', "{i}.5;{k}", "no: #1, really"),
    ],
)
def test_the_target_is_guessed_and_said(gpurun, header, row, target):
    rows = [row.format(i=i, k=i % 3 + 1) for i in range(90)]
    (gpurun.folder / "data").write_text(header + "\n".join(rows))
    assert f"The target '{target}' is a guess" in gpurun.run("init", "data").stdout
    assert yaml.safe_load((gpurun.folder / "job.yaml").read_text())["data"]["target"] == target
    plan = gpurun.plan(gpurun.folder / "job.yaml")
    assert plan["data"]["train_rows"] + plan["data"]["validation_rows"] == len(rows)


def test_files_that_belong_together_are_found(gpurun):
    folder = gpurun.folder / "my $data"
    folder.mkdir()
    write_table(folder / "train.csv")
    write_table(folder / "test.csv")
    expected = {"train": "../my $$data/train.csv", "test": "../my $$data/test.csv"}
    (gpurun.folder / "jobs").mkdir()
    data = init(gpurun, folder, "--target", "price,age", file="jobs/a.yaml")
    assert data == expected | {"target": ["price", "age"]}

    (folder / "test.csv").write_text("size,age,district,kind\n60,5,west,flat\n")
    stdout = gpurun.run("init", folder / "train.csv").stdout
    assert "test.csv is not used" in stdout
    assert "predict runs/job/latest 'my $data/test.csv'" in stdout


def test_arrays_and_texts(gpurun):
    (gpurun.folder / "set").mkdir()
    for split in ("train", "test"):
        save_arrays(gpurun.folder / "set", split, *arrays("pixels"))
    expected = {
        split: {"inputs": f"set/{split}-x.npy", "targets": f"set/{split}-y.npy"}
        for split in ("train", "test")
    }
    assert init(gpurun, "set") == expected
    assert init(gpurun, "set/train-x.npy", "--target", "set/train-y.npy", file="b.yaml") == expected

    reviews = write_reviews(gpurun.folder / "reviews.csv")
    assert init(gpurun, reviews, "--set", "data.text.unit=char", file="c.yaml")["target"] == "mood"
    assert "unit: char" in (gpurun.folder / "c.yaml").read_text()


def test_data_that_cannot_train_gets_no_job(gpurun):
    homes = write_table(gpurun.folder / "homes.csv")
    assert "mean 'price'" in gpurun.run("init", homes, "--target", "prize", expect=2).stderr
    assert "no such file" in gpurun.run("init", "houses.csv", expect=2).stderr
    assert not (gpurun.folder / "job.yaml").exists()


def test_a_faulty_validation_file_does_not_cost_the_test_file(gpurun):
    (gpurun.folder / "set").mkdir()
    write_table(gpurun.folder / "set/train.csv")
    write_table(gpurun.folder / "set/test.csv", seed=1)
    write_table(gpurun.folder / "set/val.csv", kinds=("flat", "barn"))
    data = init(gpurun, "set", "--target", "kind")
    assert data["test"] == "set/test.csv"
    assert "val.csv" not in str(data.get("validation"))
