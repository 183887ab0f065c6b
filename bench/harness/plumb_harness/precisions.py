"""What each --precision means to a framework."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Precision:
    """Types have the names that NumPy and the frameworks give them."""

    weights: str
    activations: str
    tf32: bool = False

    @property
    def mixed(self) -> bool:
        return self.activations != self.weights

    @property
    def scales_loss(self) -> bool:
        return self.mixed and self.activations == "float16"


PRECISIONS = {
    "fp32": Precision("float32", "float32"),
    "tf32": Precision("float32", "float32", tf32=True),
    "mixed-bf16": Precision("float32", "bfloat16"),
    "mixed-fp16": Precision("float32", "float16"),
    "bf16": Precision("bfloat16", "bfloat16"),
    "fp16": Precision("float16", "float16"),
}

# The reference's.
FLOAT64 = Precision("float64", "float64")

# A loss scale starts at 2^16 and halves with each skipped step, so more in a row is no search for a scale.
MOST_SKIPS = 20
