"""Make a dataset from files in other formats.

`driver.py` runs a conversion. `layout/` decides which files belong and what their names mean, a reader in `formats/`
reads them through the interface in `source.py`, and `shaping.py` makes the dataset's rows of the reader's. `common/`
holds what several formats share.
"""

from recordfmt.convert.driver import convert
from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.source import BadInput

__all__ = ["BadInput", "Conversion", "Skipped", "convert"]
