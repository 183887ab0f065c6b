"""A pretrained ResNet-18 with a new head for 10 classes: plumb import timm_resnet.py --out resnet"""

import timm
import torch


def build(size=224):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    images, labels = torch.randn(32, 3, size, size), torch.randint(10, (32,))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    loss = torch.nn.functional.cross_entropy
    return {"model": model, "inputs": (images,), "target": labels, "loss": loss, "optimizer": optimizer}
