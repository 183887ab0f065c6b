"""Imports families of timm and transformers drawn at random, for the figure in docs/import.md.

PYTHONPATH=bench/harness:tests python tests/importer/survey.py build/bin/plumb SEED [FAMILY...]
"""

import contextlib
import random
import sys
import tempfile
import warnings
from pathlib import Path

import timm
import torch
import transformers
from transformers.models.auto import modeling_auto

from importer.agreement import errors, imported, plumb_steps, pytorch_steps
from plumb_harness.errors import UsageError

ROWS, TOKENS, WORDS, STEPS = 4, 16, 128, 3
HEADS = {
    **dict.fromkeys(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "AutoModelForCausalLM"),
    **dict.fromkeys(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "AutoModelForMaskedLM"),
    **dict.fromkeys(modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, "AutoModelForSeq2SeqLM"),
}
# What each configuration may call its sizes.
SMALL = {
    "hidden_size n_embd d_model embedding_size emb_dim": 64,
    "intermediate_size n_inner d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size": 96,
    "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers": 2,
    "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads": 4,
    "num_key_value_heads num_experts num_local_experts n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "head_dim d_kv rotary_dim": 16,
    "vocab_size": WORDS,
    "pad_token_id bos_token_id eos_token_id decoder_start_token_id": 1,
}


def described(model, inputs, target, loss):
    # So small a rate that rounding does not grow from step to step.
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9)
    return {"model": model, "inputs": inputs, "target": target, "loss": loss, "optimizer": optimizer}


def from_timm(name):
    model = timm.create_model(name, num_classes=10)
    config = model.pretrained_cfg
    size = config["input_size"] if config["fixed_input_size"] else (3, 128, 128)
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, *size))
    except (RuntimeError, AssertionError):
        size = config["input_size"]
    return described(
        model, (torch.randn(ROWS, *size),), torch.arange(ROWS), torch.nn.functional.cross_entropy
    )


def from_transformers(name):
    keys = transformers.AutoConfig.for_model(name).to_dict()
    sizes = {key: size for names, size in SMALL.items() for key in names.split() if key in keys}
    head, config = getattr(transformers, HEADS[name]), transformers.AutoConfig.for_model(name, **sizes)
    with torch.device("meta"):
        assert head.from_config(config).num_parameters() < 3e7
    ids = torch.randint(2, WORDS, (ROWS, TOKENS))
    mask = (torch.arange(TOKENS) < torch.arange(TOKENS - ROWS, TOKENS)[:, None]).long()
    inputs = {"input_ids": ids, "attention_mask": mask, "labels": ids.clone()}
    return described(head.from_config(config), inputs, None, lambda output: output.loss)


def smallest_of(family):
    def size(name):
        with contextlib.suppress(Exception), torch.device("meta"):
            return sum(parameter.numel() for parameter in timm.create_model(name).parameters())
        return float("inf")

    # The first in a family's own order, since building them all takes minutes.
    members = timm.list_models(module=family)
    defined = [name for name in vars(sys.modules[f"timm.models.{family}"]) if name in members]
    return min(defined[:6] or members, key=size)


def outcome(binary, builder, name):
    """None for a model that PyTorch itself cannot train at this size."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "drawn.py"
        file.write_text(f"from importer import survey\nbuild = lambda: survey.{builder}({name!r})\n")
        try:
            single = pytorch_steps(file, STEPS, dtype=torch.float32)
        except Exception:
            return None
        try:
            workload = imported(binary, file, Path(folder) / "out")
        except UsageError as error:
            return f"refused: {error}"
        found, expected = plumb_steps(binary, workload, "--steps", str(STEPS)), pytorch_steps(file, STEPS)
    plumbs, pytorchs = errors(found, expected), errors(single, expected)
    verdict, figures = "agrees", []
    # A value that rounding takes across a ReLU's kink changes the gradients before it by up to a hundredth.
    for kind, bound, is_gradient in (("gradients", 1e-2, True), ("the rest", 1e-4, False)):
        worst = [
            max(error for key, error in of.items() if key.startswith("grad.") == is_gradient)
            for of in (plumbs, pytorchs)
        ]
        figures.append(f"{kind} within {worst[0]:.0e} (PyTorch's float32 {worst[1]:.0e})")
        verdict = verdict if worst[0] <= max(bound, 10 * worst[1]) else "DISAGREES"
    return f"{verdict}: {', '.join(figures)}"


def main(binary, seed, *only):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    for builder, families, count in (
        ("from_timm", timm.list_modules(), 40),
        ("from_transformers", sorted(HEADS), 10),
    ):
        drawn = random.Random(int(seed)).sample(families, len(families))
        results = []
        for family in [family for family in only if family in families] if only else drawn:
            name = smallest_of(family) if builder == "from_timm" else family
            result = outcome(Path(binary).resolve(), builder, name)
            print(f"{family} ({name}) {result or 'does not run in PyTorch, so another is drawn'}", flush=True)
            results += [result] if result else []
            if len(results) == count:
                break
        print(f"{builder}: {sum(result.startswith('agrees') for result in results)} of {len(results)} agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
