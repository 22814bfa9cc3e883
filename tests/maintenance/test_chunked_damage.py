"""A flipped bit in each byte, and a cut at each length, of a shard with chunked values."""

import contextlib
import copy
import json
import os
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_same, records_of, shards
from support.damage import assert_costs, harms, record_bounds, rows_in
from support.spec_reader import reader

import recordfmt as rf
from recordfmt.maintenance.repair import repair

SCHEMA = {"grid": "int16[-1,-1]?", "blob": "bytes"}
CHUNKS = {"grid": (2, 30), "blob": 40}
RECORDS = [
    {"grid": np.arange(3 * 31, dtype=np.int16).reshape(3, 31) // 20 + 999, "blob": b"ab" * 20 + b"the rest"},
    {"grid": None, "blob": b"c" * 40 + b"d"},
]


class Part(NamedTuple):
    """The items of one chunk, and the ranges of the shard's bytes that a read of them depends on."""

    row: int
    name: str
    slices: tuple
    needs: list


def parts_of(file):
    """Find each chunk with the second reader."""
    shard, parts, codecs = reader.Shard(file), [], set()
    for row in range(shard.rows):
        slots = [pair for pair in zip(shard.schema, shard.slots(row), strict=True) if pair[1]]
        head = range(shard.offset(row), slots[0][1].offset)
        for field, slot in slots:
            value = shard.chunked(field, slot)
            for number, entry in enumerate(value.page(0)):
                start = slot.offset + entry.offset
                needs = [head, range(slot.offset, slot.offset + value.table_end), range(start, start + entry.length)]
                slices = tuple(slice(axis.start, axis.stop) for axis in value.ranges(number))
                parts.append(Part(row, field.name, slices, needs))
                codecs.add(entry.codec)
    assert len(parts) == 8 and 0 in codecs and len(codecs) > 1
    return parts


@pytest.fixture
def shard(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    rf.write(path, RECORDS, SCHEMA, index=[], compression="zstd", chunks=CHUNKS)
    return shards(path)[0]


def is_readable(dataset, part):
    """Read a part through a lazy handle. It must be right, or be refused as damage."""
    try:
        handle, expected = dataset[part.row][part.name], RECORDS[part.row][part.name]
        if part.name == "grid":
            assert_same(handle[part.slices], expected[part.slices])
        else:
            handle.seek(part.slices[0].start)
            assert handle.read(len(expected[part.slices[0]])) == expected[part.slices[0]]
    except rf.CorruptError:
        return False
    return True


def readable_rows(dataset):
    """Read each row whole, alone and as a batch. It must be right, or be refused as damage both ways."""
    alone, batched = [], []
    for row, record in enumerate(RECORDS):
        with contextlib.suppress(rf.CorruptError):
            assert_same(dataset[row], record)
            alone.append(row)
        with contextlib.suppress(rf.CorruptError):
            assert_same(records_of(dataset.take([row]), SCHEMA), [record])
            batched.append(row)
    assert alone == batched
    return alone


def test_a_flip_in_a_record_costs_a_whole_read_its_row_and_a_lazy_read_its_chunk(path, shard, mmap):
    parts, bounds = parts_of(shard), record_bounds(shard)
    whole = rf.open(path, mmap=mmap)
    for at in harms(shard, "flip", range(bounds[0], bounds[-1])):
        assert readable_rows(whole) == [0 if at >= bounds[1] else 1], at
        lazy = rf.open(path, mmap=mmap, lazy=list(SCHEMA))  # anew, as a view keeps some of what it has checked
        for part in parts:
            assert is_readable(lazy, part) != any(at in needed for needed in part.needs), (at, part)


@pytest.mark.once
def test_a_flip_outside_the_records_is_refused_or_harmless(path, shard):
    parts, bounds = parts_of(shard), record_bounds(shard)
    for at in harms(shard, "flip", [*range(bounds[0]), *range(bounds[-1], shard.stat().st_size)]):
        with contextlib.suppress(rf.CorruptError):
            rows, lazy = readable_rows(rf.open(path)), rf.open(path, lazy=list(SCHEMA))
            assert [part.row for part in parts[::7] if is_readable(lazy, part)] == rows, at


@pytest.mark.once
def test_a_cut_under_open_handles_is_refused_for_each_chunk_behind_it(path, shard):
    """A shard that was cut before it is opened is refused by its size, and one that is mapped cannot be cut safely."""
    parts, lazy = parts_of(shard), rf.open(path, mmap=False, lazy=list(SCHEMA))
    rows = list(lazy)
    for at in harms(shard, "cut", range(record_bounds(shard)[-1])):
        copies = [{name: copy.copy(handle) for name, handle in row.items()} for row in rows]
        for part in parts:
            assert not is_readable(copies, part) or part.needs[-1].stop <= at, (at, part)


@pytest.mark.once
@pytest.mark.parametrize("how", ["flip", "cut"])
def test_verify_and_repair_lose_exactly_the_harmed_rows(path, shard, tmp_path, how):
    """`repair` is slow, so it gets the first and the last byte of each head, table and chunk."""
    parts, bounds = parts_of(shard), record_bounds(shard)
    edges = sorted({at for part in parts for needed in part.needs for at in (needed[0], needed[-1])})
    for at in harms(shard, how, edges if how == "cut" else range(bounds[0], bounds[-1])):
        lost = [row for row in range(2) if at < bounds[row + 1] and (how == "cut" or at >= bounds[row])]
        if at in edges:
            assert_costs(path, tmp_path / str(at), dict(enumerate(RECORDS)), lost)
        else:
            assert rows_in(rf.verify(path).problems) == lost, at


@pytest.mark.once
@pytest.mark.parametrize("chunks", [CHUNKS, None])
def test_a_repair_requires_chunks_if_it_keeps_any_from_a_shard_with_no_header(tmp_path, chunks):
    source, saved = tmp_path / "source", tmp_path / "saved"
    rf.write(source, RECORDS, SCHEMA)
    (plain,) = shards(source)
    rf.write(source, RECORDS, mode="append", chunks=chunks)
    (added,) = set(shards(source)) - {plain}
    added.write_bytes(added.read_bytes().replace(b"blob", b"????"))  # in the header and in its copy
    (source / "manifest.json").unlink()
    assert repair(source, saved).saved == 4
    assert json.loads((saved / "manifest.json").read_text())["requires"] == (["chunks"] if chunks else [])
    assert_same(list(rf.open(saved)), RECORDS * 2)
