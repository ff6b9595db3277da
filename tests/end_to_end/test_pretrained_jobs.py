"""`model.pretrained` among the other features: heads, freezing, resuming, the hub."""

import json
import os
import shutil
import signal

import numpy as np
import pytest
import safetensors.numpy
import yaml

from harness import summary_of
from hub_server import MODEL, Hub
from live_run import finish, start_training
from predictions import predict
from resumable import assert_identical, checkpoints, cut_at, run_in, tensors_of
from small_models import CLASSES, Peer, Rows, probabilities, save_model, sgd_job, weights_in

UNMOVED = {"train.learning_rate": 0, "train.max_steps": 1}


@pytest.fixture
def rows(gpurun):
    return Rows("roberta", gpurun.folder)


@pytest.fixture
def model(gpurun):
    dropout = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
    return save_model("roberta", gpurun.folder / "model", **dropout)


@pytest.fixture
def hub(gpurun):
    served = Hub()
    gpurun.env = {name: v for name, v in gpurun.env.items() if not name.startswith("HF_")}
    gpurun.env |= {"HF_ENDPOINT": served.url, "HF_HOME": str(gpurun.folder / "hf")}
    gpurun.env["no_proxy"] = "127.0.0.1"
    yield served
    served.close()


def files_of(model):
    return {file.name: file.read_bytes() for file in model.iterdir()}


def two_lines(rows, model):
    data = {"train": str(rows.file), "target": "verdict"}
    return {"data": data, "model": {"pretrained": str(model)}}


def test_workers_get_as_many_tokens_though_the_long_texts_come_first(gpurun, rows, model):
    texts = [" ".join(["new"] * words) for words in (12, 12, 12, 12, 1, 1, 1, 1)]
    rows.file.write_text("text,verdict\n" + "".join(f"{t},c{i % 2}\n" for i, t in enumerate(texts)))
    job = sgd_job(rows, model, steps=8) | {"resources": {"workers": 2}}
    job["data"] = {"train": str(rows.file), "target": "verdict", "validation": "none"}
    job["data"]["text"] = {"column": "text"}
    job["train"] |= {"batch_size": 8, "epochs": 8}
    gpurun.run(gpurun.write_job(job), "--output", "run", "--profile")
    events = json.loads((gpurun.folder / "run/trace.json").read_text())["traceEvents"]
    norms = [event for event in events if event["name"].startswith("layer norm [")]
    first, second = ({e["name"] for e in norms if e["pid"] == rank} for rank in (0, 1))
    assert first == second != set()


def move_branch(gpurun, hub):
    """To a commit that cannot be used at all."""
    hub.publish({"pytorch_model.bin": b"PK"})
    next(gpurun.folder.glob("hf/hub/models--*/refs/main")).unlink()


def change_config(model, name="config.json", **changes):
    file = model / name
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def changed(run, start):
    return {name for name, w in run.weights.items() if not np.array_equal(w, start[name])}


def test_two_lines_get_defaults_for_fine_tuning_which_the_run_pins(gpurun, rows, model):
    run = gpurun.train(two_lines(rows, model))
    train = run.resolved_job["train"]
    assert (train["batch_size"], train["clip_norm"], train["epochs"]) == (32, 1, 10)
    assert train["optimizer"]["name"] == "adamw"
    assert train["schedule"] == {"name": "linear", "warmup_steps": 1}
    assert run.resolved_job["data"]["text"]["length"] == 19
    assert "Confusion" in (run.folder / "report.html").read_text()
    again = gpurun.train(run.folder / "job.yaml")
    assert again.weights_file.read_bytes() == run.weights_file.read_bytes()

    stated = {"batch_size": 128, "optimizer": "adam", "schedule": "constant", "clip_norm": "none"}
    kept = gpurun.train(two_lines(rows, model) | {"train": stated}).resolved_job["train"]
    assert (kept["batch_size"], kept["clip_norm"]) == (128, "none")
    assert (kept["optimizer"]["name"], kept["schedule"]["warmup_steps"]) == ("adam", 0)
    options = {"train.optimizer.eps": 0.1, "train.schedule.warmup_steps": 2}
    train = gpurun.train(two_lines(rows, model), options).resolved_job["train"]
    assert (train["optimizer"]["name"], train["schedule"]["name"]) == ("adamw", "linear")


@pytest.mark.parametrize(
    ("labels", "order"),
    [(["GOOD", "bad", "fair"], [1, 2, 0]), (3, [0, 1, 2]), (["x", "y", "good"], None), (2, None)],
)
def test_a_stored_head_is_kept_only_if_it_is_for_the_datas_labels(gpurun, rows, labels, order):
    model = save_model("roberta", gpurun.folder / "model", labels)
    run = gpurun.train(sgd_job(rows, model), UNMOVED)
    assert ("the model's own head is kept" in run.stderr) == (order is not None)
    if order:
        theirs = Peer(model).outputs(rows.inputs).softmax(1)[:, order]
        ours = probabilities(predict(gpurun, run, rows.file), CLASSES)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    else:
        assert "random weights: classifier.out_proj" in run.stderr
        assert not run.weights["classifier.out_proj.bias"].any()


def test_files_without_a_head_and_with_the_first_berts_names_load(gpurun):
    rows, model = Rows("bert", gpurun.folder), save_model("bert", gpurun.folder / "model")
    start = {name: w.astype(np.float16) for name, w in weights_in(model).items()}
    old = {
        name.removeprefix("bert.")
        .replace("Norm.weight", "Norm.gamma")
        .replace("Norm.bias", "Norm.beta"): w
        for name, w in start.items()
        if name.startswith("bert.e")
    }
    safetensors.numpy.save_file(old, model / "model.safetensors")
    run = gpurun.train(sgd_job(rows, model), {"model.freeze": "backbone"})
    assert "random weights: bert.pooler.dense, classifier" in run.stderr
    assert {name.split(".")[-2] for name in changed(run, start)} == {"dense", "classifier"}
    assert f"{18 * 19 + 3 * 19} parameters to train and " in run.stderr


@pytest.mark.parametrize(
    ("freeze", "frozen"),
    [
        ("backbone", "roberta."),
        (["embeddings", "*.layer.0.*"], ("roberta.emb", "roberta.encoder.layer.0")),
    ],
)
def test_frozen_weights_stay_and_are_in_no_checkpoint(gpurun, rows, model, freeze, frozen):
    job = sgd_job(rows, model, rate=0.01)
    job["model"]["freeze"] = freeze
    job["train"] |= {"optimizer": "adamw", "keep": "best"}
    job["data"]["validation"] = 0.2
    run = gpurun.train(job | {"checkpoint": {"every": "7 steps", "keep": 5}})
    trained = {name for name in run.weights if not name.startswith(frozen)}
    assert changed(run, weights_in(model)) == trained
    stored = tensors_of(checkpoints(run.folder)[7])
    assert {name.partition("/")[2] for name in stored} == trained
    assert_identical(run_in(gpurun, cut_at(run, 7)), run)


def test_a_frozen_batch_norm_keeps_its_statistics_and_lets_the_batch_be_split(gpurun):
    rows, model = Rows("timm", gpurun.folder), save_model("timm", gpurun.folder / "model")
    job = sgd_job(rows, model)
    job["model"]["freeze"] = "backbone"
    run = gpurun.train(job)
    assert changed(run, weights_in(model)) == {"fc.weight", "fc.bias"}
    split = gpurun.train(job, {"train.micro_batch": 2})
    np.testing.assert_allclose(split.weights["fc.weight"], run.weights["fc.weight"], atol=1e-5)


def test_a_fine_tuned_model_needs_nothing_else_to_predict_or_to_train_on(gpurun, rows, model):
    first = gpurun.train(sgd_job(rows, model))
    before = predict(gpurun, first, rows.file)
    shutil.rmtree(model)
    assert str(gpurun.folder).encode() not in first.weights_file.read_bytes()
    assert predict(gpurun, first, rows.file) == before
    job = {"data": rows.data, "model": {"weights": str(first.weights_file), "freeze": "backbone"}}
    second = gpurun.train(job)
    assert second.resolved_job["train"]["batch_size"] == 32
    assert {name.partition(".")[0] for name in changed(second, first.weights)} == {"classifier"}


def test_init_writes_a_job_that_runs(gpurun, rows, model):
    gpurun.run("init", rows.file, "--target", "verdict", "--set", "model.pretrained=model")
    job = yaml.safe_load((gpurun.folder / "job.yaml").read_text())
    assert (job["model"], job["train"]["batch_size"]) == ({"pretrained": "./model"}, 32)
    assert gpurun.train(gpurun.folder / "job.yaml").summary["status"] == "finished"


def test_a_sweeps_trials_have_the_defaults_and_one_commit(gpurun, rows, model, hub):
    commit = hub.publish(files_of(model))
    job = two_lines(rows, MODEL) | {"sweep": {"model.freeze": ["none", "backbone"]}}
    run = gpurun.train(job)
    trials = [
        yaml.safe_load(file.read_text()) for file in sorted(run.folder.glob("trial-*/job.yaml"))
    ]
    assert [trial["model"]["pretrained"] for trial in trials] == [f"{MODEL}@{commit}"] * 2
    assert [trial["train"]["learning_rate"] for trial in trials] == [0.001, 0.003]
    assert len(hub.downloads()) == len({seen.path for seen in hub.downloads()})
    move_branch(gpurun, hub)
    assert "stays at the commit" in run_in(gpurun, run.folder).stderr


def test_a_run_resumes_from_its_own_commit_after_the_branch_has_moved(gpurun, rows, model, hub):
    commit = hub.publish(files_of(model))
    run = gpurun.train(sgd_job(rows, MODEL) | {"checkpoint": {"every": "7 steps", "keep": 5}})
    assert run.resolved_job["model"]["pretrained"] == f"{MODEL}@{commit}"
    move_branch(gpurun, hub)
    assert_identical(run_in(gpurun, cut_at(run, 7)), run)

    hub.publish(files_of(save_model("roberta", gpurun.folder / "newer", stirred=False)), "v2")
    other = run_in(gpurun, cut_at(run, 14), "--set", f"model.pretrained={MODEL}@v2", expect=2)
    assert "starting weights differ" in other.stderr


def test_a_restart_does_not_take_frozen_weights_that_have_changed(gpurun, rows, model):
    job = sgd_job(rows, model, steps=10**8, rate=0)
    job["model"]["freeze"] = "backbone"
    live = start_training(gpurun, gpurun.write_job(job), 1)
    other = save_model("roberta", gpurun.folder / "other", stirred=False)
    shutil.copyfile(other / "model.safetensors", model / "model.safetensors")
    os.kill(summary_of(live.folder)["workers"][0]["pid"], signal.SIGKILL)
    assert "has changed during the run" in finish(gpurun, live, 1).stderr


@pytest.mark.parametrize(
    ("kinds", "settings"),
    [
        (1, {}),
        (2, {"model_input_names": ["input_ids", "attention_mask"], "truncation_side": "right"}),
        (2, {"tokenizer_class": "BertTokenizer", "do_lower_case": True}),
    ],
    ids=str,
)
def test_a_tokenizers_settings_count_as_in_transformers(gpurun, kinds, settings):
    rows = Rows("bert", gpurun.folder)
    rows.file.write_text(rows.file.read_text().replace("w1", "W1"))
    pairs = [tuple(text.replace("w1", "W1") for text in pair) for pair in rows.inputs]
    model = save_model("bert", gpurun.folder / "model", type_vocab_size=kinds)
    change_config(model, "tokenizer_config.json", **settings)
    cased = {
        "lowercase": False,
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": None,
    }
    change_config(model, "tokenizer.json", normalizer={"type": "BertNormalizer"} | cased)
    run = gpurun.train(sgd_job(rows, model), UNMOVED)
    ours = probabilities(predict(gpurun, run, rows.file), CLASSES)
    gpurun.run("export", run.folder, "-o", "exported", "--format", "huggingface")
    # transformers itself fails on a type that its table lacks.
    for folder in [gpurun.folder / "exported", *([model] if kinds > 1 else [])]:
        np.testing.assert_allclose(Peer(folder).outputs(pairs).softmax(1), ours, atol=1e-5)


def test_submit_downloads_first_so_that_its_job_runs_offline(gpurun, rows, model, hub):
    commit = hub.publish(files_of(model))
    sbatch = gpurun.folder / "bin/sbatch"
    sbatch.parent.mkdir()
    sbatch.write_text("#!/bin/sh\necho 17\n")
    sbatch.chmod(0o755)
    gpurun.env["PATH"] = f"{sbatch.parent}:{gpurun.env['PATH']}"
    folder = gpurun.run("submit", gpurun.write_job(two_lines(rows, MODEL))).stdout.split()[0]
    asked = len(hub.seen)
    run = gpurun.train(gpurun.folder / folder / "job.yaml")
    assert run.resolved_job["model"]["pretrained"] == f"{MODEL}@{commit}"
    assert len(hub.seen) == asked


def refusal(gpurun, job, settings=None):
    run = gpurun.train(job, settings, expect=2)
    assert "fix: " in run.stderr
    assert not run.folder.exists()
    return run.stderr


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mpnet"}, ['"mpnet"', "bert, distilbert"]),
        (
            {"position_embedding_type": "relative_key"},
            ["`position_embedding_type`", "relative_key"],
        ),
        ({"hidden_act": "mish"}, ["`hidden_act`", "mish"]),
        ({"is_decoder": True}, ["`is_decoder`"]),
        ({"auto_map": {"AutoModel": "own.Model"}}, ["`auto_map`"]),
        ({"num_attention_heads": 5}, ["`num_attention_heads`", "divide"]),
        ({"hidden_size": "18"}, ["`hidden_size`", "whole number"]),
    ],
    ids=str,
)
def test_what_is_not_built_is_refused_before_the_weights_are_fetched(
    gpurun, rows, model, hub, changes, words
):
    change_config(model, **changes)
    hub.publish(files_of(model))
    said = refusal(gpurun, two_lines(rows, MODEL))
    assert all(word in said for word in [*words, "config.json"]), said
    assert not any("safetensors" in seen.path for seen in hub.seen)


def test_weights_that_do_not_fit_their_config_are_refused(gpurun, rows, model):
    change_config(model, num_hidden_layers=3)
    assert "no tensor roberta.encoder.layer.2." in refusal(gpurun, two_lines(rows, model))
    change_config(model, num_hidden_layers=2, intermediate_size=24)
    assert "[23, 18], and config.json makes it [24, 18]" in refusal(gpurun, two_lines(rows, model))


def test_weights_with_nan_are_named(gpurun, rows, model):
    weights = weights_in(model)
    weights["classifier.dense.bias"][3] = np.nan
    safetensors.numpy.save_file(weights, model / "model.safetensors")
    run = gpurun.train(two_lines(rows, model), expect=2)
    assert "classifier.dense.bias holds NaN" in run.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model.layers": [{"dense": 4}]}, "does not go with `pretrained`"),
        ({"model.freeze": "encodr"}, "no tensor that 'encodr' names"),
        ({"model.freeze": "*"}, "nothing to train"),
        ({"model.pretrained": "./absent"}, "absent"),
        ({"data.text.length": 20}, "19"),
    ],
    ids=str,
)
def test_a_job_that_does_not_fit_its_model_is_refused(gpurun, rows, model, settings, words):
    assert words in refusal(gpurun, sgd_job(rows, model), settings)


def test_a_bad_name_pickles_and_a_cut_download_leave_the_cache_sound(gpurun, rows, model, hub):
    files = files_of(model)
    assert "owner/modle" in refusal(gpurun, two_lines(rows, "owner/modle"))
    pickled = {name: v for name, v in files.items() if name != "model.safetensors"}
    hub.publish(pickled | {"pytorch_model.bin": b"PK"}, "old")
    assert "only pickled weights" in refusal(gpurun, two_lines(rows, f"{MODEL}@old"))

    hub.publish(files)
    hub.faults["cdn"] = [lambda request: request.send_file(files["model.safetensors"], sent=999)]
    hub.faults["cdn"] += [lambda request: request.reply(403)] * 9
    assert "model.safetensors" in gpurun.train(two_lines(rows, MODEL), expect=None).stderr
    assert not list(gpurun.folder.glob("hf/hub/models--owner--model/snapshots/*/model.safetensors"))
    hub.faults["cdn"].clear()
    online = gpurun.train(two_lines(rows, MODEL))

    hub.close()
    assert (
        gpurun.train(two_lines(rows, MODEL)).weights_file.read_bytes()
        == online.weights_file.read_bytes()
    )
    offline = two_lines(rows, "owner/other") | {"env": {"HF_HUB_OFFLINE": 1}}
    assert "HF_HUB_OFFLINE" in gpurun.train(offline, expect=None).stderr


def test_export_overwrites_no_folder_and_needs_a_pretrained_model(gpurun, rows, model):
    run = gpurun.train(sgd_job(rows, model), UNMOVED)
    before = files_of(model)
    refused = gpurun.run("export", run.folder, "-o", model, "--format", "huggingface", expect=2)
    assert "overwrites nothing" in refused.stderr
    assert files_of(model) == before
    own = gpurun.train({"data": rows.data, "train": {"max_steps": 1}})
    refused = gpurun.run("export", own.folder, "-o", "new", "--format", "huggingface", expect=2)
    assert "layers of its own" in refused.stderr
    assert not list(gpurun.folder.glob("*new*"))
