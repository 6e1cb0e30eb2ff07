"""ACT's transformer, which follows DETR: positions join queries and keys in every layer."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aloha_act.policy.config import ActConfig


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(N,) -> (N, width). Channel j is sin (even j) or cos (odd j) of p / 10000^(2⌊j/2⌋/width)."""
    angles = positions[:, None] / 10000 ** (torch.arange(0, width, 2).to(positions) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def grid_sinusoids(rows: int, columns: int, width: int) -> Tensor:
    """Positions of a feature map's cells, row by row, shape (rows · columns, width)."""
    y, x = (
        sinusoids(torch.arange(1, count + 1) * 2 * math.pi / (count + 1e-6), width // 2)
        for count in (rows, columns)
    )
    return torch.cat([y.repeat_interleave(columns, dim=0), x.repeat(rows, 1)], dim=1)


class Layer(nn.Module):
    """Self-attention, then attention to `memory` in a decoder, then a feed-forward block."""

    def __init__(self, config: ActConfig, *, decoder: bool) -> None:
        super().__init__()

        def attention() -> nn.MultiheadAttention:
            return nn.MultiheadAttention(
                config.width, config.heads, config.dropout, batch_first=True
            )

        self.self_attention = attention()
        self.cross_attention = attention() if decoder else None
        self.expand = nn.Linear(config.width, config.feedforward)
        self.contract = nn.Linear(config.feedforward, config.width)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(3 if decoder else 2))
        self.dropout = nn.Dropout(config.dropout)
        self.activation = F.gelu if config.activation == "gelu" else F.relu
        self.pre_norm = config.pre_norm

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        padding: Tensor | None,
        memory: tuple[Tensor, Tensor] | None,
    ) -> Tensor:
        def attend_to_self(y: Tensor) -> Tensor:
            placed = y + positions
            return self.self_attention(placed, placed, y, padding, need_weights=False)[0]

        def attend_to_memory(y: Tensor) -> Tensor:
            assert self.cross_attention is not None
            assert memory is not None
            return self.cross_attention(y + positions, *memory, need_weights=False)[0]

        def feed_forward(y: Tensor) -> Tensor:
            return self.contract(self.dropout(self.activation(self.expand(y))))

        blocks: list[Callable[[Tensor], Tensor]] = [attend_to_self, feed_forward]
        if self.cross_attention is not None:
            blocks.insert(1, attend_to_memory)
        for block, norm in zip(blocks, self.norms, strict=True):
            if self.pre_norm:
                x = x + self.dropout(block(norm(x)))
            else:
                x = norm(x + self.dropout(block(x)))
        return x


class Stack(nn.Module):
    """An encoder or a decoder. A post-norm encoder has no final norm, as in the paper's code."""

    def __init__(self, config: ActConfig, depth: int, *, decoder: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(config, decoder=decoder) for _ in range(depth))
        self.norm = nn.LayerNorm(config.width) if decoder or config.pre_norm else nn.Identity()
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        padding: Tensor | None = None,
        memory: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """`x` is (B, N, width); `padding` (B, N) hides tokens; `memory` is keys and values."""
        for layer in self.layers:
            x = layer(x, positions, padding, memory)
        return self.norm(x)
