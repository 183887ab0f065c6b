"""The study's model files at sizes for a test."""

import runpy

import torch

from plumb_harness.importer.source import Source


def built(name, **sizes):
    return runpy.run_path(str(Source.parse(f"fathom/{name}").path))["build"](**sizes)


def memory_network():
    return built("memory_network", vocabulary=13, sentences=4, words=3)


def seq2seq():
    return built("seq2seq", batch=32, vocabulary=24, samples=10, width=32, layers=1, lengths=(4, 5))


def shared_draws():
    """Two ranks have 4 rows each, which divide the 8 samples. The dropout reads no input, but has rows."""
    given = built("seq2seq", batch=8, vocabulary=200, samples=8, width=4, layers=1, lengths=(4, 5))

    def add_dropped(merge, _inputs, features):
        return features + torch.nn.functional.dropout(merge.bias.expand_as(features), 0.5, merge.training)

    given["model"].merge.register_forward_hook(add_dropped)
    return given


def speech():
    return built("speech", batch=16, width=32, phonemes=5, frames=18, labels=4)


def speech_with_joined_targets():
    given = speech()

    def loss(output, target):
        scores, lengths = output
        return torch.nn.functional.ctc_loss(scores.transpose(0, 1), target[:, 0], lengths, lengths * 0 + 1)

    return given | {"loss": loss}


def speech_padded_with(padding):
    given = speech()
    given["target"][given["target"] == 0] = padding

    def loss(output, target):
        labels = ((target > 0) & (target < 6)).sum(1)
        return torch.nn.functional.ctc_loss(output[0].transpose(0, 1), target, output[1], labels)

    return given | {"loss": loss}


def speech_padded_as_in_transformers():
    return speech_padded_with(-100)


def speech_padded_past_the_classes():
    return speech_padded_with(6)


def one_row_with_listed_lengths():
    def loss(output, target):
        return torch.nn.functional.ctc_loss(output[0].transpose(0, 1), target, [18], [2])

    return built("speech", batch=1, width=32, phonemes=5, frames=18, labels=4) | {"loss": loss}


def speech_with_listed_lengths():
    def loss(output, target):
        return torch.nn.functional.ctc_loss(output[0].transpose(0, 1), target, [18] * 16, (2,) * 16)

    return speech() | {"loss": loss}
