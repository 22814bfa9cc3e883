"""Evaluating a direct condition on columns with NumPy, a block of rows at a time.

SQL's conditions are true, false or unknown. Here a NOT is pushed down to the tests, which each give the rows where they
are true, or else those where they are false. A row where one is unknown is in neither.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from recordfmt.format.index import PathColumn
from recordfmt.index.block_columns import Block, BlockColumn, Piece, is_kept_as_numbers
from recordfmt.index.names import Subject, is_list
from recordfmt.index.predicate.direct import DirectTest, direct_test, direct_tests
from recordfmt.index.predicate.domains import ArrayTest, Domain, never
from recordfmt.index.predicate.tree import Keyword, Node, Operation
from recordfmt.index.predicate.values import compared_values
from recordfmt.index.rowset import Mask, RowSet, RowSetBuilder
from recordfmt.schema import Field

Columns = Mapping[Subject, BlockColumn]

_MOST_CODED_VALUES = 1 << 14  # of a list; SQLite searches for more in less time than finding their codes takes
_SPARSE = 16  # taking a block's rows is quicker than reading past the others if fewer than one in so many is wanted


def fits_columns(tree: Node) -> bool:
    """Return whether `search_columns` can evaluate a condition, and is suited to it."""
    tests = direct_tests(tree)
    return tests is not None and all(map(_fits_columns, tests))


def search_columns(tree: Node, columns: Columns, rows: int | RowSet) -> RowSet:
    """Return the stored rows that meet a condition which `fits_columns`.

    Args:
        tree: The resolved condition.
        columns: The column of each field and measure that it reads.
        rows: The number of stored rows, or the only ones to look at.
    """
    evaluate, builder = _evaluator(tree, True, columns), RowSetBuilder()
    for block, wanted in _blocks(rows, min(column.block_rows for column in columns.values())):
        with contextlib.closing(_BlockReader(block)) as reader:
            mask = evaluate(reader)
        if block.rows is not None:
            builder.add(block.rows[mask])
        else:
            builder.add_mask(block.first, mask if wanted is None else mask & wanted)
    return builder.finish()


def _fits_columns(test: DirectTest) -> bool:
    if isinstance(test.subject, PathColumn):  # whose cells are of several types, in SQLite's order
        return False
    return is_kept_as_numbers(test.subject) or len(test.values) <= _MOST_CODED_VALUES


def _blocks(rows: int | RowSet, size: int) -> Iterator[tuple[Block, Mask | None]]:
    """Yield blocks that cover some rows, each with a mask of those rows if it has others too."""
    if isinstance(rows, int):
        yield from ((Block(first, min(first + size, rows)), None) for first in range(0, rows, size))
        return
    for own in rows.stretches(size):
        first, end = own.item(0), own.item(-1) + 1
        if _SPARSE * len(own) < end - first:
            yield Block(first, end, own), None
        else:
            yield Block(first, end), rows.mask(first, end)


class _BlockReader:
    """The values of one block, which are read once however many tests ask for them."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._read: dict[BlockColumn, tuple[Piece, Iterator[Piece]]] = {}

    def values(self, column: BlockColumn) -> Piece:
        """Return the values of a column that is no list."""
        if column not in self._read:
            pieces = column.read(self.block)
            self._read[column] = next(pieces), pieces
        return self._read[column][0]

    def close(self) -> None:
        """Let the columns give up the block's pages."""
        for _, pieces in self._read.values():
            next(pieces, None)


_Evaluator = Callable[[_BlockReader], Mask]  # it returns a new array


def _evaluator(node: Node, outcome: bool, columns: Columns) -> _Evaluator:
    """Return the function that finds the rows of a block where a condition is true, or where it is false."""
    match node:
        case Operation("NOT", (condition,)):
            return _evaluator(condition, not outcome, columns)
        case Operation("AND" | "OR" as operator, operands):
            combine = np.logical_and if (operator == "AND") == outcome else np.logical_or
            return functools.partial(_combined, combine, [_evaluator(one, outcome, columns) for one in operands])
        case Operation("IS" | "IS NOT" as operator, (condition, Keyword(word))):
            inner = _evaluator(condition, word == "TRUE", columns)
            return inner if (operator == "IS") == outcome else lambda reader: ~inner(reader)
    test = direct_test(node)
    assert test is not None
    column = columns[test.subject]
    passes = _array_test(test, column.domain)
    if is_list(test.subject):
        return functools.partial(_list_mask, column, passes, outcome)
    is_inverted = outcome == (test.operator in ("!=", "IS NOT"))
    return functools.partial(_value_mask, column, passes, is_inverted, _outcome_for_null(test) == outcome)


def _array_test(test: DirectTest, domain: Domain) -> ArrayTest:
    """Return the test of values that are not None. For `!=` and IS NOT, it is the test for equality."""
    subject, operator, values = test
    if operator == "ISNAN":
        return domain.nan_test()
    if values == (None,):
        return never
    compared = compared_values(subject, values) if isinstance(subject, Field) else values
    if operator == "IN":
        return domain.membership(compared)
    return domain.comparison("=" if operator in ("!=", "IS", "IS NOT") else operator, compared[0])


def _outcome_for_null(test: DirectTest) -> bool | None:
    """Return whether None passes a test, or None if SQL calls that unknown."""
    if test.operator in ("IS", "IS NOT"):
        return (test.operator == "IS") == (test.values == (None,))
    return None if test.values else False  # None is no NaN, and is not in an empty list


def _combined(combine: np.ufunc, operands: list[_Evaluator], reader: _BlockReader) -> Mask:
    mask = operands[0](reader)
    for operand in operands[1:]:
        combine(mask, operand(reader), out=mask)
    return mask


def _value_mask(
    column: BlockColumn, passes: ArrayTest, is_inverted: bool, has_nulls: bool, reader: _BlockReader
) -> Mask:
    values, nulls, _ = reader.values(column)
    mask = ~passes(values) if is_inverted else passes(values)
    if nulls is None:
        return mask
    return mask | nulls if has_nulls else mask & ~nulls


def _list_mask(column: BlockColumn, passes: ArrayTest, outcome: bool, reader: _BlockReader) -> Mask:
    mask = np.zeros(reader.block.size, bool)
    for items, _, owners in column.read(reader.block):
        assert owners is not None
        mask[owners[passes(items)]] = True
    return mask if outcome else ~mask
