"""Fathom's translator: two stacks of LSTMs, additive attention, and a sampled softmax over the vocabulary."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

PADDING, START = 0, 1


class Scored(NamedTuple):
    logits: Tensor
    # Which logit is right, and whether the word is padding.
    answers: Tensor
    is_padding: Tensor


def _bands(words: int, count: int) -> Tensor:
    """The edges of bands of ids that are about equally frequent, if frequency falls as 1 / id."""
    edges = [0]
    for left in range(count, 0, -1):
        start = edges[-1] + 1
        edges.append(max(start, round(start * ((words + 1) / start) ** (1 / left)) - 1))
    return torch.tensor(edges)


class SampledSoftmax(nn.Linear):
    """Training scores the right word and one other from each band, which stands for all the words there."""

    band_starts: Tensor
    band_sizes: Tensor

    def __init__(self, width: int, words: int, samples: int) -> None:
        super().__init__(width, words)
        edges = _bands(words, samples)
        self.register_buffer("band_starts", edges[:-1], persistent=False)
        self.register_buffer("band_sizes", edges.diff(), persistent=False)

    def sampled(self, features: Tensor, labels: Tensor) -> Tensor:
        """[rows, time, 1 + samples], with the right word first."""
        draws = torch.rand(self.band_sizes.shape, device=labels.device)
        others = self.band_starts + (draws * self.band_sizes).long()
        right = (features * functional.embedding(labels, self.weight)).sum(-1) + self.bias[labels]
        bias = self.bias[others] + self.band_sizes.to(self.bias.dtype).log()
        wrong = functional.linear(features, functional.embedding(others, self.weight), bias)
        return torch.cat([right[..., None], wrong.masked_fill(labels[..., None] == others, -1e4)], -1)


class Translator(nn.Module):
    def __init__(self, vocabulary: int, samples: int, width: int, layers: int) -> None:
        super().__init__()
        self.source_words = nn.Embedding(vocabulary, width)
        self.target_words = nn.Embedding(vocabulary, width)
        self.encoder = nn.LSTM(width, width, layers, batch_first=True)
        self.decoder = nn.LSTM(width, width, layers, batch_first=True)
        self.keys = nn.Linear(width, width, bias=False)
        self.queries = nn.Linear(width, width)
        self.score = nn.Linear(width, 1, bias=False)
        self.merge = nn.Linear(2 * width, width)
        self.words = SampledSoftmax(width, vocabulary, samples)

    def forward(self, source: Tensor, labels: Tensor) -> Scored:
        memory, state = self.encoder(self.source_words(source))
        previous = functional.pad(labels[:, :-1], (1, 0), value=START)
        decoded, _ = self.decoder(self.target_words(previous), state)
        scores = self.score(torch.tanh(self.queries(decoded)[:, :, None] + self.keys(memory)[:, None]))
        features = self.merge(torch.cat([decoded, scores[..., 0].softmax(-1) @ memory], -1))
        if self.training:
            return Scored(self.words.sampled(features, labels), torch.zeros_like(labels), labels == PADDING)
        return Scored(self.words(features), labels, labels == PADDING)


def loss_of_words(scored: Scored) -> Tensor:
    answers = scored.answers.masked_fill(scored.is_padding, -100)
    return functional.cross_entropy(scored.logits.flatten(0, 1), answers.flatten())


def _sentences(rows: int, length: int, vocabulary: int) -> Tensor:
    """Frequent words have low ids, and each sentence is at least half as long as it may be."""
    words = (2 * (vocabulary / 2) ** torch.rand(rows, length)).long().clamp(max=vocabulary - 1)
    lengths = torch.randint(length // 2, length + 1, (rows, 1))
    return words.masked_fill(torch.arange(length) >= lengths, PADDING)


def build(
    batch: int = 64,
    vocabulary: int = 40_000,
    samples: int = 512,
    width: int = 256,
    layers: int = 3,
    lengths: tuple[int, int] = (40, 50),
) -> dict[str, Any]:
    model = Translator(vocabulary, samples, width, layers)
    source, labels = (_sentences(batch, length, vocabulary) for length in lengths)
    return {
        "model": model,
        # The source is read backwards, so that its padding comes first.
        "inputs": {"source": source.flip(1), "labels": labels},
        "loss": loss_of_words,
        "optimizer": torch.optim.SGD(model.parameters(), lr=0.5),
        "clip_norm": 5,
    }
