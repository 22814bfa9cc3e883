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
    """

    kind: str
    schema: dict[str, str]
    rows: int = 0
    resumed_rows: int = 0
    skipped_rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
