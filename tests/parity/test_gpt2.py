"""examples/gpt2.cpp. transformers is slow to install and to import, so only tools/check --full has it."""

import subprocess

import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

PUBLISHED = "distilbert/distilgpt2"
# "The quick brown fox jumps over the lazy dog. In the beginning, there was"
TEXT = [464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 13, 554, 262, 3726, 11, 612, 373]


@pytest.fixture
def gpt2(plumb_binary):
    def run(*args):
        command = [str(word) for word in (plumb_binary.with_name("gpt2"), *args)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    return run


def random_weights(vocabulary, positions, width, layers):
    shapes = {"wte.weight": (vocabulary, width), "wpe.weight": (positions, width)}
    parts = {"ln_1": (1,), "attn.c_attn": (1, 3), "attn.c_proj": (1, 1)}
    parts |= {"ln_2": (1,), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    parts = {f"h.{layer}.{name}": part for layer in range(layers) for name, part in parts.items()}
    for name, widths in (parts | {"ln_f": (1,)}).items():
        shape = [width * times for times in widths]
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    torch.manual_seed(1)
    return {
        f"transformer.{name}": torch.randn(shape) * 0.1 + ("ln_" in name and "weight" in name)
        for name, shape in shapes.items()
    }


def test_the_cache_gives_the_tokens_that_the_whole_text_does(gpt2, tmp_path):
    save_file(random_weights(vocabulary=101, positions=80, width=128, layers=2), tmp_path / "model")
    prompt = [5, 100, 0, 17, 17]
    tokens = [int(word) for word in gpt2(tmp_path / "model", "generate", 75, *prompt).split()]
    gpt2(tmp_path / "model", "logits", tmp_path / "out", *prompt, *tokens[:-1])
    assert load_file(tmp_path / "out")["logits"][0, len(prompt) - 1 :].argmax(-1).tolist() == tokens
    assert len(set(tokens)) > 10, "the text does not matter"


@pytest.fixture
def weights():
    return hf_hub_download(PUBLISHED, "model.safetensors")


@pytest.fixture
def model():
    """It is in evaluation mode, so it has no dropout."""
    from transformers import GPT2LMHeadModel

    return GPT2LMHeadModel.from_pretrained(PUBLISHED)


@pytest.mark.full
def test_the_logits_are_those_of_transformers(gpt2, weights, model, tmp_path):
    gpt2(weights, "logits", tmp_path / "out", *TEXT)
    with torch.no_grad():
        in_float32 = model(torch.tensor([TEXT])).logits
        exact = model.double()(torch.tensor([TEXT])).logits
    actual = load_file(tmp_path / "out")["logits"]
    pairs = [(actual, exact), (actual, in_float32), (in_float32, exact)]
    errors = [(a - b).abs().max().item() for a, b in pairs]
    print("from float64 {:.2g}, from float32 {:.2g}; transformers' own {:.2g}".format(*errors))
    assert max(errors[:2]) < 1e-4


@pytest.mark.full
def test_generation_gives_the_tokens_of_transformers(gpt2, weights, model):
    expected = model.generate(torch.tensor([TEXT]), max_new_tokens=60, do_sample=False)[0, len(TEXT) :]
    assert [int(word) for word in gpt2(weights, "generate", 60, *TEXT).split()] == expected.tolist()


@pytest.mark.full
def test_fine_tuning_gives_pytorchs_losses_and_a_model_that_transformers_loads(
    gpt2, weights, model, tmp_path
):
    lines = gpt2(weights, "tune", tmp_path / "model.safetensors", *TEXT).splitlines()
    losses = [float(line.removeprefix("loss ")) for line in lines]
    ids = torch.tensor([TEXT])
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    expected = []
    for _ in range(5):
        loss = model(ids, labels=ids).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    print(losses, expected)
    assert losses == pytest.approx(expected, abs=1e-4)

    model.config.save_pretrained(tmp_path)
    tuned = type(model).from_pretrained(tmp_path)
    with torch.no_grad():
        assert tuned(ids, labels=ids).loss.item() == pytest.approx(
            model(ids, labels=ids).loss.item(), abs=1e-4
        )
    (tmp_path / "model.safetensors").unlink()
