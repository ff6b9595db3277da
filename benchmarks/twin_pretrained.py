"""Trains a pretrained model or a language model in PyTorch, from rows that are prepared.

Texts are padded to the longest of their batch. Images wait in memory as bytes, resized and cropped.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import NDArray

from benchmarks.datasets import Dataset, Section
from benchmarks.twin_language import Forward, adapted_chat_model, small_gpt
from benchmarks.twin_training import own_share


def text_model(name: str, texts: list[str], classes: int, device: str) -> tuple[Any, Forward]:
    import transformers  # Each library takes seconds to load, and memory that is measured.

    transformers.logging.set_verbosity_error()
    auto: Any = transformers.AutoModelForSequenceClassification
    model = auto.from_pretrained(name, num_labels=classes).to(device)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    encoded = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    lengths = encoded["attention_mask"].sum(1)
    tensors = {key: tensor.to(device) for key, tensor in encoded.items()}

    def forward(rows: torch.Tensor) -> torch.Tensor:
        longest = int(lengths[rows.cpu()].max())
        logits: torch.Tensor = model(**{k: t[rows, :longest] for k, t in tensors.items()}).logits
        return logits

    return model, forward


def image_model(name: str, files: list[str], classes: int, device: str) -> tuple[Any, Forward]:
    import timm.data
    from PIL import Image
    from torchvision.transforms.functional import pil_to_tensor

    model: Any = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=classes)
    model = model.to(device, memory_format=torch.channels_last)
    resize, crop, _, normalize = timm.data.create_transform(
        **timm.data.resolve_model_data_config(model)
    ).transforms
    images = [pil_to_tensor(crop(resize(Image.open(file).convert("RGB")))) for file in files]
    pixels = torch.stack(images).to(device, memory_format=torch.channels_last)
    return model, lambda rows: model(normalize(pixels[rows] / 255))


def untrained_image_model(
    name: str, images: NDArray[Any], classes: int, device: str
) -> tuple[Any, Forward]:
    """One of torchvision's, which needs no download. The images are bytes, [N, H, W, 3]."""
    import torchvision

    model = torchvision.models.get_model(name, num_classes=classes)
    model = model.to(device, memory_format=torch.channels_last)
    pixels = torch.as_tensor(images, device=device)
    return model, lambda rows: model(pixels[rows].movedim(-1, 1) / 255)


def classifier(name: str, dataset: Dataset, device: str) -> tuple[Any, Forward]:
    classes = int(dataset.targets.max()) + 1
    owner, _, short_name = name.partition("/")
    if owner == "torchvision":
        model, forward = untrained_image_model(short_name, dataset.inputs, classes, device)
    else:
        make = image_model if owner == "timm" else text_model
        model, forward = make(name, list(map(str, dataset.inputs)), classes, device)
    targets = torch.as_tensor(dataset.targets, device=device)
    return model, lambda rows: torch.nn.functional.cross_entropy(forward(rows), targets[rows])


class LossOf(torch.nn.Module):
    """DDP must see the forward pass, which is a function here."""

    def __init__(self, model: torch.nn.Module, loss: Forward) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.loss(rows)


class LargeModel:
    def __init__(self, model: Section, dataset: Dataset, device: str = "cpu") -> None:
        if "layers" in model:
            self.model, self.loss = small_gpt(model, dataset, device)
        elif "lora" in model:
            self.model, self.loss = adapted_chat_model(model, dataset, device)
        else:
            self.model, self.loss = classifier(model["pretrained"], dataset, device)
        self.rows, self.device = len(dataset.targets), device

    def batches(self, size: int) -> Iterator[torch.Tensor]:
        while True:
            yield from torch.randperm(self.rows, device=self.device).split(size)

    def fit(self, train: Section) -> int:
        """AdamW with clipping and a linear schedule. Returns how many rows it has trained on."""
        steps, device = train["max_steps"], self.device
        parameters = [each for each in self.model.train().parameters() if each.requires_grad]
        optimizer = torch.optim.AdamW(parameters, train["learning_rate"], fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
        done = 0
        for rows in itertools.islice(self.batches(train["batch_size"]), steps):
            with torch.autocast(device, torch.bfloat16, enabled=train.get("precision") == "bf16"):
                loss = self.loss(own_share(rows))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, train["clip_norm"], foreach=True)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            done += len(rows)
        return done
