"""Language models in PyTorch: a GPT with fused attention, and peft's LoRA on a chat model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.datasets import Dataset, Section
from benchmarks.twin_transformer import Transformer

Forward = Callable[[Tensor], Tensor]  # From the rows' numbers to their outputs, or to their loss.
UNCOUNTED = -100


def small_gpt(model: Section, dataset: Dataset, device: str) -> tuple[Any, Forward]:
    """With `tied`, which no job has, the head is the embedding, as in GPT-2."""
    shape = model["layers"][-1]["transformer"]
    inputs, targets = (torch.as_tensor(a, device=device) for a in (dataset.inputs, dataset.targets))
    size, words = shape["size"], int(max(inputs.max(), targets.max())) + 1
    embedding, head = nn.Embedding(words, size), nn.Linear(size, words, bias=False)
    nn.init.normal_(embedding.weight, std=0.02)
    if model.get("tied"):
        head.weight = embedding.weight
    gpt = nn.Sequential(embedding, Transformer(shape, inputs.shape[1], size, causal=True), head)

    def loss(rows: Tensor) -> Tensor:
        return functional.cross_entropy(gpt(inputs[rows]).flatten(0, 1), targets[rows].flatten())

    return gpt.to(device), loss


def adapted_chat_model(model: Section, dataset: Dataset, device: str) -> tuple[Any, Forward]:
    """Chats are padded to the longest of their batch."""
    import peft  # Each library takes seconds to load, and a host for gpu-check has neither.
    import transformers

    name, rank = model["pretrained"], model["lora"]
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    adapted = peft.get_peft_model(base, config).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    chats, labels = [], []
    for asked, answer in zip(map(str, dataset.inputs), map(str, dataset.targets), strict=True):
        turns = [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
        prompt = tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True)["input_ids"]
        ids = tokenizer.apply_chat_template(turns)["input_ids"]
        chats.append(torch.tensor(ids))
        labels.append(torch.tensor([UNCOUNTED] * len(prompt) + ids[len(prompt) :]))

    def loss(rows: Tensor) -> Tensor:
        def padded(sequences: list[Tensor], value: int) -> Tensor:
            chosen = [sequences[row] for row in rows.tolist()]
            return nn.utils.rnn.pad_sequence(chosen, True, value).to(device)

        # Causal attention never looks at the padding on the right, so it needs no mask.
        mean: Tensor = adapted(
            input_ids=padded(chats, 0), labels=padded(labels, UNCOUNTED), use_cache=False
        ).loss
        return mean

    return adapted, loss
