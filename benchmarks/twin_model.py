"""A job's `model.layers` as a PyTorch module, with the tensor names of `model.safetensors`.

Vectors are [N, F], and images [N, C, H, W]. A sequence is [N, C, 1, L]: as an image of one line it
can use PyTorch's channels-last kernels, which its one-dimensional layers cannot.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.twin_transformer import Transformer

Layer = str | dict[str, Any]
Options = dict[str, Any]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "leaky_relu": functional.leaky_relu,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}
# What `name: value` sets.
FIRST_OPTION = {
    "dense": "units",
    "max_pool": "size",
    "avg_pool": "size",
    "batch_norm": "activation",
    "layer_norm": "activation",
    "rms_norm": "activation",
    "dropout": "rate",
    "embedding": "size",
    "residual": "layers",
}


def parse(layer: Layer) -> tuple[str, Options]:
    if isinstance(layer, str):
        return layer, {}
    ((name, value),) = layer.items()
    return name, value if isinstance(value, dict) else {FIRST_OPTION[name]: value}


def stride_of(layer: Layer) -> int:
    name, options = parse(layer)
    if name == "residual":
        return math.prod(stride_of(inner) for inner in options["layers"])
    default: int = options["size"] if name in ("max_pool", "avg_pool") else 1
    return int(options.get("stride", default))


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Dense(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            return super().forward(x)
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class RmsNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Embedding(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.unsqueeze(1)).movedim(-1, 1)


class Convolution(nn.Module):
    """`nn.Conv1d` or `nn.Conv2d`, and also `same` padding with a stride, which they refuse."""

    def __init__(self, axes: int, x: Tensor, options: Options) -> None:
        super().__init__()
        kernel, stride = options["kernel"], options.get("stride", 1)
        kind = nn.Conv1d if axes == 1 else nn.Conv2d
        plain = kind(x.shape[1], options["filters"], kernel, bias=options.get("bias", True))
        self.weight, self.bias, self.stride = plain.weight, plain.bias, stride

        def total_padding(length: int) -> int:
            padding = options.get("padding", "valid")
            if padding == "same":
                return int(max((math.ceil(length / stride) - 1) * stride + kernel - length, 0))
            return 0 if padding == "valid" else 2 * int(padding)

        lines = total_padding(x.shape[2]) if axes == 2 else 0
        columns = total_padding(x.shape[3])
        self.padding = (lines // 2, columns // 2)
        self.odd_cells = (0, columns % 2, 0, lines % 2)

    def forward(self, x: Tensor) -> Tensor:
        if any(self.odd_cells):
            x = functional.pad(x, self.odd_cells)
        weight = self.weight if self.weight.dim() == 4 else self.weight.unsqueeze(2)
        return functional.conv2d(x, weight, self.bias, self.stride, self.padding)


class Encoder(Transformer):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.squeeze(2).transpose(1, 2)).transpose(1, 2).unsqueeze(2)


class Layers(nn.ModuleList):
    """A list of layers, sized by a sample of its input."""

    def __init__(self, layers: list[Layer], x: Tensor, axes: int) -> None:
        super().__init__()
        self.activations: list[Callable[[Tensor], Tensor] | None] = []
        for layer in layers:
            self.append(make_layer(layer, x, axes).eval())
            name, options = parse(layer)
            activation = options.get("activation")
            # The layers' backward passes do not need their outputs, so ReLU may overwrite them.
            in_place = activation == "relu" and name not in ("layer_norm", "rms_norm")
            self.activations.append(torch.relu_ if in_place else ACTIVATIONS.get(activation or ""))
            x = self[-1](x)

    def forward(self, x: Tensor) -> Tensor:
        for layer, activation in zip(self, self.activations, strict=True):
            x = layer(x)
            if activation is not None:
                x = activation(x)
        return x


class Residual(nn.Module):
    def __init__(self, layer: Layer, x: Tensor, axes: int) -> None:
        super().__init__()
        self.layers = Layers(parse(layer)[1]["layers"], x, axes)
        y = self.layers(x)
        self.shortcut: nn.Module = nn.Identity()
        if y.shape != x.shape and x.dim() == 2:
            self.shortcut = Dense(x.shape[1], y.shape[1], bias=False)
        elif y.shape != x.shape:
            options = {
                "filters": y.shape[1],
                "kernel": 1,
                "stride": stride_of(layer),
                "bias": False,
            }
            self.shortcut = Convolution(axes, x, options)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x) + self.shortcut(x)
        return y


def make_layer(layer: Layer, x: Tensor, axes: int) -> nn.Module:
    """The layer without its activation. `axes` is 2 for an image, and otherwise 1."""
    name, options = parse(layer)
    match name:
        case "dense":
            return Dense(x.shape[1], options["units"], bias=options.get("bias", True))
        case "conv1d" | "conv2d":
            return Convolution(axes, x, options)
        case "max_pool" | "avg_pool":
            pool = nn.MaxPool2d if name == "max_pool" else nn.AvgPool2d
            return pool((options["size"] if axes == 2 else 1, options["size"]), stride_of(layer))
        case "global_max_pool":
            return nn.Sequential(nn.MaxPool2d((x.shape[2], x.shape[3])), nn.Flatten())
        case "global_avg_pool":
            return Function(partial(torch.mean, dim=(2, 3)))
        case "flatten":
            return nn.Flatten()
        case "batch_norm":
            return nn.BatchNorm1d(x.shape[1]) if x.dim() == 2 else nn.BatchNorm2d(x.shape[1])
        case "layer_norm":
            return LayerNorm(x.shape[1])
        case "rms_norm":
            return RmsNorm(x.shape[1])
        case "dropout":
            return nn.Dropout(options["rate"])
        case "embedding":
            return Embedding(int(x.max()) + 1, options["size"])
        case "transformer":
            return Encoder(options, x.shape[3], x.shape[1], causal=False)
        case "residual":
            return Residual(layer, x, axes)
    return Function(ACTIVATIONS[name])


class Twin(nn.Module):
    """The layers and the output layer, sized by the `inputs` that `as_inputs` gave."""

    def __init__(self, layers: list[Layer], inputs: Tensor, outputs: int) -> None:
        super().__init__()
        # One row will do for the shapes, and this one has the largest token.
        sample = inputs.amax(0, keepdim=True)
        axes = 2 if sample.dim() == 4 and sample.shape[2] > 1 else 1
        with torch.no_grad():
            self.layers = Layers(layers, sample, axes)
            self.output = nn.Linear(self.layers(sample).shape[1], outputs)
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.output(self.layers(x))
        return y

    def tensors(self) -> dict[str, Tensor]:
        """Those that a weights file holds."""
        state = self.state_dict()
        return {name: state[name] for name in state if not name.endswith("num_batches_tracked")}


def as_inputs(array: Tensor, layers: list[Layer]) -> Tensor:
    """An array of inputs, read as gpurun reads it for these layers."""
    first = parse(layers[0])[0] if layers else ""
    if first == "embedding":
        return array.long()
    x = array / 255 if array.dtype == torch.uint8 else array.float()
    if first == "conv1d":
        x = x.reshape(len(x), 1, x.shape[1], -1)
    elif x.dim() == 3:
        x = x.unsqueeze(-1)
    return x.movedim(-1, 1)
