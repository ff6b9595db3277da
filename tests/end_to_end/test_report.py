"""report.html as Chromium shows it, and the event files as TensorBoard reads them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from browser import DESKTOP, PHONE, Browser
from gpu_jobs import dense_job
from live_run import finish, start_training
from predictions import BRIEF, SMALL, column, predict, train_on_homes
from released.make import RELEASE
from samples import table_job
from scripts.processes import wait_until

HOSTILE = ["<script>", "</td><img src=x.png>", "a&amp;b'\""]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    tab = Browser(tmp_path_factory.mktemp("chromium"))
    try:
        tab.start()
        yield tab
    finally:
        tab.close()


def show(browser, folder):
    """Opens the page, and checks what must hold for any."""
    page = folder / "report.html"
    backgrounds = set()
    for width, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        browser.open(page, width, scheme)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert browser.complaints == []
        assert set(browser.requests) - {"data:,"} == {page.resolve().as_uri()}
    assert len(backgrounds) == 2
    assert browser.texts("script, img, iframe") == []


def homes_job(gpurun, **more):
    return table_job(gpurun.folder, train={"epochs": 3}, **more)


def test_a_classifier_has_every_section_and_its_classes_stay_text(gpurun, browser):
    job = homes_job(gpurun, name="<b>homes")
    table = gpurun.folder / "homes.csv"
    text = table.read_text()
    for kind, name in zip(("flat", "house", "villa"), HOSTILE, strict=True):
        text = text.replace(kind, '"' + name.replace('"', '""') + '"')
    table.write_text(text)
    run = gpurun.train(job)
    show(browser, run.folder)

    assert browser.texts("h1, header .status") == ["<b>homes", "Finished"]
    sections = browser.evaluate("[...document.querySelectorAll('section')].map(one => one.id)")
    assert sections == ["curves", "predictions", "merit", "devices", "time", "events", "job"]
    scores = run.summary["validation"]
    assert browser.texts(".tiles dd")[0].startswith(f"{100 * scores['accuracy']:.2f}%")
    assert browser.texts(".matrix thead th") == sorted(HOSTILE)
    assert browser.texts(".matrix tbody td") == [str(n) for row in scores["confusion"] for n in row]
    assert browser.texts("#job pre") == [(run.folder / "job.yaml").read_text().strip()]

    # The higher the loss, the higher its dot.
    dots = "document.querySelector('.plot .validation').querySelectorAll('circle')"
    depths = browser.evaluate(f"[...{dots}].map(dot => dot.getBoundingClientRect().y)")
    losses = [line["loss"] for line in run.metrics if line["split"] == "validation"]
    assert np.corrcoef(depths, losses)[0, 1] < -0.999


def places_in(browser, plot, points):
    """Where the browser draws the points of a plot, from 0 to 1 rightwards and upwards."""
    return browser.evaluate(f"""(() => {{
        const plot = document.querySelector('{plot}');
        const frame = plot.querySelector('.guide').getBoundingClientRect();
        return ({points}).map(({{x, y}}) =>
            [(x - frame.left) / frame.width, (frame.bottom - y) / frame.height]);
    }})()""")


def test_roc_calibration_and_importance_are_drawn_where_their_numbers_say(gpurun, browser):
    random = np.random.default_rng(0)
    names = [*HOSTILE, "long" * 100]
    table = pd.DataFrame(random.standard_normal((900, 4)), columns=names)
    level = table @ [1.5, 1, 0.5, 0] + random.standard_normal(len(table))
    table.assign(y=np.where(level > 1, "<u>", "0")).to_csv(gpurun.folder / "t.csv", index=False)
    data = {"train": "t.csv", "target": "y", "validation": 0.4}
    run = gpurun.train({"data": data, "model": SMALL, "train": BRIEF})
    show(browser, run.folder)
    summary, sample = run.summary, json.loads((run.folder / "sample.json").read_text())

    (curve,) = sample["roc"]
    corners = """[...plot.querySelector('polyline').points]
        .map(point => point.matrixTransform(plot.querySelector('polyline').getScreenCTM()))"""
    expected = np.transpose([curve["false_positive_rate"], curve["true_positive_rate"]])
    np.testing.assert_allclose(places_in(browser, ".roc", corners), expected, atol=0.005)
    assert f"<u> (AUC {summary['validation']['auc']:.3f})" in browser.texts("#predictions .key")

    centres = """[...plot.querySelectorAll('circle')].map(dot => dot.getBoundingClientRect())
        .map(box => ({x: box.x + box.width / 2, y: box.y + box.height / 2}))"""
    expected = [[one["predicted"], one["observed"]] for one in sample["calibration"]]
    np.testing.assert_allclose(places_in(browser, ".calibration", centres), expected, atol=0.005)

    assert browser.texts(".importance dt") == list(summary["importance"]) == names
    bars = "[...document.querySelectorAll('.importance b')]"
    widths = np.array(browser.evaluate(f"{bars}.map(bar => bar.getBoundingClientRect().width)"))
    rises = np.array(list(summary["importance"].values()))
    assert widths[0] > 100
    np.testing.assert_allclose(widths / widths[0], rises / rises[0], atol=0.03)

    real, trivial = (one["validation"]["accuracy"] for one in (summary, summary["baseline"]))
    assert browser.texts(".baseline td")[3:6] == ["Accuracy", f"{real:.2%}", f"{trivial:.2%}"]
    assert browser.texts(".tiles small")[0] == f"a trivial model: {trivial:.2%}"


def test_labels_have_a_curve_each_and_no_confusion_matrix(gpurun, browser):
    rows = [f"{i % 4},{';'.join(HOSTILE[:2][: i % 4])}" for i in range(200)]
    (gpurun.folder / "t.csv").write_text("\n".join(["x,y", *rows]))
    data = {"train": "t.csv", "target": "y", "task": "multilabel"}
    run = gpurun.train({"data": data, "model": SMALL, "train": BRIEF})
    show(browser, run.folder)
    assert browser.texts("#predictions h3") == ["Labels", "ROC curves", "Calibration"]
    curves = [f"{name} (AUC 1.000)" for name in sorted(HOSTILE[:2])]
    assert browser.texts("#predictions .key") == [*curves, "all labels"]
    assert "Micro F1" in browser.texts(".baseline td")


def test_a_regression_draws_what_predict_gives_against_the_truth(gpurun, browser):
    run = train_on_homes(gpurun, "price")
    (drawn,) = json.loads((run.folder / "sample.json").read_text())["targets"]
    rows = predict(gpurun, run, "test.csv", "--keep", "price")
    for ours, theirs in (("actual", "price"), ("predicted", "prediction")):
        np.testing.assert_allclose(drawn[ours], np.array(column(rows, theirs), float), rtol=1e-4)
    show(browser, run.folder)
    assert len(browser.texts(".cloud circle")) == len(rows)

    shared = gpurun.train(gpurun.folder / "job.yaml", {"resources.workers": 2})
    (again,) = json.loads((shared.folder / "sample.json").read_text())["targets"]
    assert again["actual"] == drawn["actual"]
    np.testing.assert_allclose(again["predicted"], drawn["predicted"], rtol=1e-3)


def test_it_names_each_gpu_and_the_one_that_was_left_out(gpurun, browser):
    run = gpurun.simulate("h100,h100:asleep").train(dense_job(gpurun))
    show(browser, run.folder)
    (device,) = browser.texts("#devices tbody tr")
    assert "(simulated)" in device
    assert f"{run.summary['workers'][0]['samples']:,}" in device
    assert browser.texts("header .flag")[0] == "1 fallback"
    assert run.summary["fallbacks"][0]["message"] in browser.texts(".events li")[0]


def test_a_live_run_keeps_it_current_and_a_failed_one_says_why(gpurun, browser):
    live = start_training(gpurun, gpurun.write_job(homes_job(gpurun)), 1)
    page = live.folder / "report.html"
    wait_until(page.exists, "page")
    assert "data-status='running'" in page.read_text()
    assert "http-equiv='refresh'" in page.read_text()
    live.process.terminate()
    finish(gpurun, live, 143)
    show(browser, live.folder)
    assert browser.texts("header .status") == ["Stopped"]
    assert browser.texts("meta[http-equiv=refresh]") == []

    wild = {"train.optimizer": "sgd", "train.learning_rate": 1e6, "data.target": "price"}
    failed = gpurun.train(homes_job(gpurun), wild, expect=1)
    show(browser, failed.folder)
    assert browser.texts(".failure strong") == [failed.summary["error"]["message"]]


def test_a_sweep_compares_its_trials(gpurun, browser):
    sweep = gpurun.train(homes_job(gpurun, sweep={"train.learning_rate": [1e-5, 0.01, 1e-3]}))
    show(browser, sweep.folder)
    assert browser.texts("#trials a") == ["Trial 2", "Trial 3", "Trial 1"]
    assert len(browser.texts("#curves .card:first-child polyline")) == 3
    best = browser.evaluate("document.querySelector('#trials a').href")
    assert best == (sweep.folder / "best/report.html").resolve().as_uri()


def test_folds_are_listed_with_their_mean_and_all_their_predictions(gpurun, browser):
    run = gpurun.train(homes_job(gpurun), {"data.validation": {"folds": 2}})
    show(browser, run.folder)
    assert browser.texts("#folds a") == ["Fold 1", "Fold 2"]
    assert browser.texts("#folds td > strong")[0] == "Mean"
    assert len(browser.texts("#curves .card:first-child polyline")) == 2
    assert "On 600 validation rows." in browser.texts("#predictions")[0]
    assert "Importance of the columns" in browser.texts("#merit")[0]


def test_a_command_has_its_devices_events_and_own_curves(gpurun, browser):
    script = """
        for loss in 0.9 0.5; do echo "{\\"loss\\": $loss}" >>"$GPURUN_RUN_DIR/metrics.jsonl"; done
        echo '<script>alert(1)</script>' >&2; exit 7
    """
    job = {"command": ["sh", "-c", script], "recovery": {"restarts": 1}}
    run = gpurun.simulate("h100,h100").train(job, expect=7)
    show(browser, run.folder)
    assert browser.texts("header .status, header .flag") == ["Failed", "1 restart"]
    assert "<script>alert(1)</script>" in browser.texts(".failure")[0]
    *gpus, worker = browser.texts("#devices tbody tr")
    assert ["(simulated)" in row for row in gpus] == [True, True]
    assert worker.endswith("Exit code7")
    assert len(browser.texts("#curves circle")) == 4


def test_report_writes_it_for_a_run_of_the_first_release(gpurun, browser):
    finished = shutil.copytree(RELEASE / "finished/image", gpurun.folder / "finished")
    gpurun.run("report", finished)
    show(browser, finished)
    assert browser.texts("#predictions h3, #merit h3") == ["Confusion matrix", "Classes"]

    folder = shutil.copytree(RELEASE / "stopped/image", gpurun.folder / "runs/old/001")
    assert gpurun.run("report", "latest").stdout == "runs/old/001/report.html\n"
    show(browser, folder)
    assert browser.texts("#curves h3")[0].startswith("Loss")

    (folder / "metrics.jsonl").write_text('{"loss": "low"}\n[\n{"loss": 1e308, "step": -1e308}\n')
    gpurun.run("report", folder)
    show(browser, folder)

    lines = [
        {"step": step, "split": "train" if step % 2500 else "validation", "loss": 1 + 1 / step}
        for step in range(1, 50_001)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    gpurun.run("report", folder)
    show(browser, folder)
    rare = "document.querySelector('.plot .validation polyline').points.length"
    assert browser.evaluate(rare) == 20
    assert (folder / "report.html").stat().st_size < 100_000

    (folder / "summary.json").write_text("{")
    assert "summary.json: this file is damaged" in gpurun.run("report", folder, expect=2).stderr


def scalars_of(reader):
    reader.Reload()
    tags = reader.Tags()["scalars"]
    return {tag: [(one.step, one.value) for one in reader.Scalars(tag)] for tag in tags}


def scalars_in(lines):
    scalars = {}
    for line in lines:
        for key in line.keys() - {"step", "epoch", "split", "rows"}:
            point = (line["step"], float(np.float32(line[key])))
            scalars.setdefault(f"{line['split']}/{key}", []).append(point)
    return scalars


@pytest.mark.parametrize("target", ["kind", "price"])
def test_tensorboard_reads_the_metrics_also_after_a_resume(gpurun, target):
    run = train_on_homes(gpurun, target, {"epochs": 3})
    watching = EventAccumulator(str(run.folder / "tensorboard"))
    assert scalars_of(watching) == scalars_in(run.metrics)
    assert "test/loss" in scalars_of(watching)

    # The earlier test scores are then no longer among the metrics.
    gpurun.run("job.yaml", "--output", run.folder, "--set", "train.epochs=5")
    assert len(scalars_in(run.metrics)["train/loss"]) == 5
    assert scalars_of(watching) == scalars_in(run.metrics)
    assert scalars_of(EventAccumulator(watching.path)) == scalars_in(run.metrics)
