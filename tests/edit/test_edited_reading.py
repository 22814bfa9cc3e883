"""An edited dataset reads as if it had been written that way, and damage is named by the present row and field."""

import pickle

import numpy as np
import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from support.edits import check, edited
from support.strategies import datasets

import recordfmt as rf


def test_every_way_of_reading(path, mmap):
    model = edited(path, compression="zstd")
    dataset = rf.open(path, mmap=mmap)
    check(dataset, model)
    check(pickle.loads(pickle.dumps(dataset)), model)
    assert {len(column) for column in dataset.take([]).values()} == {0}
    check(rf.compact(path), model)


def test_a_list_of_edited_and_unedited_datasets(path, tmp_path):
    model = edited(path)
    rf.write(tmp_path / "plain", rf.open(path)[:3])
    together = rf.open([path, tmp_path / "plain", path], version=[None, 1, None])
    records = list(model.values())
    support.assert_same(list(together), records + records[:3] + records)
    assert together.row_ids().tolist() == [*model, 0, 1, 2, *model]
    assert together.version is None
    with pytest.raises(ValueError, match="one value for each of the 2 paths"):
        rf.open([path, path], version=[1])


@settings(max_examples=25)
@given(datasets(max_rows=7).filter(lambda dataset: len(dataset[1]) > 2), st.sampled_from([None, "zstd"]))
def test_values_of_every_type_survive_each_edit(tmp_path_factory, dataset, compression):
    schema, records = dataset
    source, path = (tmp_path_factory.mktemp("edit") / "data" for _ in range(2))
    rf.write(source, records, schema, compression=compression)
    rf.write(path, [{"number": row} for row in range(len(records) + 1)])
    ds = rf.delete(rf.open(path, images="bytes")[1:2])  # so that the side file has a blank record
    ds = rf.add_fields(ds, rf.open(source), compression=compression).select(list(schema))
    support.assert_same(list(ds), records)
    ds = rf.update(ds[:1], {name: [value] for name, value in records[-1].items()})  # a patch
    ds = rf.update(ds[1:], rf.open(source)[:0:-1]).select(list(schema))  # a side file, with one row copied into it
    expected = [records[-1], *records[:0:-1]]
    support.assert_same(list(ds), expected)
    assert rf.verify(path).rows == len(records)
    rf.compact(path)
    compacted = rf.open(path, list(schema), images="bytes")
    support.assert_same(list(compacted), expected)
    assert not rf.diff(ds, compacted)


def test_each_file_has_its_own_dictionary(path):
    def texts(word, count):
        return [
            f"{word} number {row * 7919 % 1009} is described by this rather long {word} text" for row in range(count)
        ]

    rf.write(path, [{"a": text, "b": text.upper()} for text in texts("first", 3000)], compression="zstd")
    ds = rf.rename_fields(rf.open(path), {"a": "b", "b": "a"})
    ds = rf.update(ds[:1400], {"b": texts("patched", 1400)})
    ds = rf.add_fields(ds, {"c": texts("added", 3000)}, compression="zstd")
    for suffix in ("rec", "patch", "side"):
        assert any(b"\x37\xa4\x30\xec" in file.read_bytes()[:500] for file in path.glob(f"*.{suffix}"))
    expected = {"b": texts("patched", 1400) + texts("first", 3000)[1400:], "c": texts("added", 3000)}
    assert ds.select(["b", "c"]).take(range(3000)) == expected
    assert ds[7] == {"b": expected["b"][7], "a": texts("first", 8)[7].upper(), "c": expected["c"][7]}


def test_a_row_of_very_many_records(path):
    rf.write(path, [{"f0": 0}, {"f0": 1}])
    ds = rf.open(path)
    for number in range(1, 35):
        ds = rf.add_fields(ds, {f"f{number}": [number, -number]}, index=())
    assert ds[1] == ds[1] == {"f0": 1} | {f"f{number}": -number for number in range(1, 35)}


@pytest.fixture
def small(path):
    """Row 4 is record 5 of its shard and of a side file, and record 0 of a patch."""
    rf.write(path, [{"old": f"shard-{row}", "kept": row} for row in range(10)])
    ds = rf.rename_fields(rf.delete(rf.open(path)[:1]), {"old": "text"})
    ds = rf.add_fields(ds, {"extra": [f"side-{row}" for row in range(9)]})
    rf.update(ds[4:5], {"text": "patch-4"})
    return path


@pytest.mark.parametrize(
    ("suffix", "where", "field", "place"),
    [
        ("side", b"side-4", "extra", "row 4 (row 5 of this file)"),
        ("patch", b"patch-4", "text", "row 4 (row 0 of this file)"),
        ("patch", b"\xf5\x52\x9c", None, "row 4 (row 0 of this file)"),
        ("rec", b"\xf5\x52\x9c\x02\x05", None, "row 4 (row 5 of this shard)"),
    ],
)
def test_damage_names_the_file_row_and_field(small, mmap, suffix, where, field, place):
    (file,) = small.glob(f"[v0]*.{suffix}")
    support.flip(file, where)
    ds = rf.open(small, mmap=mmap)
    for read in (lambda: ds[4], lambda: ds.take([0, 4]), lambda: ds.map(dict).take([0, 4]), lambda: ds[4]):
        with pytest.raises(rf.CorruptError) as caught:
            read()
        assert (caught.value.shard, caught.value.row, caught.value.field) == (str(file), 4, field)
        assert place in str(caught.value)
    assert ds[5] == {"text": "shard-6", "kept": 6, "extra": "side-5"}


def test_an_update_mends_a_damaged_value(small):
    support.flip(next(small.glob("0*.rec")), b"shard-2")
    assert rf.update(rf.open(small)[1:2], {"text": "mended"})[1]["text"] == "mended"


@pytest.mark.parametrize("suffix", ["rec", "side", "patch"])
def test_a_missing_file_costs_only_the_fields_that_it_holds(small, suffix):
    next(small.glob(f"[v0]*.{suffix}")).unlink()
    with pytest.raises(rf.CorruptError, match="cannot read row 4: .* is missing") as caught:
        rf.open(small)[4]
    assert caught.value.row == 4
    other = "extra" if suffix == "rec" else "kept"
    assert len(list(rf.open(small, other))) == 9


@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_a_damaged_set_of_deleted_rows_never_brings_a_row_back(small, harm):
    (file,) = small.glob("*.rows")
    {"flip": lambda: support.flip(file, -1), "cut": lambda: file.write_bytes(b"\1"), "remove": file.unlink}[harm]()
    ds = rf.open(small)
    for read in (lambda: ds[0], lambda: ds.take(np.arange(3)), ds.row_ids):
        with pytest.raises(rf.CorruptError, match=file.name):
            read()
