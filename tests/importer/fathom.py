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


def speech():
    return built("speech", batch=16, width=32, phonemes=5, frames=18, labels=4)


def speech_with_joined_targets():
    given = speech()

    def loss(output, target):
        scores, lengths = output
        return torch.nn.functional.ctc_loss(scores.transpose(0, 1), target[:, 0], lengths, lengths * 0 + 1)

    return given | {"loss": loss}


def speech_with_listed_lengths():
    def loss(output, target):
        return torch.nn.functional.ctc_loss(output[0].transpose(0, 1), target, [18] * 16, (2,) * 16)

    return speech() | {"loss": loss}
