"""An encoder-decoder Transformer that forecasts a series. `encoder_decoder.py:large` is the large one.

plumb import encoder_decoder.py --out forecaster
plumb train forecaster/workload.json --data nyc_taxi.csv
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

HISTORY, HORIZON = 144, 12
# The value, then the sine and cosine of the time of the day and of the week.
FEATURES = 5
DROPOUT = 0.1


class Forecast(NamedTuple):
    # Of the step after the window. It comes first, so it is the prediction that is reported.
    last: Tensor
    # Of the window's own last steps, each made from the steps before it.
    earlier_errors: Tensor


class Steps(nn.Module):
    """Embeds each step, and adds sinusoids of its place."""

    places: Tensor

    def __init__(self, time: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(FEATURES, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.gain = width**0.5
        angles = torch.outer(torch.arange(time), 10000 ** (-torch.arange(0, width, 2) / width))
        places = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.register_buffer("places", places, persistent=False)

    def forward(self, x: Tensor) -> Any:
        return self.dropout(self.linear(x) * self.gain + self.places)


class Attend(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.norm = nn.LayerNorm(width)
        self.heads, self.causal = heads, causal

    def forward(self, x: Tensor, seen: Tensor) -> Any:
        parts = (self.query(x), *self.key_value(seen).chunk(2, dim=2))
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.norm(x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2))))


class Layer(nn.Module):
    """Normalised after each residual, as in the first Transformer."""

    def __init__(self, width: int, heads: int, hidden: int, decodes: bool) -> None:
        super().__init__()
        self.own = Attend(width, heads, causal=decodes)
        self.cross = Attend(width, heads) if decodes else None
        self.mlp = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width), nn.Dropout(DROPOUT)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, history: Tensor | None = None) -> Any:
        x = self.own(x, x)
        if self.cross:
            x = self.cross(x, history)
        return self.norm(x + self.mlp(x))


class Forecaster(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            Steps(HISTORY, width), *(Layer(width, heads, hidden, decodes=False) for _ in range(depth))
        )
        self.recent = Steps(HORIZON, width)
        self.decoder = nn.ModuleList(Layer(width, heads, hidden, decodes=True) for _ in range(depth))
        self.head = nn.Linear(width, 1)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(self, window: Tensor) -> Forecast:
        history = self.encoder(window[:, :HISTORY])
        x = self.recent(window[:, -HORIZON:])
        for layer in self.decoder:
            x = layer(x, history)
        values = self.head(x).squeeze(2)
        return Forecast(values[:, -1:], values[:, :-1] - window[:, HISTORY:, 0])


def loss(forecast: Forecast, target: Tensor) -> Tensor:
    """The mean squared error over the whole horizon."""
    return torch.cat([forecast.earlier_errors, forecast.last - target], dim=1).square().mean()


def build(width: int = 128, heads: int = 4, hidden: int = 256, depth: int = 1) -> dict[str, Any]:
    model = Forecaster(width, heads, hidden, depth)
    return {
        "model": model,
        "inputs": (torch.randn(64, HISTORY + HORIZON - 1, FEATURES),),
        "target": torch.randn(64, 1),
        "loss": loss,
        "optimizer": torch.optim.Adam(model.parameters(), lr=1e-4),
    }


def large() -> dict[str, Any]:
    return build(width=512, heads=8, hidden=2048, depth=2)
