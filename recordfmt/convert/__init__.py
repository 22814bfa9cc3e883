"""Make a dataset from files in other formats.

`driver.py` runs a conversion. It reads its input through the interface in `source.py`, which each format in `formats/`
implements. `common/` holds what several formats share.
"""

from recordfmt.convert.driver import convert
from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.source import BadInput

__all__ = ["BadInput", "Conversion", "Skipped", "convert"]
