"""The PyTorch adapter: a loader of tensors, collate functions, normalising images, and records as tensors."""

from recordfmt.extras import needs_extra

with needs_extra("torch"):
    from recordfmt.torch.language_models import NextTokenCollator, TransformersCollator, document_mask
    from recordfmt.torch.loader import DataLoader
    from recordfmt.torch.normalize import Normalize
    from recordfmt.torch.tensors import collate, to_tensors

__all__ = [
    "DataLoader",
    "NextTokenCollator",
    "Normalize",
    "TransformersCollator",
    "collate",
    "document_mask",
    "to_tensors",
]
