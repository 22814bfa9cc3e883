"""WebDataset tars."""

from recordfmt.convert.formats.webdataset.source import WebDatasetSource

__all__ = ["WebDatasetSource"]
