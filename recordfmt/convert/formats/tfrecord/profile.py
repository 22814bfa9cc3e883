"""Find the type of each feature, by a pass over all the records."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from recordfmt.convert.formats.tfrecord.blocks import Block
from recordfmt.convert.source import BadInput
from recordfmt.kernel.contract import FeatureColumn
from recordfmt.kernel.twin.examples import BadExample, SequenceExampleError, parse_record
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal

# Some records, and their features. None stands for a single record that is bad.
Parsed = tuple[Block, dict[str, FeatureColumn] | None]


def parse_around_bad_records(block: Block, decode: bool = False) -> list[Parsed]:
    """Return a block with its features, in as many pieces as it takes."""
    features = block.parse(decode)
    if features is None and block.rows > 1:
        return [parsed for piece in block.pieces() for parsed in parse_around_bad_records(piece, decode)]
    return [(block, features)]


@dataclass
class FeatureProfile:
    """A summary of one feature in all the examples so far.

    Attributes:
        types: The types of the lists that were not empty, in the order in which they appeared.
        length: The length of the lists, or -1 if it varies.
        examples: The number of examples that have the feature.
    """

    types: list[str] = field(default_factory=list)
    length: int | None = None
    examples: int = 0

    def add(self, column: FeatureColumn) -> None:
        """Take the feature of some more examples into account."""
        if column.type is not None and column.type not in self.types:
            self.types.append(column.type)
        if len(column.rows) and self.length != -1:
            length = int(column.lengths[0]) if self.length is None else self.length
            self.length = length if (column.lengths == length).all() else -1
        self.examples += len(column.rows)

    def spelling(self, item_type: str, all_examples: int) -> str:
        """Return the field's type: a list unless it always has one value, and nullable if an example lacks it."""
        spelling = item_type
        if self.length not in (None, 1):
            spelling += "[-1]" if item_type == "bytes" else f"[{self.length}]"
        return f"{spelling}?" if self.examples < all_examples else spelling


@dataclass
class Profile:
    """A summary of all the records so far.

    Attributes:
        features: Each feature's profile, by its name.
        records: The number of records, bad ones included.
        good_records: The number of those that could be parsed.
        first_fault: The place and the fault of the very first record, if that is bad.
    """

    features: dict[str, FeatureProfile] = field(default_factory=dict)
    records: int = 0
    good_records: int = 0
    first_fault: str | None = None

    def add(self, block: Block, features: dict[str, FeatureColumn] | None) -> None:
        """Take the next records into account."""
        if features is None:
            self._add_bad_record(block)
        else:
            self.good_records += block.rows
            for name, column in features.items():
                self.features.setdefault(name, FeatureProfile()).add(column)
        self.records += block.rows

    def _add_bad_record(self, block: Block) -> None:
        try:
            parse_record(block.record())
        except SequenceExampleError as error:
            raise BadInput(f"{block}: {error}") from None
        except BadExample as error:  # it is raised again when the record is loaded
            if not self.records:
                self.first_fault = f"{block}: {error}"


def features_that_do_not_fit(types: dict[str, str], blocks: Iterable[Block]) -> set[str]:
    """Return those of some features that have a number which the type given for them cannot hold."""
    misfits: set[str] = set()
    for block in blocks if types else ():
        for _, features in parse_around_bad_records(block, decode=True):
            for name, column in (features or {}).items():
                if name in types and column.values is not None:
                    try:
                        to_numbers(column.values, np.dtype(types[name]))
                    except Refusal:
                        misfits.add(name)
        if len(misfits) == len(types):
            break
    return misfits
