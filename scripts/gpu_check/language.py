"""Language models on a GPU, from a config alone: agreement with the CPU."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import lasting
from scripts.gpu_check.architectures import model_in
from scripts.gpu_check.check import Check
from scripts.gpu_check.comparison import compare_with_cpu, train_on_gpu
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Failure, Skip
from scripts.gpu_check.ranks import require_two_workers, two_ranks_over_nccl
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.weights import AFTER_20_STEPS, IN_BF16

# Heads of 16 suit every route of attention.
SMALL_LLAMA: Section = {"model_type": "llama", "vocab_size": 264, "initializer_range": 0.2}
SMALL_LLAMA |= {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SMALL_LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1}
ALL_SAVINGS: Section = {"shard": "gradients", "recompute": True}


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


def on_two_ranks(savings: Section, gradients: str, host: Host, shell: Shell) -> str:
    job = llama_job(shell.folder)
    job["train"]["micro_batch"] = 3
    where, resources, variables = two_ranks_over_nccl(host)
    train = job["train"] | {"gradient_precision": gradients}
    run = train_on_gpu(host, shell, job | {"train": train}, resources | savings, variables)
    require_two_workers(run, "nccl")
    tolerance = IN_BF16 if gradients == "bf16" else AFTER_20_STEPS
    return f"on {where}, {compare_with_cpu(host, shell, job, run, tolerance)}"


CHECKS = [
    *(
        Check(f"LoRA in {precision}", 2, partial(adapters_agree, precision), each_kind=True)
        for precision in ("fp32", "bf16")
    ),
    Check("sharded gradients", 2, partial(on_two_ranks, ALL_SAVINGS, "fp32"), most=60),
    Check("gradients in bf16", 2, partial(on_two_ranks, {}, "bf16"), most=60),
]
