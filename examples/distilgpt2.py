"""A pretrained language model, to train on text: plumb import distilgpt2.py --out gpt2"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def build(time=128):
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    ids = torch.randint(len(tokenizer), (4, time))
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    given = {"model": model, "inputs": {"input_ids": ids, "labels": ids}, "loss": lambda output: output.loss}
    return given | {"tokenizer": tokenizer, "optimizer": optimizer}
