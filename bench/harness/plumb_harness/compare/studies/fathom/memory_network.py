"""Fathom's end-to-end memory network, which reads a story three times to answer a question in one word."""

from typing import Any

import torch
from torch import Tensor, nn

WIDTH = 20
HOPS = 3
PADDING = 0


def _from_the_middle(count: int) -> Tensor:
    return (torch.arange(1, count + 1) - count / 2) / count


class MemoryNetwork(nn.Module):
    word_order: Tensor

    def __init__(self, vocabulary: int, sentences: int, words: int) -> None:
        super().__init__()
        self.story_words = nn.Embedding(vocabulary, WIDTH, padding_idx=PADDING)
        self.question_words = nn.Embedding(vocabulary, WIDTH, padding_idx=PADDING)
        self.sentence_order = nn.Parameter(torch.randn(sentences, WIDTH))
        self.hop = nn.Linear(WIDTH, WIDTH, bias=False)
        self.answer = nn.Linear(WIDTH, vocabulary, bias=False)
        with torch.no_grad():
            for weight in (self.story_words.weight, self.question_words.weight, self.sentence_order):
                weight.mul_(0.1)
        # A sentence is a sum of its words, so each place weighs the features differently.
        word_order = 1 + 4 * torch.outer(_from_the_middle(words), _from_the_middle(WIDTH))
        self.register_buffer("word_order", word_order, persistent=False)

    def forward(self, story: Tensor, question: Tensor) -> Tensor:
        memory = (self.story_words(story) * self.word_order).sum(2) + self.sentence_order
        state = (self.question_words(question) * self.word_order).sum(1, keepdim=True)
        for _ in range(HOPS):
            state = self.hop(state) + (state @ memory.mT).softmax(-1) @ memory
        logits: Tensor = self.answer(state[:, 0])
        return logits


def build(batch: int = 32, vocabulary: int = 20, sentences: int = 50, words: int = 6) -> dict[str, Any]:
    model = MemoryNetwork(vocabulary, sentences, words)
    return {
        "model": model,
        "inputs": {
            "story": torch.randint(vocabulary, (batch, sentences, words)),
            "question": torch.randint(vocabulary, (batch, words)),
        },
        "target": torch.randint(1, vocabulary, (batch,)),
        "loss": nn.functional.cross_entropy,
        "optimizer": torch.optim.Adam(model.parameters(), lr=1e-2),
        "clip_norm": 40,
    }
