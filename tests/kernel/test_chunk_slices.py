"""Both kernels gather the same slices, and refuse the same chunks and entries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordfmt.format.chunks import ENTRY, ChunkGrid
from recordfmt.kernel import native, twin
from recordfmt.kernel.contract import RAW, ZSTD, Damage, Fault

pytestmark = pytest.mark.once
both = pytest.mark.parametrize("module", [native, twin])
INT16 = np.dtype(np.int16)


@st.composite
def axes(draw):
    """A size, a chunk's size, and a range."""
    size = draw(st.integers(1, 9) | st.just(70))
    start, step = draw(st.integers(0, size - 1)), draw(st.sampled_from([1, 1, 2, 5]))
    return size, draw(st.integers(1, size)), (start, step, draw(st.integers(1, (size - 1 - start) // step + 1)))


def entries_of(pieces):
    return [(RAW, 0, len(piece), native.crc32c(piece)) for piece in pieces]


@both
@given(st.lists(axes(), min_size=1, max_size=3), st.integers(0, 3))
def test_a_slice_is_gathered_from_just_the_chunks_that_it_touches(module, drawn, split):
    shape, chunk_shape, ranges = zip(*drawn, strict=True)
    array = np.arange(np.prod(shape)).astype(INT16).reshape(shape)
    key = tuple(slice(start, start + step * count, step) for start, step, count in ranges)
    is_selected = np.zeros(shape, bool)
    is_selected[key] = True
    wanted = module.ChunkSlice(INT16, shape, chunk_shape, ranges)
    regions = list(ChunkGrid(shape, chunk_shape, 2).regions())
    pieces = [array[regions[number]].tobytes() for number in wanted.numbers]
    assert sum(is_selected[regions[number]].any() for number in wanted.numbers) == len(set(wanted.numbers.tolist()))
    result, split = np.zeros(array[key].nbytes, np.uint8), min(split, len(pieces))
    for first, some in ((split, pieces[split:]), (0, pieces[:split])):
        wanted.gather(result, first, some, entries_of(some), None)
    assert result.tobytes() == array[key].tobytes()


@both
@pytest.mark.parametrize(
    ("piece", "codec", "content", "fault"),
    [
        (b"\1", RAW, None, Fault.SIZE),
        (b"", ZSTD, None, Fault.SIZE),
        (b"\1\0", 3, None, Fault.CODEC),
        (b"\1\2", RAW, None, Fault.CONTENT),
        (b"frame", ZSTD, b"\1\2", Fault.CONTENT),
        (b"frame", ZSTD, b"\1", Fault.FRAME),
        (b"frame", ZSTD, None, Fault.FRAME),
    ],
)
def test_a_bad_chunk_is_named(module, piece, codec, content, fault):
    wanted, pieces = module.ChunkSlice(np.dtype(bool), (4,), (2,), [(0, 1, 3)]), [b"\0\1", piece]
    entries = [*entries_of(pieces[:1]), (codec, 0, 0, native.crc32c(piece))]
    with pytest.raises(Damage) as caught:
        wanted.gather(np.zeros(3, np.uint8), 0, pieces, entries, lambda frame, size: content)
    assert (caught.value.at, caught.value.fault) == (1, fault)


@both
def test_nothing_is_written_outside_the_result(module):
    for ranges in ([(0, 1, 5)], [(4, 1, 1)], [(-1, 1, 1)], [(0, 2**62, 3)], [(0, 0, 1)], [(0, 1, 0)], []):
        with pytest.raises(ValueError, match="range"):
            module.ChunkSlice(INT16, (4,), (2,), ranges)
    wanted, pieces = module.ChunkSlice(INT16, (4,), (2,), [(0, 1, 4)]), [bytes(4)]
    for size, first in ((7, 0), (8, 2), (8, -1)):
        with pytest.raises(ValueError, match="must"):
            wanted.gather(np.zeros(size, np.uint8), first, pieces, entries_of(pieces), None)


@given(st.integers(0, 5), st.integers(0, 5), st.sampled_from(ENTRY.names[:3]), st.sampled_from([1, 2, 3, 2**31, 2**63]))
def test_the_kernels_find_the_same_unsound_entry(first, changed, column, bits):
    entries, sizes = np.zeros(6, ENTRY), ChunkGrid((3, 5), (2, 2), 2).sizes(np.arange(6))
    entries["length"], entries["offset"] = sizes, 100 + np.cumsum(sizes) - sizes

    def verdicts():
        page = entries[first:].tobytes()
        return {module.find_unsound_entry(page, first, (3, 5), (2, 2), 2, 100, 130) for module in (native, twin)}

    assert verdicts() == {None}
    entries[column][changed] ^= np.uint64(bits).astype(entries[column].dtype)
    assert len(verdicts()) == 1
