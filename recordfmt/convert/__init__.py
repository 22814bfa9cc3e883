"""Making a dataset of files in other formats."""

from recordfmt.convert.driver import Conversion, Skipped, convert
from recordfmt.convert.source import BadInput

__all__ = ["BadInput", "Conversion", "Skipped", "convert"]
