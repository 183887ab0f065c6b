"""ViT-Tiny, with the sizes of DeiT.

plumb import vit.py --out vit
plumb train vit/workload.json --data photos/
"""

from typing import Any

import torch
from torch import Tensor, nn

WIDTH, HEADS, PATCH = 192, 3, 16


class Block(nn.Module):
    def __init__(self, skip_rate: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.query_key_value = nn.Linear(WIDTH, 3 * WIDTH)
        self.attention_out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH, eps=1e-6), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.skip_rate = skip_rate

    def sometimes(self, branch: Tensor) -> Tensor:
        """Stochastic depth: in training, some images skip the branch."""
        if not self.training or self.skip_rate == 0:
            return branch
        return branch * nn.functional.dropout(branch.new_ones(branch.shape[0], 1, 1), self.skip_rate)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.query_key_value(self.attention_norm(x)).chunk(3, dim=2)
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        x = x + self.sometimes(self.attention_out(mixed.transpose(1, 2).flatten(2)))
        return x + self.sometimes(self.mlp(x))


class ViT(nn.Module):
    def __init__(self, depth: int, size: int, classes: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.places = nn.Parameter(torch.empty(1, 1 + (size // PATCH) ** 2, WIDTH))
        self.blocks = nn.Sequential(*map(Block, torch.linspace(0, 0.1, depth).tolist()))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.head = nn.Linear(WIDTH, classes)
        linears = [module for module in self.modules() if isinstance(module, nn.Linear)]
        for weight in (self.class_token, self.places, *(linear.weight for linear in linears)):
            nn.init.normal_(weight, std=0.02)
        for linear in linears:
            nn.init.zeros_(linear.bias)

    def forward(self, images: Tensor) -> Any:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(images.shape[0], -1, -1), patches], dim=1) + self.places
        return self.head(self.norm(self.blocks(x))[:, 0])


def build(depth: int = 12, size: int = 224, classes: int = 1000, rows: int = 64) -> dict[str, Any]:
    model = ViT(depth, size, classes)
    decays = {p: p.dim() > 1 and name.endswith("weight") for name, p in model.named_parameters()}
    groups = [
        {"params": [p for p in decays if decays[p]], "weight_decay": 0.05},
        {"params": [p for p in decays if not decays[p]], "weight_decay": 0.0},
    ]
    return {
        "model": model,
        "inputs": (torch.randn(rows, 3, size, size),),
        "target": torch.randint(classes, (rows,)),
        "loss": nn.CrossEntropyLoss(label_smoothing=0.1),
        # DeiT's rate is 5e-4 for every 512 images of a batch.
        "optimizer": torch.optim.AdamW(groups, lr=5e-4 * rows / 512),
        "preprocessing": {
            "resize": {"filter": "bicubic", "crop": 0.875},
            "augment": {"resized_crop": {"filter": "bicubic"}, "flip": True},
            "normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
        },
    }
