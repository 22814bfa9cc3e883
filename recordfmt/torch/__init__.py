"""The PyTorch adapter: a loader of tensors, collate functions, and records as tensors."""

from recordfmt.extras import needs_extra

with needs_extra("torch"):
    from recordfmt.torch.language_models import NextTokenCollator, TransformersCollator, document_mask
    from recordfmt.torch.loader import DataLoader
    from recordfmt.torch.tensors import collate, to_tensors

__all__ = ["DataLoader", "NextTokenCollator", "TransformersCollator", "collate", "document_mask", "to_tensors"]
