"""Training on folders of images or texts, and on tables that list images."""

import json

import numpy as np
from PIL import Image

from image_samples import write_classes
from predictions import column, predict
from samples import arrays, save_arrays

SHORT = {"epochs": 15, "batch_size": 8, "learning_rate": 0.003}


def test_a_folder_alone_trains_and_its_run_pins_the_choices(gpurun):
    write_classes(gpurun.folder / "train", ("red", "green", "blue"))
    write_classes(gpurun.folder / "test", ("red", "blue"), seed=1)
    run = gpurun.train({"data": {"train": "train", "test": "test"}, "train": SHORT})
    assert run.summary["data"]["classes"] == ["blue", "green", "red"]
    assert run.summary["test"]["accuracy"] == 1
    assert run.resolved_job["data"]["image"] == {"size": [12, 12], "channels": 3, "column": ""}
    assert "images of 12x12 with 3 channels" in run.stderr
    assert "vary in size" in run.stderr
    scores = json.loads(gpurun.run("evaluate", run.folder, "test", "--json").stdout)
    assert scores["confusion"] == run.summary["test"]["confusion"]
    again = gpurun.train(run.folder / "job.yaml")
    assert again.weights_file.read_bytes() == run.weights_file.read_bytes()


def test_png_files_are_the_same_experiment_as_their_array(gpurun):
    x, y = arrays("pixels")
    x, y = x[np.argsort(y, kind="stable")], np.sort(y)
    for row, label in enumerate(y):
        (gpurun.folder / f"files/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[row]).save(gpurun.folder / f"files/{label}/{row}.png")
    runs = [
        gpurun.train({"data": {"train": train}, "train": {"max_steps": 3}})
        for train in ("files", save_arrays(gpurun.folder, "train", x, y))
    ]
    records = [json.loads((run.folder / "experiment.json").read_text()) for run in runs]
    assert records[0]["data"] == records[1]["data"]
    assert runs[0].metrics == runs[1].metrics


def test_a_table_of_paths_predicts_a_number(gpurun):
    (gpurun.folder / "set/images").mkdir(parents=True)
    lines = ["id,file,brightness"]
    for row, level in enumerate(np.random.default_rng(0).integers(20, 200, size=60)):
        pixels = np.full((6, 6), level, np.uint8) + np.eye(6, dtype=np.uint8) * 50
        Image.fromarray(pixels).save(gpurun.folder / f"set/images/photo {row}.png")
        lines.append(f"{row + 1},images/photo {row}.png,{level * 1.5}")
    (gpurun.folder / "set/list.csv").write_text("\n".join(lines))
    data = {"train": "set/list.csv", "target": "brightness", "validation": 0.2}
    run = gpurun.train({"data": data, "train": SHORT})
    assert run.resolved_job["data"]["image"] == {"size": [6, 6], "channels": 1, "column": "file"}
    assert run.summary["validation"]["r2"] > 0.9
    assert len(gpurun.run("predict", run.folder, "set/list.csv").stdout.splitlines()) == 61


def test_tables_name_the_files_in_the_folders_that_are_named_after_them(gpurun):
    for split, names in {"train": ["red", "blue"] * 12, "test": ["blue", "blue", "red"]}.items():
        (gpurun.folder / split).mkdir()
        for i, name in enumerate(names):
            Image.new("RGB", (4 + i, 4), name).save(gpurun.folder / f"{split}/{i}.png")
        rows = "".join(f"{i}.png,{name}\n" for i, name in enumerate(names))
        (gpurun.folder / f"{split}.csv").write_text("file,y\n" + rows)
    data = {"train": "train.csv", "test": "test.csv", "target": "y"}
    run = gpurun.train({"data": data, "train": SHORT})
    assert run.summary["test"]["accuracy"] == 1
    assert column(predict(gpurun, run, "test.csv")) == ["blue", "blue", "red"]


def test_fine_tuning_keeps_the_size_and_takes_other_classes(gpurun):
    write_classes(gpurun.folder / "old", ("red", "blue"))
    write_classes(gpurun.folder / "new", ("red", "green"), seed=1)
    image = {"size": [8, 6]}
    first = gpurun.train({"data": {"train": "old", "image": image}, "train": SHORT})
    job = {"data": {"train": "new"}, "model": {"weights": str(first.weights_file)}, "train": SHORT}
    tuned = gpurun.train(job)
    assert "1 of 2 classes are new" in tuned.stderr
    assert tuned.resolved_job["data"]["image"] == image | {"channels": 3, "column": ""}
    assert tuned.summary["validation"]["accuracy"] == 1
    assert "take images of 8x6" in gpurun.train(job, {"data.image.size": 9}, expect=2).stderr


def test_folders_of_texts_train_without_a_key(gpurun):
    random = np.random.default_rng(0)
    for mood, clue in {"glad": "génial", "sad": "nul"}.items():
        (gpurun.folder / "reviews" / mood).mkdir(parents=True)
        for i in range(40):
            words = random.permutation([clue, *random.choice(["le", "film", "était", "très"], 6)])
            encoding = ["utf-8", "utf-8-sig", "utf-16"][i % 3]
            (gpurun.folder / f"reviews/{mood}/{i}.txt").write_text(" ".join(words), encoding)
    run = gpurun.train({"data": {"train": "reviews", "validation": 0.3}, "train": SHORT})
    assert run.summary["validation"]["accuracy"] == 1
    cut = gpurun.train({"data": {"train": "reviews", "text": {"unit": "word"}}, "train": SHORT})
    assert cut.resolved_job["data"]["text"]["vocabulary"] == 8
    assert (
        json.loads(gpurun.run("evaluate", run.folder, "reviews", "--json").stdout)["accuracy"] == 1
    )


def test_annotations_that_alternate_with_the_images_do_not_hide_them(gpurun):
    for image in list(write_classes(gpurun.folder / "pets", each=20).glob("*/*")):
        image.with_name(image.stem + ".Ann").write_text("a note")
    (gpurun.folder / "pets/train.txt").write_text("red/0.png\nblue/0.png\n")
    gpurun.run("init", "pets")
    assert (
        "image"
        in gpurun.train(gpurun.folder / "job.yaml", {"train.epochs": 1}).resolved_job["data"]
    )


def test_folders_of_splits_are_told_from_classes_with_subfolders(gpurun):
    for name in ("valid", "invalid"):
        write_classes(gpurun.folder / "parts" / name, each=3)
    assert gpurun.plan({"data": {"train": "parts"}})["data"]["classes"] == ["invalid", "valid"]
    for name in ("train", "val", "archive"):
        write_classes(gpurun.folder / "set" / name, each=3)
    assert "set/train" in gpurun.train({"data": {"train": "set"}}, expect=2).stderr
