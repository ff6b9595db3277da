"""Language models on a GPU, from a config alone: agreement with the CPU, and GPT-2's speed."""

import json
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.datasets import lasting
from scripts.gpu_check.check import Check
from scripts.gpu_check.comparison import compare_with_cpu, train_on_gpu
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Failure, Skip, Slow
from scripts.gpu_check.ranks import require_two_workers, two_ranks_over_nccl
from scripts.gpu_check.rival import time_pytorch
from scripts.gpu_check.runs import ON_THE_FIRST_GPU, train
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.speed import EAGER, NOT_TIMED
from scripts.gpu_check.weights import AFTER_20_STEPS, IN_BF16

# Heads of 16 suit every route of attention.
SMALL_LLAMA: Section = {"model_type": "llama", "vocab_size": 264, "initializer_range": 0.2}
SMALL_LLAMA |= {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SMALL_LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1}
# transformers' defaults for this type are GPT-2 124M. It is trained without dropout, as is usual.
GPT2: Section = {"model_type": "gpt2", "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
GPT2_WORDS, GPT2_LENGTH, GPT2_STEPS = 50257, 1024, 40
GPT2_TRAINING: Section = {"batch_size": 8, "precision": "bf16", "optimizer": "adamw"}
GPT2_TRAINING |= {"learning_rate": 1e-4, "schedule": "linear", "clip_norm": 1}
LEAST_RATIO = 1.2


def model_in(folder: Path, config: Section) -> Section:
    (folder / "model").mkdir()
    (folder / "model/config.json").write_text(json.dumps(config))
    return {"pretrained": "./model", "from_scratch": True}


def llama_job(folder: Path) -> Section:
    """20 steps of plain SGD in fp32, on prompts and completions of several lengths."""
    random = np.random.default_rng(0)

    def letters() -> str:
        return "".join(random.choice(list("abc "), random.integers(2, 12)))

    rows = [
        json.dumps({"prompt": "All start alike: " + letters(), "completion": letters()})
        for _ in range(48)
    ]
    (folder / "rows.jsonl").write_text("\n".join(rows) + "\n")
    sgd: Section = {"optimizer": "sgd", "learning_rate": 0.05, "schedule": "constant"}
    return {
        "data": {"train": "rows.jsonl", "validation": 0.2},
        "model": model_in(folder, SMALL_LLAMA),
        "train": lasting(sgd | {"batch_size": 7, "precision": "fp32"}, 20),
    }


def adapters_agree(precision: str, host: Host, shell: Shell) -> str:
    if precision == "bf16" and not host.has_bf16:
        raise Skip("bf16 needs compute capability 8.0")
    job = llama_job(shell.folder)
    job["model"]["lora"] = 8
    run = train_on_gpu(host, shell, job | {"train": job["train"] | {"precision": precision}})
    found = compare_with_cpu(
        host, shell, job, run, IN_BF16 if precision == "bf16" else AFTER_20_STEPS
    )
    if precision == "bf16":
        return found
    texts = set()
    for device in ("gpu", "cpu"):
        options = ["--temperature", "0", "--max-tokens", "8", "--device", device, "--quiet"]
        done = shell.run([host.programs.gpurun, "generate", run.folder, "ab " * 30, *options])
        done.require_success("gpurun generate")
        texts.add(done.output)
    if len(texts) > 1:
        raise Failure(f"the GPU and the CPU generate different texts: {sorted(texts)}")
    return f"{found}; it generates the CPU's text"


def sharded(host: Host, shell: Shell) -> str:
    job = llama_job(shell.folder)
    job["train"]["micro_batch"] = 3
    where, resources, variables = two_ranks_over_nccl(host)
    savings = {"shard": "gradients", "recompute": True}
    run = train_on_gpu(host, shell, job, resources | savings, variables)
    require_two_workers(run, "nccl")
    return f"on {where}, {compare_with_cpu(host, shell, job, run, AFTER_20_STEPS)}"


def time_twin(shell: Shell) -> float:
    ids = np.random.default_rng(0).integers(GPT2_WORDS, size=(256, GPT2_LENGTH + 1))
    ids[0, 0] = GPT2_WORDS - 1
    files = {key: str(shell.folder / f"{key}.npy") for key in ("inputs", "targets")}
    np.save(files["inputs"], ids[:, :-1])
    np.save(files["targets"], ids[:, 1:])
    job = {
        "data": {"task": "language_model"},
        "model": {"layers": [{"transformer": {"layers": 12, "heads": 12, "size": 768}}], "tied": 1},
        "train": GPT2_TRAINING,
        "resources": ON_THE_FIRST_GPU,
    }
    speeds: dict[str, list[float]] = {}
    time_pytorch(shell, [{"name": EAGER, "mode": EAGER, "job": job, **files}], speeds)
    return median(speeds[EAGER]) * GPT2_LENGTH


def time_gpt2(host: Host, shell: Shell) -> str:
    if host.simulated:
        raise Skip(NOT_TIMED)
    if not host.has_bf16:
        raise Skip("bf16 needs compute capability 8.0")
    size = GPT2_STEPS * GPT2_TRAINING["batch_size"] * GPT2_LENGTH
    text = np.random.default_rng(0).integers(ord("a"), ord("z"), size, dtype=np.uint8)
    (shell.folder / "text.txt").write_bytes(text.tobytes())
    job = {
        "data": {"train": "text.txt", "validation": "none", "text": {"length": GPT2_LENGTH}},
        "model": model_in(shell.folder, GPT2),
        "train": lasting(GPT2_TRAINING, 4),
    }
    train(host, shell, job, ON_THE_FIRST_GPU, timed=True, profile="GPT-2 124M in bf16")
    job["train"] = lasting(GPT2_TRAINING, GPT2_STEPS)
    run = train(host, shell, job, ON_THE_FIRST_GPU, timed=True)
    ours = run.summary["tokens_per_second"]
    found = f"{ours:,.0f} tokens/s, {run.summary.get('share_of_peak', 0):.0%} of the card's peak"
    run.require_no_fallback(host, lead=f"{found}, but ")
    ratio = ours / time_twin(shell)
    found += f", {ratio:.2f}x {EAGER}"
    if ratio < LEAST_RATIO:
        raise Slow(found)
    return found


CHECKS = [
    *(
        Check(f"LoRA in {precision}", 2, partial(adapters_agree, precision), each_kind=True)
        for precision in ("fp32", "bf16")
    ),
    Check("sharded gradients", 4, sharded, most=60),
    Check("GPT-2 124M in bf16", 15, time_gpt2, most=90),
]
