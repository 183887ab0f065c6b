"""Small members of today's families, with random weights: plumb compare families.py:convnext"""

from typing import Any

import timm
import torch
import transformers
from torch import nn
from torch.nn import functional

Built = dict[str, object]
VOCABULARY = 8192


def on_images(name: str, rows: int, side: int) -> Built:
    model = timm.create_model(name)
    return {
        "model": model,
        "inputs": (torch.randn(rows, 3, side, side),),
        "target": torch.randint(1000, (rows,)),
        "loss": functional.cross_entropy,
        "optimizer": torch.optim.AdamW(model.parameters(), lr=1e-3),
    }


def on_tokens(model: nn.Module, rows: int = 4, tokens: int = 256) -> Built:
    ids = torch.randint(VOCABULARY, (rows, tokens))
    return {
        "model": model,
        "inputs": {"input_ids": ids, "labels": ids.clone()},
        "loss": lambda output: output.loss,
        "optimizer": torch.optim.AdamW(model.parameters(), lr=1e-3),
    }


def mobilenet_v3() -> Built:
    return on_images("mobilenetv3_small_100", 16, 128)


def mobilenet_v2() -> Built:
    return on_images("mobilenetv2_100", 8, 128)


def efficientnet() -> Built:
    return on_images("efficientnet_b0", 8, 128)


def convnext() -> Built:
    return on_images("convnext_atto", 8, 128)


def vit() -> Built:
    return on_images("vit_tiny_patch16_224", 4, 224)


def language_model(family: str, **sizes: int) -> nn.Module:
    config = transformers.AutoConfig.for_model(family, vocab_size=VOCABULARY, use_cache=False, **sizes)
    maker: Any = transformers.AutoModelForCausalLM
    model: nn.Module = maker.from_config(config)
    return model


def gpt2() -> Built:
    return on_tokens(language_model("gpt2", n_layer=4, n_embd=256, n_head=4, n_positions=256))


def llama() -> Built:
    sizes = {"num_hidden_layers": 4, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 688}
    return on_tokens(language_model("llama", **sizes))


# No kernel was tuned on the models below.


def ghostnet() -> Built:
    return on_images("ghostnet_100", 8, 128)


def regnet() -> Built:
    return on_images("regnety_004", 8, 128)


def resnet() -> Built:
    return on_images("resnet26d", 8, 128)


def mixer() -> Built:
    return on_images("mixer_s32_224", 4, 224)


def gpt_neox() -> Built:
    sizes = {"num_hidden_layers": 4, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}
    return on_tokens(language_model("gpt_neox", **sizes), rows=8, tokens=128)


def qwen() -> Built:
    sizes = {"num_hidden_layers": 4, "hidden_size": 256, "intermediate_size": 768}
    model = language_model("qwen2", num_attention_heads=8, num_key_value_heads=2, **sizes)
    return on_tokens(model, rows=2, tokens=512)
