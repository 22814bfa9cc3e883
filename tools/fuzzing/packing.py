"""Feeds the packing kernels documents of any sizes and segments that lie anywhere, and compares them with the twin.

An input is a byte of choices, a byte for the length of a row, and a byte for each number. These are the sizes of
documents, or with the choice `ANY_SEGMENTS`, six signed numbers for each segment.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.kernel import native
from recordfmt.kernel.contract import ELIAS_FANO_BLOCK, Integers

from .comparing import kernels_for, plain

ANY_SEGMENTS, SEPARATED, WIDE_TOKENS = 1, 2, 4  # the bits of the byte of choices; those above scale the numbers
ROWS = 12  # in a batch


def coded(module: Any, values: Integers) -> Any:
    filled = np.concatenate([values, np.repeat(values[-1:], -len(values) % ELIAS_FANO_BLOCK)])
    words, sizes = module.elias_fano_blocks(filled)
    return module.EliasFano(words, np.cumsum([0, *sizes]), filled[::ELIAS_FANO_BLOCK].copy(), len(values))


def searched(module: Any, values: Integers) -> None:
    """Check Elias-Fano coding against the values themselves."""
    reader, limits = coded(module, values), np.concatenate([values, values + 1, values - 1])
    assert np.array_equal(reader.take(np.arange(len(values))), values)
    assert np.array_equal(reader.count_below(limits), np.searchsorted(values, limits))


def some_rows(count: int) -> Integers:
    return np.linspace(count - 1, 0, min(count, ROWS)).astype(np.int64)


def packed(module: Any, sizes: Integers, length: int, pad: Any, separator: Any) -> Any:
    """Lay documents out by both methods and fill some rows, as a packed view does."""
    bounds = np.cumsum([0, *sizes * len(pad)])
    values = np.arange(bounds[-1]).astype(pad.dtype)
    sizes = sizes + (separator is not None)
    leaders, rows, followers = module.best_fit(sizes, length)
    readers = coded(module, leaders), coded(module, rows * len(sizes) + followers)
    starts = np.cumsum([0, *sizes])
    layouts = [
        module.best_fit_pieces(*readers, some_rows(len(leaders)), length, len(sizes)),
        module.concat_pieces(coded(module, starts), some_rows(-(-starts[-1] // length)), length)[:3],
    ]
    results = [leaders, rows, followers]
    for places, documents, firsts in layouts:
        firsts, counts, offsets, misfit = module.place_segments(places, firsts, sizes[documents], length)
        assert misfit == -1
        column = module.padded_rows(ROWS, length, places, counts, pad)
        module.copy_segments(column, (places, documents, firsts, counts, offsets), documents, values, bounds, separator)
        results += [column, module.number_tokens(ROWS, length, places, counts), module.distinct_documents(documents, 0)]
    return plain(results)


def stay_in_bounds(numbers: Integers, length: int, pad: Any, separator: Any) -> None:
    """Give the compiled kernel segments that no layout gives. It may refuse them, and the sanitizer is the judge."""
    table = numbers[: len(numbers) // 6 * 6].reshape(-1, 6)
    places, indices, starts, counts, offsets, bounds = (own.copy() for own in table.T)
    column, values = np.zeros((ROWS, length, len(pad)), pad.dtype), np.zeros(100, pad.dtype)
    calls = [
        (native.copy_segments, column, (places, indices, starts, counts, offsets), indices, values, bounds, separator),
        (native.padded_rows, ROWS, length, places, counts, pad),
        (native.number_tokens, ROWS, length, places, counts),
        (native.place_segments, places, starts, counts, length),
        (native.distinct_documents, indices, -1),
    ]
    for function, *arguments in calls:
        with contextlib.suppress(IndexError):
            function(*arguments)


def check(given: bytes) -> None:
    if len(given) <= 2:
        return
    choices, length, scale = given[0], given[1] + 1, given[0] >> 3
    pad = np.full(3, 7, np.int32) if choices & WIDE_TOKENS else np.full(1, 7, np.uint16)
    separator = pad + 1 if choices & SEPARATED else None
    if choices & ANY_SEGMENTS:
        numbers = np.frombuffer(given, np.int8, offset=2).astype(np.int64)
        stay_in_bounds(np.where(abs(numbers) > 100, numbers << scale + 25, numbers), length, pad, separator)
        return
    sizes, modules = np.frombuffer(given, np.uint8, offset=2).astype(np.int64), kernels_for(given)
    results = [packed(module, sizes, length, pad, separator) for module in modules]
    assert results[0] == results[-1]
    searched(modules[-1], np.cumsum(sizes << scale))
    # A long row reaches the upper level of the bitmap of open rows.
    layouts = [plain(module.best_fit(sizes * 41, length * 37)) for module in modules]
    assert layouts[0] == layouts[-1]


def seeds() -> Iterator[bytes]:
    for choices in (0, SEPARATED, WIDE_TOKENS | 200):
        for length in (0, 7, 255):
            yield bytes([choices, length, 3, 0, 8, 9, 200, 1, 1, 5])
        yield bytes([choices, 100]) + bytes(range(256)) * 2
        yield bytes([choices | ANY_SEGMENTS, 7, 0, 0, 0, 3, 0, 0, 0, 1, 1, 4, 3, 9, 1, 0, 0, 0, 0, 30])
