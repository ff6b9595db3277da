"""Language models train, generate and export as in transformers and peft."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub import constants

import small_models
from agreement import assert_agree, assert_moved
from predictions import piped, predict
from resumable import assert_identical, cut_at, run_in
from small_language_models import (
    CONFIGS,
    adapters_of,
    fit,
    greedy,
    labelled,
    load,
    loss_of,
    make_tokenizer,
    save_model,
    save_sentencepiece,
    weights_of,
    write_chats,
)
from small_models import CLASSES, Peer, Rows, probabilities, sgd_job, weights_in

GREEDY = ["--temperature", 0, "--max-tokens", 12]
UNTRAINED = {"train.learning_rate": 0, "train.max_steps": 1}


@dataclass
class Case:
    model: Path
    rows: list
    job: dict
    trained: dict


@pytest.fixture(scope="module", params=CONFIGS)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    model, file = save_model(request.param, folder / "model"), folder / "chats.jsonl"
    rows = [labelled(chat) for chat in write_chats(file)]
    trained = weights_of(fit(load(model), rows, 20, 0.05), folder / "trained")
    assert_moved(trained, weights_in(model))
    data = SimpleNamespace(data={"train": str(file), "test": str(file), "validation": "none"})
    return Case(model, rows, sgd_job(data, model, rate=0.05), trained)


@pytest.mark.parametrize(
    ("cards", "settings"),
    [
        (None, {"resources.workers": 1}),
        (None, {"resources.workers": 3, "train.micro_batch": 2}),
        (
            None,
            {"resources.workers": 3, "resources.shard": "optimizer", "resources.recompute": True},
        ),
        (None, {"resources.workers": 3, "resources.shard": "gradients", "train.micro_batch": 2}),
        ("h100,h100", {"resources.device": "gpu", "resources.shard": "optimizer"}),
        (
            "h100,h100",
            {"resources.shard": "gradients", "resources.recompute": True, "train.micro_batch": 3},
        ),
    ],
)
def test_training_agrees_with_transformers(gpurun, case, cards, settings):
    run = gpurun.simulate(cards).train(case.job, settings)
    assert_agree(run.weights, case.trained)
    loss, tokens = loss_of(load(case.model.with_name("trained")), case.rows)
    scores = run.summary["test"]
    assert (scores["loss"], scores["tokens"]) == (pytest.approx(loss.item(), rel=1e-4), tokens)
    assert scores["perplexity"] == pytest.approx(math.exp(scores["loss"]))
    assert run.summary["tokens_per_second"] > run.summary["samples_per_second"]
    assert ("share_of_peak" in run.summary) == bool(cards)


def test_lora_agrees_with_peft_and_both_exports_load(gpurun, case):
    job = case.job | {"model": case.job["model"] | {"lora": {"rank": 3, "alpha": 5}}}
    start = gpurun.train(job, UNTRAINED)
    gpurun.run("export", start.folder, "-o", "start", "--format", "peft")
    adapted = peft.PeftModel.from_pretrained(
        load(case.model), gpurun.folder / "start", is_trainable=True
    )
    theirs = adapters_of(fit(adapted, case.rows, 20, 0.05))
    assert_moved(theirs, start.weights)
    run = gpurun.train(job, {"resources.workers": 2, "train.micro_batch": 2})
    assert_agree(run.weights, theirs)

    gpurun.run("export", run.folder, "-o", "merged", "--format", "huggingface")
    merged = load(gpurun.folder / "merged")
    assert loss_of(merged, case.rows)[0].item() == pytest.approx(
        run.summary["test"]["loss"], rel=1e-5
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpurun.folder / "merged")
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": "ab"}], add_generation_prompt=True
    )
    answer = gpurun.run("generate", run.folder, "ab", *GREEDY).stdout
    assert answer == greedy(merged, tokenizer, chat["input_ids"], 12) + "\n"


def test_adapters_in_bf16_learn_much_the_same(gpurun, case):
    job = case.job | {"model": case.job["model"] | {"lora": {"rank": 8, "dropout": 0.1}}}
    short = {"train.max_steps": 2, "train.precision": "auto", "data.test": "none"}
    exact = gpurun.train(job, short).weights
    run = gpurun.simulate("h100").train(job, short)
    assert run.summary["precision"] == "bf16"
    assert_agree(
        *({n: w for n, w in one.items() if "lora_B" in n} for one in (run.weights, exact)), 0.1
    )


@pytest.mark.parametrize("cards", [None, "grid-k1"])
def test_a_published_model_generates_transformers_text(gpurun, case, cards):
    prompt, tokenizer = "a long prompt, of more than one chunk. " * 2, make_tokenizer()
    device = ["--device", "gpu" if cards else "cpu"]
    run = gpurun.simulate(cards).run("generate", case.model, prompt, "--raw", *GREEDY, *device)
    assert (
        run.stdout == greedy(load(case.model), tokenizer, tokenizer(prompt)["input_ids"], 12) + "\n"
    )


def test_a_short_row_fits_the_chunks_of_the_longest(gpurun):
    """Its scores come in one chunk, which is larger than either of the longest row's two."""
    config = CONFIGS["qwen2"] | {"vocab_size": 65_537, "max_position_embeddings": 400}
    model = save_model("qwen2", gpurun.folder / "model", config)
    chats = [[{"role": "assistant", "content": "ab" * size}] for size in (120, 145)]
    (gpurun.folder / "chats.json").write_text(json.dumps([{"messages": chat} for chat in chats]))
    job = sgd_job(SimpleNamespace(data={"train": "chats.json", "validation": "none"}), model, 1)
    run = gpurun.train(job, {"train.batch_size": 1})
    trained = fit(load(model), [labelled(chats[0])], 1, 0.1)
    assert_agree(run.weights, weights_of(trained, gpurun.folder / "trained"), 1e-6)


def test_a_sentencepiece_model_reads_and_writes_as_in_transformers(gpurun):
    model = save_model("llama", gpurun.folder / "model")
    save_sentencepiece(model)
    chat = [{"role": "user", "content": "a \u65e5"}, {"role": "assistant", "content": "\u672c a"}]
    (gpurun.folder / "rows.jsonl").write_text(json.dumps({"messages": chat}))
    data = {"train": "rows.jsonl", "validation": "none"}
    train = {"max_steps": 60, "learning_rate": 0.02}
    run = gpurun.train({"data": data, "model": {"pretrained": "model"}, "train": train})
    assert gpurun.run("generate", run.folder, "a \u65e5", *GREEDY).stdout == "\u672c a\n"
    gpurun.run("export", run.folder, "-o", "merged", "--format", "huggingface")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    ids = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]
    exported = transformers.AutoTokenizer.from_pretrained(gpurun.folder / "merged")
    assert exported.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"] == ids
    assert greedy(load(gpurun.folder / "merged"), tokenizer, ids, 12) == "\u672c a"


def test_init_writes_a_job_and_windows_line_ends_change_nothing(gpurun):
    save_model("gpt2", gpurun.folder / "model")
    runs = []
    for name, end in (("unix", "\n"), ("windows", "\r\n")):
        (gpurun.folder / f"{name}.txt").write_bytes(f"one line{end}".encode() * 20_000)
        options = ["-o", f"{name}.yaml", "--set", "model.pretrained=./model"]
        assert "generate" in gpurun.run("init", f"{name}.txt", *options).stdout
        settings = {"train.max_steps": 2, "data.validation": "none"}
        runs.append(gpurun.train(gpurun.folder / f"{name}.yaml", settings))
    assert runs[0].weights_file.read_bytes() == runs[1].weights_file.read_bytes()


@pytest.mark.parametrize(
    ("name", "more", "complaint"),
    [
        ("rows.jsonl", {"tool_calls": [{}]}, "cannot train on `tool_calls`"),
        ("rows.jsonl", {"weight": 0}, "has a `weight`"),
        ("rows.txt", {}, "end its name in .jsonl"),
    ],
)
def test_rows_that_would_teach_something_else_are_refused(gpurun, name, more, complaint):
    save_model("gpt2", gpurun.folder / "model")
    row = {"messages": [{"role": "assistant", "content": "a"} | more]}
    (gpurun.folder / name).write_text(json.dumps(row))
    job = {"data": {"train": name}, "model": {"pretrained": "model"}}
    assert complaint in gpurun.train(job, expect=2).stderr


def test_adapters_resume_and_refuse_another_base(gpurun):
    model = save_model("llama", gpurun.folder / "model")
    write_chats(gpurun.folder / "chats.jsonl")
    job = {"data": {"train": "chats.jsonl"}, "model": {"pretrained": "model", "lora": 2}}
    run = gpurun.train(job | {"checkpoint": {"every": "4 steps", "keep": 9}})
    assert all("lora_" in name for name in run.weights)
    assert_identical(run_in(gpurun, cut_at(run, 4)), run)
    assert "use `gpurun generate`" in gpurun.run("predict", run.folder, "job.yaml", expect=2).stderr
    targets = gpurun.train(job, {"model.lora.targets": ["q_prj"]}, expect=2)
    assert "ends in 'q_prj'" in targets.stderr
    weights_of(
        fit(load(model), [labelled([{"role": "assistant", "content": "a"}])], 1, 1),
        gpurun.folder / "new",
    )
    shutil.copyfile(gpurun.folder / "new/model.safetensors", model / "model.safetensors")
    assert "other weights" in gpurun.run("generate", run.folder, "a", expect=2).stderr


@pytest.mark.parametrize("family", ["roberta", "vit", "dinov2"])
def test_lora_on_a_classifier_exports_in_every_format(gpurun, family):
    rows = Rows(family, gpurun.folder)
    model = small_models.save_model(family, gpurun.folder / "model")
    run = gpurun.train(sgd_job(rows, model), {"model.lora": 2})
    assert all("lora_" in name or "classifier" in name for name in run.weights)
    ours = probabilities(predict(gpurun, run, rows.file), CLASSES)
    for kind in ("huggingface", "peft"):
        gpurun.run("export", run.folder, "-o", kind, "--format", kind)
    adapted = Peer(model)
    adapted.model = peft.PeftModel.from_pretrained(adapted.model, gpurun.folder / "peft")
    for peer in (adapted, Peer(gpurun.folder / "huggingface")):
        np.testing.assert_allclose(peer.outputs(rows.inputs).softmax(1), ours, atol=1e-5)


def test_a_model_of_characters_learns_a_text_and_writes_beyond_its_length(gpurun):
    line = "the quick brown f\u00f6x jumps. "
    (gpurun.folder / "text.txt").write_text(line * 300)
    data = {"train": "text.txt", "task": "language_model", "text": {"length": 16}}
    layers = [{"embedding": 24}, {"transformer": {"layers": 1, "heads": 2, "size": 32}}]
    train = {"max_steps": 250, "batch_size": 16, "learning_rate": 0.01, "schedule": "cosine"}
    run = gpurun.train({"data": data, "model": {"layers": layers}, "train": train})
    assert run.summary["validation"]["perplexity"] < 1.3
    options = ["--temperature", 0, "--max-tokens", 3 * len(line) - 9]
    assert (
        "the quick" + piped(gpurun, "the quick\n", "generate", run.folder, *options)[0]
        == 3 * line + "\n"
    )

    batches = [line["step"] for line in run.metrics if line["split"] == "batch"]
    assert batches == list(range(2, 251, 2))
    samples = json.loads((run.folder / "sample.json").read_text())["answers"]
    assert len(samples) == 3
    for sample in samples:
        assert sample["prompt"] + sample["answer"].rstrip("\u2026") in 2 * line
    assert "Sample answers" in (run.folder / "report.html").read_text()

    def drawn(seed):
        return gpurun.run("generate", run.folder, "t", "--temperature", 5, "--seed", seed).stdout

    assert drawn(1) == drawn(1) != drawn(2)
    peeking = {
        "data": data,
        "model": {"layers": [{"embedding": 8}, {"conv1d": {"filters": 4, "kernel": 3}}]},
    }
    assert "see the tokens that it is to predict" in gpurun.train(peeking, expect=2).stderr


@pytest.mark.full
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_published_models_score_and_write_as_in_transformers(gpurun, name):
    gpurun.env["HF_HUB_CACHE"] = constants.HF_HUB_CACHE
    model, tokenizer = load(name), transformers.AutoTokenizer.from_pretrained(name)
    prompt, completion = "The capital of France is", " Paris, which lies on the Seine."
    ids = tokenizer(prompt)["input_ids"]
    ours = gpurun.run("generate", name, prompt, "--raw", "--temperature", 0, "--max-tokens", 40)
    assert ours.stdout == greedy(model, tokenizer, ids, 40) + "\n"

    if tokenizer.chat_template:
        chat = [{"role": "user", "content": "Name a river."}]
        asked = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        ours = gpurun.run("generate", name, chat[0]["content"], *GREEDY)
        assert ours.stdout == greedy(model, tokenizer, asked, 12) + "\n"

    (gpurun.folder / "row.jsonl").write_text(
        json.dumps({"prompt": prompt, "completion": completion})
    )
    data = {"train": "row.jsonl", "test": "row.jsonl", "validation": "none"}
    run = gpurun.train({"data": data, "model": {"pretrained": name, "lora": 1}}, UNTRAINED)
    answer = [*tokenizer(completion)["input_ids"], tokenizer.eos_token_id]
    row = (torch.tensor(ids + answer), torch.tensor([-100] * len(ids) + answer))
    assert run.summary["test"]["loss"] == pytest.approx(loss_of(model, [row])[0].item(), abs=1e-4)


@pytest.mark.full
@pytest.mark.parametrize(("name", "most"), [("shakespeare", 1.95), ("instructions", 0.9)])
def test_the_reference_jobs_reach_their_scores(gpurun, shared, name, most):
    gpurun.env["HF_HUB_CACHE"] = constants.HF_HUB_CACHE
    assert (
        gpurun.train(shared / f"jobs/{name}.yaml", deadline=3600).summary["validation"]["loss"]
        <= most
    )
