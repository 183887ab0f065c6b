"""What a model file adds to its workload file about reading data."""

import json

import pytest
import timm
import torch
import transformers
from tokenizers import Tokenizer, models
from torch import nn
from torch.nn import functional

from cli.small_tokenizers import LINES, byte_pairs, word_pieces
from plumb_harness.errors import UsageError
from plumb_harness.importer.model import import_model
from plumb_harness.importer.model_file import ModelFile
from plumb_harness.importer.objective import Objective
from plumb_harness.importer.preprocessing import preprocessing
from plumb_harness.importer.source import Source
from plumb_harness.importer.tokenizer import check_tokenizer

IDS = torch.randint(50, (3, 8), generator=torch.Generator().manual_seed(0))
BERT = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def model_file(model, inputs, target=None, loss=functional.cross_entropy, **given):
    return ModelFile(None, Objective(model, inputs, target, loss), None, given)


class Recurrent(nn.Module):
    def __init__(self, classes=50, bidirectional=False):
        super().__init__()
        self.embed = nn.Embedding(50, 8)
        self.lstm = nn.LSTM(8, 8, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(8 * (1 + bidirectional), classes)

    def forward(self, ids):
        return self.head(self.lstm(self.embed(ids))[0]).transpose(1, 2)


def test_a_timm_models_own_is_the_default(tmp_path):
    def keys(model, channels=3, **given):
        return preprocessing(model_file(model, (torch.zeros(2, channels, 8, 8),), **given), tmp_path)

    model = timm.create_model("test_resnet")
    model.pretrained_cfg |= {
        "interpolation": "bicubic",
        "crop_pct": 0.9,
        "mean": (0.1, 0.2, 0.3),
        "std": (1, 2, 3),
    }
    own = {
        "resize": {"filter": "bicubic", "crop": 0.9},
        "normalize": {"mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]},
    }
    assert keys(model) == keys(nn.Sequential(nn.Sequential(model), nn.ReLU())) == own
    assert keys(model, channels=1) == keys(model, preprocessing={}) == keys(nn.Conv2d(3, 3, 1)) == {}
    assert keys(nn.Sequential(model, timm.create_model("test_resnet"))) == {}
    stated = {"normalize": {"mean": torch.tensor([0.5]), "std": (2,)}}
    assert keys(model, preprocessing=stated) == {"normalize": {"mean": [0.5], "std": [2]}}
    for wrong, cause in (({"graph": "x"}, "unknown key"), (abs, "must be a dict"), ({"resize": abs}, "only")):
        with pytest.raises(UsageError, match=cause):
            keys(model, preprocessing=wrong)


def test_only_a_language_model_gets_token_labels(tmp_path):
    def labels(model, inputs, target=None, loss=functional.cross_entropy):
        loss = (lambda output: output.loss) if target is None else loss
        found = preprocessing(model_file(model.train(), inputs, target, loss), tmp_path).get("token_labels")
        assert all(module.training for module in model.modules())
        return found

    torch.manual_seed(0)
    other, following = IDS.flip(0), IDS.roll(-1, 1)
    assert labels(Recurrent(), (IDS,), other) == labels(Recurrent(), (IDS,), following) == "next"
    assert labels(Recurrent(), (IDS,), IDS) == "next"
    assert (
        labels(Recurrent(), (IDS,), other, lambda y, t: functional.cross_entropy(y[..., :-1], t[:, 1:]))
        == "same"
    )
    assert labels(Recurrent(bidirectional=True), (IDS,), IDS) == "same"
    assert labels(Recurrent(bidirectional=True), (IDS,), other) is None
    assert labels(Recurrent(classes=5), (IDS,), other % 5) is None
    assert labels(Recurrent(), (IDS,), IDS[:, 0]) is None
    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=2))
    for given in (IDS, other):
        assert labels(gpt2, {"input_ids": IDS, "labels": given}) == "same"
    masked = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=50, **BERT))
    assert labels(masked, {"input_ids": IDS, "labels": IDS}) is None


def test_a_tokenizer_that_plumb_lacks_or_differs_from_is_refused(plumb_binary, tmp_path):
    splitting = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_pairs(), split_special_tokens=True)
    for tokenizer, cause in (
        (str.split, "must be one of"),
        (Tokenizer(models.Unigram()), '^"tokenizer": .*Unigram'),
        (splitting, "Plumb would give"),
    ):
        file = model_file(Recurrent(), (IDS,), tokenizer=tokenizer)
        with pytest.raises(UsageError, match=cause + ".* as arrays"):
            preprocessing(file, tmp_path)
            check_tokenizer(file, tmp_path, plumb_binary)


def bert_classifier():
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=word_pieces(), pad_token="[PAD]")
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=len(tokenizer), **BERT)
    )
    inputs = tokenizer(
        ["good", LINES[0]],
        padding="max_length",
        truncation=True,
        max_length=12,
        return_tensors="pt",
        return_token_type_ids=True,
    )
    inputs = {**inputs, "labels": torch.tensor([0, 1])}
    return {"model": model, "inputs": inputs, "loss": lambda output: output.loss, "tokenizer": tokenizer}


def test_texts_give_an_imported_bert_its_own_logits(plumb, plumb_binary, tmp_path):
    texts = ["good", "A bad film", LINES[0], "東京"]
    for number, text in enumerate(texts):
        (tmp_path / f"texts/{number % 2}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"texts/{number % 2}/{number}.txt").write_text(text)
    import_model(Source.parse(f"{__file__}:bert_classifier"), tmp_path / "model", plumb_binary)
    assert json.loads((tmp_path / "model/workload.json").read_text())["tokenizer"] == "tokenizer.json"
    plumb(
        "eval",
        tmp_path / "model/workload.json",
        "--data",
        tmp_path / "texts",
        "--predictions",
        tmp_path / "p.csv",
    )
    torch.manual_seed(0)
    given = bert_classifier()
    rows = [
        line.split(",")
        for line in sorted((tmp_path / "p.csv").read_text().splitlines()[1:], key=lambda line: line[2])
    ]
    with torch.no_grad():
        batch = given["tokenizer"](texts, padding=True, truncation=True, max_length=12, return_tensors="pt")
        expected = given["model"].eval()(**batch).logits
    torch.testing.assert_close(
        torch.tensor([[float(cell) for cell in row[-2:]] for row in rows]), expected, rtol=1e-4, atol=1e-8
    )
