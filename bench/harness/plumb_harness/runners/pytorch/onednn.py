"""Sends float32 matrix products to oneDNN, since MKL leaves AVX-512 unused on AMD's processors."""

import torch

from ...errors import UnavailableError


def _products_are_exact() -> bool:
    # It takes more bits than bf16 or TF32 has.
    values = torch.full((256, 256), 1 + 2**-20)
    return torch.equal(values @ torch.eye(256), values)


def use_onednn_products(wanted: bool) -> None:
    """PyTorch calls oneDNN if a product may be rounded to bf16, and oneDNN rounds only where it has AMX."""
    products = getattr(torch.backends.mkldnn, "matmul", None)
    if products is None:
        if wanted:
            raise UnavailableError(f"torch {torch.__version__} has no setting for oneDNN's products")
        return
    products.fp32_precision = "bf16" if wanted else "none"
    if wanted and not _products_are_exact():
        products.fp32_precision = "none"
        raise UnavailableError("on this processor, oneDNN would round float32 products to bf16")
