"""The library and the second reader agree on what the library writes, and on the worked examples."""

import json
import re

import numpy as np
import pytest
import support
from support.edits import edited
from support.spec_reader import SPEC, reader

import recordfmt as rf
from recordfmt.format.entries import StoredRowSet
from recordfmt.format.manifest import parse_manifest
from recordfmt.format.row_sets import checksum_of, pack_row_set, parse_row_set

pytestmark = pytest.mark.once
EXAMPLE = (SPEC / "example.md").read_text()


def plain(field, value):
    """Give a value of the second reader as the library gives it."""
    if not isinstance(value, reader.Numbers):
        return value
    items = np.frombuffer(value.content, field.type)
    return items.item() if value.shape is None else items.reshape(value.shape)


def records(dataset):
    rows = map(dataset.row, range(dataset.rows))
    return [{field.name: plain(field, row[field.name]) for field in dataset.schema} for row in rows]


def test_every_version_of_an_edited_dataset(path):
    model = edited(path)
    rf.tag(path, "edited")
    rf.compact(path)
    rf.update(rf.delete(rf.open(path)[::5])[::9], {"remark": None})
    rf.restore(path, 5)
    rf.write(path, [{"other": 1}], mode="overwrite")
    support.assert_same(records(reader.Dataset(path, "edited")), list(model.values()))
    versions = [one.version for one in rf.history(path)]
    assert reader.History(path).versions == versions == list(range(1, 15))
    for version in versions:
        ours, second = rf.open(path, version=version), reader.Dataset(path, version)
        support.assert_same(records(second), list(ours))
        assert list(map(second.row_id, range(second.rows))) == ours.row_ids().tolist()
        assert second.check_indexes() == len(second.files)
    rf.expire(path, keep=2)
    history = reader.History(path)
    assert (history.versions, history.tags) == ([9, 13, 14], {"edited": 9})


SETS = {
    "empty": [],
    "arrays": np.arange(0, 400_000, 997),
    "bitmaps": np.arange(0, 70_000, 3),
    "runs": np.arange(100, 70_000),
    "mixed": np.r_[0:9000:2, 70_000:70_500, 2**17, 2**18 : 2**18 + 9, 2**32 - 2 : 2**32 + 2, 2**63 - 2],
}


@pytest.mark.parametrize("name", SETS)
def test_sets_that_the_library_writes(name, tmp_path):
    numbers = np.array(SETS[name], np.int64)
    data = pack_row_set(numbers)
    (tmp_path / "a.rows").write_bytes(data)
    listed = StoredRowSet("a.rows", 0, len(data), checksum_of(data), len(numbers))
    assert reader.row_sets.read_set(tmp_path, listed._asdict()) == numbers.tolist()


def test_a_bitmap_with_another_count_than_its_container_states(tmp_path):
    data = pack_row_set(np.arange(0, 10_000, 2))[:-1] + b"\1"
    (tmp_path / "a.rows").write_bytes(data)
    listed = StoredRowSet("a.rows", 0, len(data), checksum_of(data), 5000)
    with pytest.raises(reader.Refused, match="another count"):
        reader.row_sets.read_set(tmp_path, listed._asdict())
    with pytest.raises(ValueError, match="not a Roaring bitmap"):
        parse_row_set(data, listed, range(2**16))


def dumps():
    """Give the bytes of each dump on the page of examples that follows the first shard."""
    for block in re.findall(r"^```hexdump\n(.*?)^```", EXAMPLE, re.DOTALL | re.MULTILINE):
        data = b""
        for offset, digits in re.findall(r"^ *(\d+)  ((?:[0-9a-f]{2} ?)+)", block, re.MULTILINE):
            assert int(offset) == len(data)
            data += bytes.fromhex(digits)
        yield data


def test_the_example_of_compression():
    dictionary, record, _ = dumps()
    shard = SPEC / "conformance/valid/example-compressed/data.rec"
    second = reader.Shard(shard)
    assert second.dictionaries == {"line": dictionary}
    assert second.read(second.offset(0), second.table - second.offset(0)) == record


def test_the_example_of_edits():
    *_, row_set = dumps()
    folder = SPEC / "conformance/valid/example-edited"
    stored = parse_manifest((folder / "manifest.json").read_bytes(), "example").stored()
    shown = json.loads(re.findall(r"^```json\n(.*?)^```", EXAMPLE, re.DOTALL | re.MULTILINE)[-1])

    def shortened(value):
        if isinstance(value, dict):
            left_out = ("id", "bytes", "index_path", "index_sha256", "index_bytes") if "index_path" in value else ()
            return {key: shortened(item) for key, item in value.items() if key not in left_out}
        return list(map(shortened, value)) if isinstance(value, list | tuple) else value

    assert shown == shortened(stored)
    assert (folder / "v2.rows").read_bytes() == row_set


def test_the_example_of_chunks():
    page = (SPEC / "chunks.md").read_text()
    shown = bytes.fromhex("".join(re.findall(r"^(?:[0-9A-F]{2} +)+", page, re.MULTILINE)))
    second = reader.Shard(SPEC / "conformance/valid/chunks-example/data.rec")
    (slot,) = second.slots(0)
    assert second.read(slot.offset, slot.length) == shown
    assert f"stored length {slot.length}, the extents 2 and 3, and the checksum `0x{slot.checksum:08X}`" in page


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_chunked_values_of_many_shapes(path, compression):
    rng, schema, chunks, record = np.random.default_rng(0), {}, {}, {}
    for number in range(24):
        kind = ["bool", "int16", "float32", "complex128"][number % 4]
        shape = rng.integers(1, 8, 1 + number % 3) if number else [600]
        schema[f"f{number}"] = kind + str([-1] * len(shape))
        chunks[f"f{number}"] = (
            tuple(rng.choice([-1, 1, 2, 3, 5, 9], len(shape)).tolist()) if number % 5 else f"{2 + number * 3}B"
        )
        record[f"f{number}"] = rng.integers(0, 2, shape).astype(kind)
    rf.write(path, [record], schema, chunks=chunks, compression=compression)
    second = reader.Dataset(path)
    support.assert_same(records(second), [record])
    assert sum(slot.codec == 3 for slot in second.shards[0].shard.slots(0)) > 12
