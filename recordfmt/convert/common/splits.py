"""Splits, such as train and test, which a conversion joins into one dataset with a field `split`."""

from collections.abc import Iterable

# In the order in which the splits of NumPy arrays are written.
SPLIT_NAMES = ("train", "training", "dev", "val", "valid", "validation", "test", "testing")


def splits_note(splits: Iterable[str]) -> str:
    """Return the note that tells the user that these splits were joined."""
    return f"converted the splits {', '.join(splits)}: the field 'split' tells them apart"
