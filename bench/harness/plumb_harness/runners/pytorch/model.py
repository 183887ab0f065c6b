"""Builds any workload file from PyTorch's own modules."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ...protocol import Json
from .layers import Concat, Lengths, Recurrent, Residual

# Their result is a new tensor that their own gradient does not read, so the next op may overwrite it.
_OVERWRITABLE = (nn.Linear, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm, Residual, Concat)


def _options(layer: Json, *keys: str) -> Json:
    """Those of `keys` that the layer gives. The rest default as in PyTorch."""
    return {k: tuple(layer[k]) if isinstance(layer[k], list) else layer[k] for k in keys if k in layer}


def _may_overwrite(modules: nn.Sequential, result: Tensor) -> bool:
    # A linear layer's result on a sequence is a view, and autograd would copy it to undo the overwriting.
    return len(modules) > 0 and isinstance(modules[-1], _OVERWRITABLE) and result.dim() != 3


class Model(nn.Module):
    layers: nn.Module

    def __init__(self, workload: Json) -> None:
        super().__init__()
        self._lengths = Lengths()
        # The modules that own tensors, by the workload's names, which need not follow the nesting.
        self._named: dict[str, nn.Module] = {}
        # Every layer, with or without tensors.
        self.layer_names: dict[nn.Module, str] = {}
        # One sample goes through each layer as it is made, to give the next its input width.
        with torch.no_grad():
            self.layers, sample = self._sequence(workload["layers"], "", torch.zeros(1, *workload["input"]))
        self.output_shape = tuple(sample.shape[1:])
        self.train()

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self._lengths.of_rows = lengths
        output: Tensor = self.layers(x)
        return output

    def weights(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, by their names in a checkpoint."""
        return {
            f"{name}.{key}": tensor
            for name, module in self._named.items()
            for key, tensor in module.state_dict(keep_vars=True).items()
        }

    def load_weights(self, tensors: Mapping[str, Tensor]) -> None:
        with torch.no_grad():
            for name, weight in self.weights().items():
                weight.copy_(tensors[name])

    def pool_before_relu(self) -> None:
        """The two commute, gradients included, and the ReLU then has fewer values to go through."""
        for modules in [module for module in self.modules() if isinstance(module, nn.Sequential)]:
            for place in range(len(modules) - 1):
                relu, pool = modules[place], modules[place + 1]
                if isinstance(relu, nn.ReLU) and isinstance(pool, nn.MaxPool2d):
                    modules[place], modules[place + 1] = pool, relu
                    relu.inplace = True

    def _sequence(self, layers: list[Json], prefix: str, x: Tensor) -> tuple[nn.Sequential, Tensor]:
        modules = nn.Sequential()
        for position, layer in enumerate(layers):
            name = layer.get("name", f"{prefix}{position}")
            module = self._layer(layer, name, x, _may_overwrite(modules, x)).eval()
            x = module(x.long() if isinstance(module, nn.Embedding) else x)
            modules.append(module)
            self.layer_names[module] = name
        return modules, x

    def _layer(self, layer: Json, name: str, x: Tensor, may_overwrite: bool) -> nn.Module:
        match layer["type"]:
            case "residual":
                body, y = self._sequence(layer["body"], f"{name}.body.", x)
                shortcut, _ = self._sequence(layer.get("shortcut", []), f"{name}.shortcut.", x)
                return Residual(body, shortcut, inplace=_may_overwrite(body, y))
            case "concat":
                built = [
                    self._sequence(b, f"{name}.branches.{i}.", x) for i, b in enumerate(layer["branches"])
                ]
                branches, results = zip(*built, strict=True)
                # A sequence has its channels last.
                return Concat(branches, axis=2 if results[0].dim() == 3 else 1)
            case "lstm" | "gru":
                kind = nn.LSTM if layer["type"] == "lstm" else nn.GRU
                rnn = kind(x.shape[-1], layer["hidden"], batch_first=True, **_options(layer, "bidirectional"))
                self._named[name], self.layer_names[rnn] = rnn, name
                return Recurrent(rnn, layer.get("output") == "sequence", self._lengths)
            case "relu":
                return nn.ReLU(inplace=may_overwrite)
            case _:
                self._named[name] = _plain_layer(layer, x)
                return self._named[name]


def _plain_layer(layer: Json, x: Tensor) -> nn.Module:
    match layer["type"]:
        case "linear":
            return nn.Linear(x.shape[-1], layer["features"], **_options(layer, "bias"))
        case "conv2d":
            options = _options(layer, "kernel", "stride", "padding", "dilation", "groups", "bias")
            return nn.Conv2d(x.shape[1], layer["channels"], options.pop("kernel"), **options)
        case "max_pool2d" | "avg_pool2d":
            options = _options(layer, "kernel", "stride", "padding")
            pool = nn.MaxPool2d if layer["type"] == "max_pool2d" else nn.AvgPool2d
            return pool(options.pop("kernel"), **options)
        case "global_avg_pool":
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case "batch_norm":
            norm = nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d
            return norm(x.shape[1], **_options(layer, "momentum", "eps"))
        case "layer_norm":
            return nn.LayerNorm(x.shape[-1], **_options(layer, "eps"))
        case "embedding":
            return nn.Embedding(layer["vocabulary"], layer["features"])
        case "dropout":
            return nn.Dropout(layer["rate"])
        case "tanh":
            return nn.Tanh()
        case "sigmoid":
            return nn.Sigmoid()
        case "flatten":
            return nn.Flatten()
    raise ValueError(f"unknown layer type {layer['type']!r}")
