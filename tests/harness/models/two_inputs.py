"""Model files with all that a comparison must get right."""

import torch
from torch import nn
from torch.nn import functional

print("What a model file prints is no reply.")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        # The gradient of its bias is zero but for rounding.
        self.conv = nn.Conv2d(2, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.embed = nn.Embedding(7, 16)
        # Its gradients are a millionth of the others, as under ConvNeXt's layer scale.
        self.faint = nn.Linear(16, 16)
        self.frozen = nn.Linear(16, 16).requires_grad_(False)
        self.unused = nn.Linear(1, 1)
        self.head = nn.Linear(16, 7)
        self.head.weight = self.embed.weight

    def forward(self, image, words):
        maps = functional.max_pool2d(self.norm(self.conv(image)).relu(), 2)
        # This fails on channels-last maps.
        x = maps.view(maps.size(0), -1) + self.embed(words).mean(dim=1)
        x = x + 1e-6 * self.faint(x)
        return self.head(functional.dropout(self.frozen(x), 0.25, self.training))


def build():
    model = Model()
    slow = [*model.conv.parameters()]
    others = [parameter for parameter in model.parameters() if all(parameter is not one for one in slow)]
    groups = [{"params": slow, "lr": 1e-3, "weight_decay": 0}, {"params": others}]
    return {
        "model": model,
        "inputs": {"image": torch.randn(6, 2, 4, 4), "words": torch.randint(7, (6, 3))},
        "target": torch.randint(7, (6,)),
        "loss": functional.cross_entropy,
        "optimizer": torch.optim.AdamW(groups, lr=3e-3, weight_decay=0.5),
    }


class Labelled(nn.Linear):
    """Like transformers' models, it is given its labels. It counts the losses that it works out."""

    losses = 0

    def forward(self, x, labels=None):
        logits = super().forward(x)
        if labels is None:
            return {"logits": logits}
        Labelled.losses += 1
        return {"loss": functional.cross_entropy(logits, labels), "logits": logits}


def labelled():
    inputs = {"x": torch.randn(4, 3), "labels": torch.tensor([0, 1, 1, 0])}
    return {"model": Labelled(3, 2), "inputs": inputs, "loss": lambda output: output["loss"]}
