"""What a conversion reports to its caller."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Skipped(NamedTuple):
    """A bad row that `convert(skip_bad=True)` left out.

    Attributes:
        place: The row's file, and its line or record there, such as "pets.csv, line 4".
        reason: What is wrong with the row.
    """

    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass
class Conversion:
    """The result of `convert`. Its counts include the earlier runs that it resumed.

    Attributes:
        kind: The kind of source that was read, such as "csv".
        schema: The type of each field that was written.
        rows: The number of rows converted. Rows that the dataset held before an append do not count.
        resumed_rows: How many of those rows an earlier, unfinished run had written.
        skipped_rows: The number of bad rows left out.
        skipped: The first 100 of the bad rows.
        notes: Sentences about anything that may surprise the user, such as files that were left out.
        warnings: Those of the notes that mean that the result is almost surely not what the user wants.
        splits: The number of rows in each split, bad ones included, if there is a field for the split.
        classes: The name of each label, for each field that has class names.
        files: The files or folders that were read, in order.
        left_out: The first 100 of the files and folders that were not.
        dry_run: Whether nothing was written. Then `rows` counts the rows that were not found bad among those tried.
        media: With `resize`, `quality` or `check`, counts of the files in the rows that this run has loaded: "resized",
            "recompressed" at their old size, "unchanged" and "checked"; and "bytes_before" and "bytes_after" of those
            that were changed. Otherwise it is empty.
    """

    kind: str
    schema: dict[str, str]
    rows: int = 0
    resumed_rows: int = 0
    skipped_rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    splits: dict[str, int] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    dry_run: bool = False
    media: dict[str, int] = field(default_factory=dict)
