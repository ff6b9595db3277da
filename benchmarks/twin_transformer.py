"""The `transformer` layer without dropout, on [rows, tokens, channels] and with gpurun's names."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, size: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.norm1, self.norm2 = nn.LayerNorm(size), nn.LayerNorm(size)
        self.attention, self.projection = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.up, self.down = nn.Linear(size, 4 * size), nn.Linear(4 * size, size)

    def forward(self, x: Tensor) -> Tensor:
        by_head = self.attention(self.norm1(x)).unflatten(2, (3, self.heads, -1))
        q, k, v = by_head.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        x = x + self.projection(mixed.transpose(1, 2).flatten(2))
        y: Tensor = x + self.down(functional.gelu(self.up(self.norm2(x))))
        return y


class Transformer(nn.Module):
    def __init__(self, options: dict[str, Any], length: int, channels: int, causal: bool) -> None:
        super().__init__()
        size = options["size"]
        self.input = nn.Identity() if channels == size else nn.Linear(channels, size)
        self.positions = nn.Embedding(length, size)
        nn.init.normal_(self.positions.weight, std=0.02)
        blocks = [Block(size, options["heads"], causal) for _ in range(options["layers"])]
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(size)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.blocks(self.input(x) + self.positions.weight))
        return y
