"""A job's `train` section as a PyTorch training loop."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, distributed, nn
from torch.nn import functional

from benchmarks.twin_model import Layer, Twin, as_inputs

Section = dict[str, Any]

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
}
REGRESSION_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
}


def named(value: str | Section) -> tuple[str, Section]:
    """Splits `name` or `{name, ...}` into the name and its options."""
    options = {"name": value} if isinstance(value, str) else dict(value)
    return options.pop("name"), options


def make_twin(layers: list[Layer], x: NDArray[Any], y: NDArray[Any]) -> tuple[Twin, Tensor, Tensor]:
    """The model for these arrays, its inputs, and its targets: classes [N], or numbers [N, K]."""
    inputs, targets = as_inputs(torch.from_numpy(x), layers), torch.from_numpy(y)
    if targets.is_floating_point():
        targets = targets.float().reshape(len(targets), -1)
        return Twin(layers, inputs, targets.shape[1]), inputs, targets
    return Twin(layers, inputs, int(targets.max()) + 1), inputs, targets.long()


def make_loss(train: Section, targets: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    if targets.is_floating_point():
        return REGRESSION_LOSSES[train.get("loss", "mse")]
    counts = targets.bincount()
    wanted = train.get("class_weights")
    weight = None
    if wanted == "balanced":
        weight = len(targets) / (len(counts) * counts)
    elif wanted:
        weight = torch.tensor([float(wanted.get(label, 1)) for label in range(len(counts))])
    smoothing = train.get("label_smoothing", 0.0)
    return partial(functional.cross_entropy, weight=weight, label_smoothing=smoothing)


def in_precision(train: Section, model: nn.Module) -> Callable[[Tensor], Tensor]:
    """The forward pass. As in gpurun, bf16 leaves the weights, the outputs and the loss in fp32."""
    if train.get("precision") != "bf16":
        return model

    def forward(x: Tensor) -> Tensor:
        # A graph must round the weights at each replay, and a step uses each only once anyway.
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            y: Tensor = model(x)
        return y.float()

    return forward


def count_steps(train: Section, rows: int) -> int:
    per_epoch = math.ceil(rows / train.get("batch_size", 128))
    return int(min(train["epochs"] * per_epoch, train.get("max_steps", math.inf)))


def learning_rates(train: Section, steps: int) -> Iterator[float]:
    peak = float(train.get("learning_rate", 1e-3))
    name, options = named(train.get("schedule", "constant"))
    warmup = options.get("warmup_steps", 0)
    for step in range(steps):
        if step < warmup:
            yield peak * (step + 1) / warmup
            continue
        done = (step - warmup) / (steps - warmup)
        factors = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        yield peak * factors[name]


def batches(train: Section, rows: int, device: torch.device) -> Iterator[Tensor]:
    """The rows of each step, without end."""
    while True:
        shuffled = train.get("shuffle", True)
        order = (
            torch.randperm(rows, device=device) if shuffled else torch.arange(rows, device=device)
        )
        yield from order.split(train.get("batch_size", 128))


def own_share(rows: Tensor) -> Tensor:
    if not distributed.is_initialized():
        return rows
    return rows.tensor_split(distributed.get_world_size())[distributed.get_rank()]


def fit(
    model: nn.Module, inputs: Tensor, targets: Tensor, train: Section, fused: bool = False
) -> int:
    """Trains for `epochs` or `max_steps`, and returns how many rows that took.

    In a process group each rank takes its share of every batch, so all need the same seed.
    """
    name, options = named(train.get("optimizer", "adam"))
    if fused:
        options["fused"] = True
    optimizer = OPTIMIZERS[name](model.parameters(), **options)
    forward, loss = in_precision(train, model), make_loss(train, targets)
    steps = count_steps(train, len(inputs))
    # Rows are gathered with the channels last, so that a batch keeps that layout.
    by_row = inputs.movedim(1, -1).contiguous()

    trained = 0
    model.train()
    order = batches(train, len(inputs), inputs.device)
    for learning_rate in learning_rates(train, steps):
        rows = next(order)
        trained += len(rows)
        rows = own_share(rows)
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        x = by_row.index_select(0, rows).movedim(-1, 1)
        loss(forward(x), targets.index_select(0, rows)).backward()
        if "clip_norm" in train:
            nn.utils.clip_grad_norm_(model.parameters(), train["clip_norm"])
        optimizer.step()
    return trained
