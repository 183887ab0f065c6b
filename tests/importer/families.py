"""A model file with a tiny member of each family of models that must import."""

import timm
import torch
import torchvision.models as vision
import transformers
from torch import nn
from torch.nn import functional

ROWS, TOKENS, WORDS, CLASSES = 6, 12, 50, 10


def described(model, inputs, target, loss=functional.cross_entropy):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, weight_decay=0.01)
    return {"model": model, "inputs": inputs, "target": target, "loss": loss, "optimizer": optimizer}


def on_images(model, side=32):
    return described(model, (torch.randn(ROWS, 3, side, side),), torch.randint(CLASSES, (ROWS,)))


def on_tokens(model, labels=None):
    ids = torch.randint(1, WORDS, (ROWS, TOKENS))
    mask = (torch.arange(TOKENS) < torch.randint(TOKENS // 2, TOKENS + 1, (ROWS, 1))).long()
    labels = ids.masked_fill(mask == 0, -100) if labels is None else labels
    inputs = {"input_ids": ids * mask, "attention_mask": mask, "labels": labels}
    return described(model, inputs, None, lambda output: output.loss)


def inverted_residuals():
    block = vision.mobilenetv3.InvertedResidualConfig
    return [
        block(16, 3, 16, 16, True, "RE", 2, 1, 1),
        block(16, 5, 32, 24, True, "HS", 2, 1, 1),
        block(24, 3, 48, 24, False, "HS", 1, 1, 1),
    ]


def mobilenet_v3():
    return on_images(vision.MobileNetV3(inverted_residuals(), 32, CLASSES))


def efficientnet():
    block = vision.efficientnet.MBConvConfig
    blocks = [block(1, 3, 1, 16, 8, 1), block(4, 5, 2, 8, 16, 2)]
    return on_images(vision.EfficientNet(blocks, dropout=0.2, num_classes=CLASSES))


def convnext():
    options = {"depths": (1, 1, 1, 1), "dims": (8, 16, 16, 24), "drop_path_rate": 0.1, "ls_init_value": 0.5}
    return on_images(timm.create_model("convnext_atto", num_classes=CLASSES, **options), 64)


def vit():
    options = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2}
    return on_images(timm.create_model("vit_tiny_patch16_224", num_classes=CLASSES, **options))


def swin():
    return on_images(vision.SwinTransformer([4, 4], 8, [2, 1], [2, 2], [3, 3], num_classes=CLASSES))


def regnet():
    blocks = vision.regnet.BlockParams([1, 2], [8, 16], [4, 4], [1.0, 1.0], [2, 2], se_ratio=0.25)
    return on_images(vision.RegNet(blocks, CLASSES, stem_width=8))


def mixer():
    return on_images(timm.models.MlpMixer(CLASSES, 32, patch_size=8, num_blocks=2, embed_dim=16))


def shufflenet():
    return on_images(vision.ShuffleNetV2([2, 1, 1], [8, 16, 16, 32, 32], CLASSES), 64)


def squeezenet():
    model = vision.squeezenet1_1(num_classes=CLASSES)
    model.features = model.features[:7]
    model.classifier[1] = nn.Conv2d(256, CLASSES, 1)
    return on_images(model, 34)


def mnasnet():
    model = vision.MNASNet(0.25, CLASSES)
    model.layers = model.layers[:9]
    model.classifier[1] = nn.Linear(8, CLASSES)
    return on_images(model)


def lraspp():
    features = vision.MobileNetV3(inverted_residuals(), 32).features
    backbone = vision._utils.IntermediateLayerGetter(features, {"1": "low", "4": "high"})
    model = vision.segmentation.LRASPP(backbone, 16, 144, CLASSES, 16)
    masks = torch.randint(CLASSES, (ROWS, 32, 32))
    return described(
        model,
        (torch.randn(ROWS, 3, 32, 32),),
        masks,
        lambda output, target: functional.cross_entropy(output["out"], target),
    )


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=WORDS, n_positions=16, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    return on_tokens(transformers.GPT2LMHeadModel(config))


SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}


def llama():
    return on_tokens(transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, num_key_value_heads=2)))


def bert():
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**SIZES, num_labels=3))
    return on_tokens(model, torch.randint(3, (ROWS,)))


def t5():
    config = transformers.T5Config(
        vocab_size=WORDS, d_model=16, d_kv=4, d_ff=24, num_layers=1, num_heads=4, decoder_start_token_id=0
    )
    return on_tokens(transformers.T5ForConditionalGeneration(config), torch.randint(WORDS, (ROWS, 5)))


def transformer():
    """With time first, as is PyTorch's default, and a mask that has no rows."""
    inputs = {
        "src": torch.randn(TOKENS, ROWS, 16),
        "tgt": torch.randn(5, ROWS, 16),
        "tgt_mask": nn.Transformer.generate_square_subsequent_mask(5),
        "tgt_is_causal": True,
    }
    return described(nn.Transformer(16, 2, 1, 1, 24), inputs, torch.randn(5, ROWS, 16), functional.mse_loss)


def lstm():
    model = nn.LSTM(5, 7, num_layers=2, batch_first=True, dropout=0.1, bidirectional=True)
    inputs, target = (torch.randn(ROWS, TOKENS, 5),), torch.randn(ROWS, TOKENS, 14)
    return described(model, inputs, target, lambda output, target: functional.mse_loss(output[0], target))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.up = self.block(3, 8), self.block(8, 16), self.block(16, 8)
        self.grow = nn.ConvTranspose2d(16, 8, 2, stride=2)
        self.head = nn.Conv2d(8, CLASSES, 1)

    @staticmethod
    def block(before, after):
        return nn.Sequential(nn.Conv2d(before, after, 3, padding="same"), nn.GroupNorm(4, after), nn.SiLU())

    def forward(self, x):
        skip = self.down(x)
        x = self.grow(self.middle(functional.max_pool2d(skip, 2)))
        return self.head(self.up(torch.cat([x, skip], dim=1)))


def unet():
    masks = torch.randint(CLASSES, (ROWS, 16, 16)).masked_fill(torch.rand(ROWS, 16, 16) < 0.2, 255)
    return described(UNet(), (torch.randn(ROWS, 3, 16, 16),), masks, nn.CrossEntropyLoss(ignore_index=255))


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, 8)
        self.lstm = nn.LSTM(8, 8, num_layers=2, dropout=0.2)
        self.head = nn.Linear(8, WORDS)
        self.head.weight = self.embed.weight

    def forward(self, ids, hidden):
        return functional.log_softmax(self.head(self.lstm(self.embed(ids), hidden)[0]).view(-1, WORDS), dim=1)


def lstm_language_model():
    """With time first, a tied head, an initial state, and its targets in one list."""
    text, hidden = torch.randint(WORDS, (TOKENS + 1, ROWS)), torch.zeros(2, ROWS, 8)
    return described(
        LanguageModel(), (text[:-1], (hidden, hidden + 0.5)), text[1:].flatten(), functional.nll_loss
    )
