"""A small GPT that predicts the next byte of a text.

plumb import gpt.py --out gpt
plumb train gpt/workload.json --data book.txt
"""

from typing import Any

import torch
from torch import Tensor, nn

TOKENS = 256


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp_in = nn.Linear(width, 4 * width)
        self.mlp_out = nn.Linear(4 * width, width)
        self.dropout = nn.Dropout(dropout)
        self.heads = heads

    def forward(self, x: Tensor) -> Any:
        parts = self.query_key_value(self.attention_norm(x)).chunk(3, dim=2)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(
            query, key, value, dropout_p=self.dropout.p if self.training else 0.0, is_causal=True
        )
        x = x + self.dropout(self.attention_out(mixed.transpose(1, 2).flatten(2)))
        hidden = nn.functional.gelu(self.mlp_in(self.mlp_norm(x)), approximate="tanh")
        return x + self.dropout(self.mlp_out(hidden))


class GPT(nn.Module):
    def __init__(self, depth: int, width: int, heads: int, time: int, dropout: float) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, width)
        self.places = nn.Parameter(torch.empty(time, width))
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.Sequential(*(Block(width, heads, dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, TOKENS, bias=False)
        self.head.weight = self.tokens.weight
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.dim() == 2:
                # The residual branches start smaller, so that their sum does not grow with the depth.
                nn.init.normal_(parameter, std=0.02 / (2 * depth) ** 0.5 if "_out" in name else 0.02)

    def forward(self, ids: Tensor) -> Any:
        return self.head(self.norm(self.blocks(self.dropout(self.tokens(ids) + self.places))))


def loss(logits: Tensor, next_ids: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), next_ids.flatten())


def build(
    depth: int = 6, width: int = 384, heads: int = 6, time: int = 256, dropout: float = 0.2, rows: int = 64
) -> dict[str, Any]:
    model = GPT(depth, width, heads, time, dropout)
    text = torch.randint(TOKENS, (rows, time + 1))
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    return {
        "model": model,
        "inputs": (text[:, :-1].clone(),),
        "target": text[:, 1:].clone(),
        "loss": loss,
        "optimizer": torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.99)),
    }


def tiny() -> dict[str, Any]:
    """Small enough to train on a CPU."""
    return build(depth=2, width=128, heads=4, time=64, dropout=0.1, rows=16)
