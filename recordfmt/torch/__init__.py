"""The PyTorch adapter: a loader of tensors, a collate function for torch's own loader, and records as tensors."""

from recordfmt.extras import needs_extra

with needs_extra("torch"):
    from recordfmt.torch.loader import DataLoader
    from recordfmt.torch.tensors import collate, to_tensors

__all__ = ["DataLoader", "collate", "to_tensors"]
