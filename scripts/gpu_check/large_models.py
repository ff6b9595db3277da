"""Times published architectures at full size in bf16, from their configs alone."""

import importlib.util
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import lasting
from scripts.gpu_check.architectures import architecture_job, model_in
from scripts.gpu_check.check import Check
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import Section
from scripts.gpu_check.outcome import Skip, Slow
from scripts.gpu_check.rival import time_pytorch
from scripts.gpu_check.runs import ON_THE_FIRST_GPU, train
from scripts.gpu_check.shell import Shell
from scripts.gpu_check.speed import EAGER, NOT_TIMED

# transformers' defaults for these types are BERT-base, ResNet-50 and GPT-2 124M. The last is
# trained without dropout, as is usual.
BERT_BASE: Section = {"model_type": "bert"}
RESNET_50: Section = {"model_type": "resnet"}
GPT2: Section = {"model_type": "gpt2", "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
# PyTorch is faster with its 50,257 words rounded up to this.
GPT2_WORDS, GPT2_LENGTH, GPT2_BATCH = 50304, 1024, 8
IMAGE_SIDE, IMAGE_BATCH, IMAGE_ROWS = 224, 128, 1280

TRAINING: Section = {"precision": "bf16", "optimizer": "adamw", "learning_rate": 1e-4}
TRAINING |= {"schedule": "linear", "clip_norm": 1}
PROFILED_STEPS, TIMED_STEPS = 10, 100
LEAST_RATIO = 1.2


def require_timing(host: Host) -> None:
    if host.simulated:
        raise Skip(NOT_TIMED)
    if not host.has_bf16:
        raise Skip("bf16 needs compute capability 8.0")


def time_job(host: Host, shell: Shell, job: Section, title: str) -> tuple[float, str]:
    """Its rows per second, and its speed in words."""
    short, long = (job | {"train": lasting(job["train"], n)} for n in (PROFILED_STEPS, TIMED_STEPS))
    train(host, shell, short, ON_THE_FIRST_GPU, timed=True, profile=title)
    run = train(host, shell, long, ON_THE_FIRST_GPU, timed=True)
    rows, tokens = run.summary["samples_per_second"], run.summary.get("tokens_per_second")
    found = f"{tokens:,.0f} tokens/s" if tokens else f"{rows:,.0f} rows/s"
    found += f", {run.summary.get('share_of_peak', 0):.0%} of the card's peak"
    run.require_no_fallback(host, lead=f"{found}, but ")
    return rows, found


def time_twin(shell: Shell, job: Section, inputs: NDArray[Any], targets: NDArray[Any]) -> float:
    files = {key: str(shell.folder / f"{key}.npy") for key in ("inputs", "targets")}
    np.save(files["inputs"], inputs)
    np.save(files["targets"], targets)
    speeds: dict[str, list[float]] = {}
    task = {"name": EAGER, "mode": EAGER, "job": job | {"resources": ON_THE_FIRST_GPU}, **files}
    time_pytorch(shell, [task], speeds)
    return median(speeds[EAGER])


def judge(found: str, ratio: float) -> str:
    found += f", {ratio:.2f}x {EAGER}"
    if ratio < LEAST_RATIO:
        raise Slow(found)
    return found


def time_bert(host: Host, shell: Shell) -> str:
    require_timing(host)
    job = architecture_job(BERT_BASE, shell.folder, 126, rows=32 * TIMED_STEPS)
    return time_job(host, shell, job | {"train": TRAINING | {"batch_size": 32}}, "BERT-base")[1]


def time_resnet(host: Host, shell: Shell) -> str:
    require_timing(host)
    job = architecture_job(RESNET_50, shell.folder, IMAGE_SIDE, rows=IMAGE_ROWS)
    job["data"] |= {"augment": "none", "validation": "none"}
    job["train"] = TRAINING | {"batch_size": IMAGE_BATCH}
    ours, found = time_job(host, shell, job, "ResNet-50")
    if importlib.util.find_spec("torchvision") is None:
        raise Skip(f"{found}, but PyTorch's model needs torchvision")
    random = np.random.default_rng(0)
    images = random.integers(256, size=(IMAGE_ROWS, IMAGE_SIDE, IMAGE_SIDE, 3), dtype=np.uint8)
    twin = {
        "data": {},
        "model": {"pretrained": "torchvision/resnet50"},
        "train": lasting(job["train"], PROFILED_STEPS),
    }
    return judge(found, ours / time_twin(shell, twin, images, np.arange(IMAGE_ROWS) % 3))


def time_gpt2(host: Host, shell: Shell) -> str:
    require_timing(host)
    random, size = np.random.default_rng(0), TIMED_STEPS * GPT2_BATCH * GPT2_LENGTH
    text = random.integers(ord("a"), ord("z"), size, dtype=np.uint8)
    (shell.folder / "text.txt").write_bytes(text.tobytes())
    job = {
        "data": {"train": "text.txt", "validation": "none", "text": {"length": GPT2_LENGTH}},
        "model": model_in(shell.folder, GPT2),
        "train": TRAINING | {"batch_size": GPT2_BATCH},
    }
    ours, found = time_job(host, shell, job, "GPT-2 124M")
    ids = random.integers(GPT2_WORDS, size=(256, GPT2_LENGTH + 1))
    ids[0, 0] = GPT2_WORDS - 1
    twin = {
        "data": {"task": "language_model"},
        "model": {"layers": [{"transformer": {"layers": 12, "heads": 12, "size": 768}}], "tied": 1},
        "train": lasting(job["train"], PROFILED_STEPS),
    }
    return judge(found, ours / time_twin(shell, twin, ids[:, :-1], ids[:, 1:]))


CHECKS = [
    Check("GPT-2 124M", 15, time_gpt2, most=90),
    Check("ResNet-50 on 224x224", 8, time_resnet, most=90),
    Check("BERT-base on up to 128 tokens", 4, time_bert, most=60),
]
