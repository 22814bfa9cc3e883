"""Row maps, routing and joined rows: both kernels agree with each other, and with plain lists."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same

from recordfmt.format.record import Decompressor, slots_of
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel import native, twin
from recordfmt.kernel.bit_maps import Overlay, RankMap, SelectMap, words_of
from recordfmt.kernel.contract import Damage, Fault, Sources
from recordfmt.kernel.row_map import NOWHERE, RowMap
from recordfmt.schema import Schema

pytestmark = pytest.mark.once
both = pytest.mark.parametrize("module", [native, twin])
COUNT = 300
# Runs of numbers as well as single ones, so that many runs share one entry of the compiled router's directory.
subsets = st.lists(st.tuples(st.integers(0, COUNT - 1), st.sampled_from([1, 1, 2, 90])), max_size=40).map(
    lambda runs: np.array(sorted({n for first, size in runs for n in range(first, min(first + size, COUNT))}), np.int64)
)


def integers(*values):
    return np.array(values, np.int64)


@given(subsets)
def test_row_maps_agree_with_arrays(chosen):
    numbers = np.arange(COUNT)
    others = np.delete(numbers, chosen)
    pieces = np.array_split(chosen, 3)
    for row_map, targets in [
        (RowMap.to(chosen), chosen),
        (SelectMap(words_of(pieces, COUNT)), chosen),
        (RowMap.skipping(chosen, COUNT), others),
        (RowMap.skipping_targets(RowMap.joined(list(map(RowMap.to, pieces))), COUNT), others),
        (SelectMap.skipping(pieces, COUNT), others),
    ]:
        assert (row_map.size, row_map.count_below(COUNT // 2)) == (len(targets), (targets < COUNT // 2).sum())
        assert row_map.apply(np.arange(len(targets))).tolist() == targets.tolist()
        places = {target: at for at, target in enumerate(targets.tolist())}
        assert row_map.invert(np.arange(-1, COUNT + 1)).tolist() == [
            places.get(n, NOWHERE) for n in range(-1, COUNT + 1)
        ]
    joined = RowMap.joined([RowMap.to(chosen), RowMap.skipping(chosen, COUNT)])
    assert joined.apply(numbers).tolist() == [*chosen, *others]


@both
@given(subsets, st.lists(subsets, max_size=3))
def test_routes_agree_with_lists(module, deleted, patched):
    targets = [np.arange(len(chosen)) + 1000 * number for number, chosen in enumerate(patched)]
    layers = [RowMap.sparse(*pair, COUNT) for pair in zip(patched, targets, strict=True)]
    router = module.Router(RowMap.skipping(deleted, COUNT), layers)
    lookups = [dict(zip(*pair, strict=True)) for pair in zip(patched, targets, strict=True)]
    expected = [[one[n] for one in lookups if n in one] for n in np.delete(np.arange(COUNT), deleted)][::-1]
    records, bounds = router.route(np.arange(len(expected))[::-1].copy())
    assert records.tolist() == [record for own in expected for record in own]
    assert np.diff(bounds).tolist() == list(map(len, expected))
    for row in (-1, len(expected), 2**63 - 1):
        with pytest.raises(IndexError):
            router.route(integers(row))


@both
@given(subsets, st.lists(st.tuples(subsets.filter(len), st.booleans()), min_size=1, max_size=3))
def test_routes_through_bitmaps_agree_with_lists(module, deleted, patches):
    maps, latest = [], {}
    for number, (chosen, is_bitmap) in enumerate(patches):
        targets = np.arange(len(chosen)) * 3 // 2 + 1000 * number
        latest |= zip(chosen.tolist(), targets.tolist(), strict=True)
        bitmap = RankMap(words_of([chosen], COUNT), RowMap.to(targets))
        assert bitmap.invert(targets).tolist() == np.concatenate(list(bitmap.mapped_numbers())).tolist() == [*chosen]
        maps.insert(0, bitmap if is_bitmap else RowMap.sparse(chosen, targets, COUNT))
    router = module.Router(SelectMap.skipping([deleted], COUNT), [RowMap.to(np.arange(COUNT)), Overlay(maps)])
    expected = [[n, latest[n]] if n in latest else [n] for n in np.delete(np.arange(COUNT), deleted).tolist()]
    backwards = router.route(np.arange(len(expected))[::-1].copy())[0]
    assert backwards.tolist() == [record for own in expected[::-1] for record in own]
    records, bounds = router.route(np.arange(len(expected)))
    assert records.tolist() == [record for own in expected for record in own]
    assert np.diff(bounds).tolist() == list(map(len, expected))
    for row in (-1, len(expected), 2**63 - 1):
        with pytest.raises(IndexError):
            router.route(integers(row))


WHOLE = Schema.parse({"n": "int32", "text": "string?", "blob": "bytes"})
FILES = [
    ({"gone": "int8", "data": "bytes", "n": "int32"}, (-1, 2, 0), (1, b"from the shard", 5)),
    ({"text": "string?", "n": "int32"}, (1, 0), ("from the side", 6)),
    ({"blob": "bytes"}, (2,), (b"from the patch",)),
]


def stored(file):
    encoder = make_encoder(Schema.parse(FILES[file][0]))
    encoder.add(FILES[file][2])
    buffer, bounds = encoder.drain()
    encoder.stamp(buffer, bounds[:-1], 0)
    return buffer


def joined(module, method, rows, wanted=(0, 1, 2), damaged=None):
    """Decode rows that are given as lists of files. `damaged` is a file's number and the offset of a byte to flip."""
    files = [file for row in rows for file in row]
    pieces = list(map(stored, files))
    if damaged is not None:
        pieces[len(files) - 1 - files[::-1].index(damaged[0])][damaged[1]] ^= 1
    spans = module.Spans.of_pieces(pieces, np.zeros(len(files), np.int64), integers(*files))
    sources = Sources([(slots_of(Schema.parse(schema)), positions) for schema, positions, _ in FILES], range(3))
    decoder = module.Decoder(slots_of(WHOLE), wanted, Decompressor(lambda shard, position: None), sources)
    try:
        return getattr(decoder, method)(spans.grouped(np.cumsum([0, *map(len, rows)])))
    except Damage as damage:
        return damage.at, damage.position, damage.fault


@both
def test_the_last_record_with_a_field_gives_its_value(module):
    rows = [[0], [0, 1], [0, 2], [1, 2]]
    assert joined(module, "records", rows) == [
        {"n": 5, "text": None, "blob": b"from the shard"},
        {"n": 6, "text": "from the side", "blob": b"from the shard"},
        {"n": 5, "text": None, "blob": b"from the patch"},
        {"n": 6, "text": "from the side", "blob": b"from the patch"},
    ]
    for method in ("batch", "describe", "record"):
        assert_same(joined(module, method, rows, (2, 1, 0)), joined(twin, method, rows, (2, 1, 0)))
    assert joined(module, "batch", [[], [1]], (1,)) == {"text": [None, "from the side"]}


@both
@pytest.mark.parametrize("method", ["batch", "records"])
def test_damage_names_the_row_and_the_record_or_field(module, method):
    rows = [[0], [0, 1, 2]]
    assert joined(module, method, rows, damaged=(1, 12)) == (1, -2, Fault.HEAD_CHECKSUM)
    assert joined(module, method, rows, damaged=(2, -1)) == (1, 2, Fault.CHECKSUM)
    assert_same(joined(module, method, rows, damaged=(0, -1)), joined(module, method, rows))  # an overridden value
    assert joined(module, method, [[0], [1]]) == (1, 2, Fault.CONTENT)  # no value, for a field that is not nullable


@both
def test_spans_and_sources_that_do_not_fit_are_refused(module):
    def spans(file=0):
        return module.Spans.of_pieces([stored(0)], integers(0), integers(file))

    for bounds in [(), (1,), (0, 2), (0, 2, 1), (-1, 1)]:
        with pytest.raises(ValueError, match="must rise"):
            spans().grouped(integers(*bounds))
    slots = slots_of(Schema.parse(FILES[0][0]))
    decoder = module.Decoder(slots, [0], None, Sources([(slots, (0, 1, 2))], [0]))
    for file in (-1, 1):
        with pytest.raises(IndexError):
            decoder.batch(spans(file).grouped(integers(0, 1)))
    with pytest.raises(ValueError, match="grouped"):
        decoder.batch(spans())
    with pytest.raises(ValueError, match="grouped"):
        module.Decoder(slots, [0], None).batch(spans().grouped(integers(0, 1)))
    with pytest.raises(ValueError, match="same type"):
        module.Decoder(slots, [0], None, Sources([(slots, (2, 1, 0))], [0]))
