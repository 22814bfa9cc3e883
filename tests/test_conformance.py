"""The library and the specification's own reader, against the files in spec/conformance/."""

import ast
import json
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import tracemalloc
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.spec_reader import reader

import recordfmt as rf
from recordfmt.format.order import permutation
from recordfmt.lazy import LazyArray, LazyFile

ROOT = Path(__file__).parents[1]
CONFORMANCE = ROOT / "spec" / "conformance"
VALID = sorted(path.name for path in (CONFORMANCE / "valid").iterdir())
INDEXED = sorted({path.parent.name for path in CONFORMANCE.glob("valid/*/*.db")})
REFUSED = json.loads((CONFORMANCE / "refused" / "cases.json").read_bytes())
ORDERS = json.loads((CONFORMANCE / "order.json").read_bytes())
ERRORS = {
    "damaged": rf.CorruptError,
    "unsupported": rf.UnsupportedError,
    "unfinished": rf.UnfinishedError,
    "absent": rf.NotFoundError,
}
# Every lie in the refused cases claims 64 MiB or more.
MEMORY_LIMIT = 4 << 20
LAZY_TYPES = r"(bytes|audio|video|(?!string|bytes|image)\w+\[.*\])\??"


# The encoding of expected.json. It is not shared with the generator, so that a mistake there cannot cancel out.


def encode_bytes(data):
    assert type(data) is bytes
    return data.hex() if len(data) <= 1024 else {"sha256": sha256(data).hexdigest()}


def encode_object(value):
    if type(value) is list:
        return [encode_object(item) for item in value]
    if type(value) is dict:
        return {"map": [[encode_object(key), encode_object(item)] for key, item in value.items()]}
    if type(value) is float:
        return {"float": struct.pack("<d", value).hex()}
    if type(value) is int:
        return {"int": str(value)}
    return {"bin": value.hex()} if type(value) is bytes else value


def library_numbers(field, value):
    dtype = np.dtype(getattr(ml_dtypes, field["type"], field["type"]))
    if isinstance(value, np.ndarray | np.generic):
        assert value.dtype == dtype
        return reader.Numbers(list(value.shape), value.tobytes())
    scalar = np.array(value, dtype)
    assert field["shape"] is None
    assert repr(scalar.item()) == repr(value), "the value has another type, or the cast changed it"
    return reader.Numbers(None, scalar.tobytes())


def encode(field, value):
    if value is None or field["type"] == "msgpack":
        return encode_object(value)
    if field["type"] in ("string", "bytes", "image", "audio", "video"):
        if field["shape"] is not None:
            assert type(value) is list
            return [encode(field | {"shape": None}, item) for item in value]
        if field["type"] == "string":
            return value if len(value.encode()) <= 1024 else encode_bytes(value.encode())
        return encode_bytes(value)
    shape, content = value if isinstance(value, reader.Numbers) else library_numbers(field, value)
    if field["shape"] is None:
        assert not shape
        return encode_bytes(content)
    return {"shape": shape, "items": encode_bytes(content)}


def cell(column, position):
    if not isinstance(column, np.ma.MaskedArray):
        return column[position]
    return None if np.ma.getmaskarray(column)[position].any() else column.data[position]


class SpecReader:
    errors = reader.Refused

    def open(self, path, version=None):
        dataset = reader.Dataset(path, version)
        return dataset, dataset.rows

    def row_id(self, dataset, row):
        return dataset.row_id(row)

    def versions(self, path):
        history = reader.History(path)
        return history.versions, history.tags

    def read(self, dataset, rows):
        return [dataset.row(row) for row in rows]

    def kind(self, error):
        return error.kind


class LibraryByRow:
    errors = rf.Error

    def __init__(self, mmap):
        self.mmap = mmap

    def open(self, path, version=None):
        dataset = rf.open(path, images="bytes", mmap=self.mmap, version=version)
        return dataset, len(dataset)

    def row_id(self, dataset, row):
        return dataset[row : row + 1].row_ids().item()

    def versions(self, path):
        history = rf.history(path)
        return [one.version for one in history], {tag: one.version for one in history for tag in one.tags}

    def read(self, dataset, rows):
        return [dataset[row] for row in rows]

    def kind(self, error):
        return next((kind for kind, error_type in ERRORS.items() if isinstance(error, error_type)), repr(error))


class LibraryByTake(LibraryByRow):
    def read(self, dataset, rows):
        columns = dataset.take(rows)
        assert {len(column) for column in columns.values()} == {len(rows)}
        return [{name: cell(column, position) for name, column in columns.items()} for position in range(len(rows))]


class LibraryInParts(LibraryByRow):
    """Reads each value that can be lazy through its handle, in two halves."""

    def open(self, path, version=None):
        schema = rf.open(path, version=version).schema
        names = [name for name, kind in schema.items() if re.fullmatch(LAZY_TYPES, kind)]
        dataset = rf.open(path, images="bytes", mmap=self.mmap, version=version, lazy=names)
        return dataset, len(dataset)

    def read(self, dataset, rows):
        return [{name: self.in_halves(value) for name, value in dataset[row].items()} for row in rows]

    def in_halves(self, value):
        if isinstance(value, LazyFile):
            return value.read(value.size // 2) + value.read()
        if isinstance(value, LazyArray) and value.ndim:
            return np.concatenate([value[..., : value.shape[-1] // 2], value[..., value.shape[-1] // 2 :]], axis=-1)
        return value[...] if isinstance(value, LazyArray) else value


WAYS = {
    "spec": SpecReader(),
    "row-mmap": LibraryByRow(mmap=True),
    "row-read": LibraryByRow(mmap=False),
    "take-mmap": LibraryByTake(mmap=True),
    "take-read": LibraryByTake(mmap=False),
}
LAZY_WAYS = {"lazy-mmap": LibraryInParts(mmap=True), "lazy-read": LibraryInParts(mmap=False)}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def load_valid(name):
    folder = CONFORMANCE / "valid" / name
    expected = json.loads((folder / "expected.json").read_bytes())
    return folder / expected["path"], expected


def check_rows(way, path, expected, version=None):
    dataset, count = way.open(path, version)
    assert count == len(expected["rows"])
    assert dataset.metadata == expected["metadata"]
    rows = list(range(count))[::-1]
    for row, record in zip(rows, way.read(dataset, rows), strict=True):
        assert list(record) == [field["name"] for field in expected["schema"]]
        assert [encode(field, record[field["name"]]) for field in expected["schema"]] == expected["rows"][row]
    ids = map(int, expected["row_ids"].split()) if "row_ids" in expected else range(count)
    assert [way.row_id(dataset, row) for row in range(count)] == list(ids)


@every_way
@pytest.mark.parametrize("name", VALID)
def test_valid_case_gives_its_rows(name, way):
    """Both readers take even the cases that a reader may refuse, as release 1 did."""
    check_rows(way, *load_valid(name))


@pytest.mark.parametrize("way", LAZY_WAYS.values(), ids=LAZY_WAYS)
@pytest.mark.parametrize("name", [name for name in VALID if re.search("chunk|arrays|zstd|nullable|forms", name)])
def test_valid_case_gives_its_rows_in_parts(name, way):
    check_rows(way, *load_valid(name))


@pytest.mark.parametrize("way", [WAYS["spec"], WAYS["row-mmap"]], ids=["spec", "library"])
@pytest.mark.parametrize("name", [name for name in VALID if "versions" in load_valid(name)[1]])
def test_valid_case_gives_its_versions(name, way):
    path, expected = load_valid(name)
    versions = {one["version"]: expected | one for one in expected["versions"]}
    assert way.versions(path) == (list(versions), expected["tags"])
    for wanted in [*versions, *expected["tags"]]:
        check_rows(way, path, versions[expected["tags"].get(wanted, wanted)], wanted)


@pytest.mark.parametrize("name", VALID)
def test_valid_case_gives_its_schema(name):
    path, expected = load_valid(name)
    assert [field._asdict() for field in reader.Dataset(path).schema] == expected["schema"]
    shapes = ["" if field["shape"] is None else str(field["shape"]).replace(" ", "") for field in expected["schema"]]
    assert list(rf.open(path).schema.items()) == [
        (field["name"], field["type"] + shape + "?" * field["nullable"])
        for field, shape in zip(expected["schema"], shapes, strict=True)
    ]


@contextmanager
def little_memory(allowance=0):
    tracemalloc.start()
    try:
        yield
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < MEMORY_LIMIT + allowance


def ways_to_refuse(case):
    """A fault that is in no record is found by the same code in all the library's ways, so two of them will do."""
    if "row" in case and "whole_only" not in case:
        return WAYS | LAZY_WAYS
    is_in_a_record = "row" in case or case["name"].endswith("-record")
    return WAYS if is_in_a_record else {name: WAYS[name] for name in ("spec", "row-mmap", "take-read")}


@pytest.mark.parametrize(
    ("case", "way"),
    [
        pytest.param(case, way, id=f"{case['name']}-{name}")
        for case in REFUSED
        for name, way in ways_to_refuse(case).items()
    ],
)
def test_refused_case_is_refused_in_little_memory(case, way):
    path = CONFORMANCE / "refused" / case["path"]
    if "row" in case:
        dataset, _ = way.open(path)
        with little_memory(case.get("may_allocate", 0)), pytest.raises(way.errors) as caught:
            way.read(dataset, [case["row"]])
    else:
        with little_memory(), pytest.raises(way.errors) as caught:
            dataset, count = way.open(path, case.get("version"))
            if count:
                way.read(dataset, [0])
                way.row_id(dataset, 0)
    assert way.kind(caught.value) == case["kind"]
    if "mentions" in case:
        assert case["mentions"] in str(caught.value).replace(str(path), "")


@every_way
@pytest.mark.parametrize("name", ["records.rec", "chunks.rec"])
def test_damaged_records_leave_the_others_readable(name, way):
    dataset, count = way.open(CONFORMANCE / "refused" / name)
    sound = sorted(set(range(count)) - {case["row"] for case in REFUSED if case["path"] == name})
    assert [record["blob"] for record in way.read(dataset, sound)] == [b"sound", b"sound"]


@pytest.mark.parametrize("name", ["value-past-end", "chunk-value-past-end"])
def test_not_even_the_start_of_a_value_that_leaves_the_records_is_given(name, mmap):
    (case,) = [case for case in REFUSED if case["name"] == name]
    dataset = rf.open(CONFORMANCE / "refused" / case["path"], lazy=["blob"], mmap=mmap)
    with pytest.raises(rf.CorruptError):
        dataset[case["row"]]["blob"].read(1)


@pytest.mark.parametrize("case", ORDERS, ids=lambda case: "{n}/{seed}/{epoch}".format(**case))
def test_order(case):
    n, seed, epoch = (int(case[key]) for key in ("n", "seed", "epoch"))
    positions, rows = ([int(word) for word in case[key].split()] for key in ("positions", "rows"))
    assert [reader.shuffled_row(n, seed, epoch, position) for position in positions] == rows
    order = permutation(n, seed, epoch)
    assert [order.one(position) for position in positions] == rows


@pytest.mark.parametrize("way", [WAYS["row-mmap"], WAYS["take-mmap"]], ids=["row", "take"])
def test_shuffled_dataset_follows_the_order(way):
    path, expected = load_valid("zstd-dictionary")
    dataset, count = way.open(path)
    rows = [reader.shuffled_row(count, 7, 3, position) for position in range(count)]
    records = way.read(dataset.shuffle(7, 3), list(range(count)))
    assert [[record["line"]] for record in records] == [expected["rows"][row] for row in rows]


@pytest.mark.once
@pytest.mark.parametrize("name", INDEXED)
def test_index_agrees_with_the_records(name):
    dataset = reader.Dataset(CONFORMANCE / "valid" / name)
    assert dataset.check_indexes() == len(dataset.shards) > 0


@pytest.mark.once
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE records SET _offset = _offset + 1 WHERE _row = 2",
        "UPDATE records SET _len2_grid = 9 WHERE _row = 0",
        "UPDATE items_words SET value = 'c' WHERE value = 'a'",
        "UPDATE shard SET id = ''",
        "DELETE FROM nans WHERE rowid = 1",
        "ALTER TABLE records RENAME COLUMN _len_text TO _len_other",
        "DROP INDEX by_0",
        "CREATE VIEW extra AS SELECT 1",
    ],
)
def test_index_check_notices_a_change(statement, tmp_path):
    dataset = reader.Dataset(CONFORMANCE / "valid" / "indexed")
    copy = shutil.copyfile(dataset.path / dataset.shards[0].entry["index_path"], tmp_path / "copy.db")
    reader.check_index(copy, dataset.shards[0].shard, dataset.layout.indexed)
    with closing(sqlite3.connect(copy, isolation_level=None)) as database:
        database.execute(statement)
    with pytest.raises(reader.Refused, match="wrong"):
        reader.check_index(copy, dataset.shards[0].shard, dataset.layout.indexed)


@pytest.fixture(scope="module")
def regenerated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    subprocess.run([sys.executable, "-m", "tools.make_conformance", folder], cwd=ROOT, check=True)
    return folder


def comparable(path):
    """Give a file's content, less what SQLite's version decides."""
    if path.read_bytes().startswith(b"SQLite format 3"):
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
            return {
                name: (
                    database.execute("SELECT name, type, pk FROM pragma_table_info(?)", [name]).fetchall(),
                    database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""'))).fetchall(),
                )
                for name in names
            }
    if path.name == "manifest.json" and any(path.parent.glob("*.db")):
        manifest = json.loads(path.read_bytes())
        shards = [entry | {"index_sha256": None, "index_bytes": None} for entry in manifest["shards"]]
        return manifest | {"shards": shards, "checksum": None}
    return path.read_bytes()


def contents(folder):
    return {path.relative_to(folder): comparable(path) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", [name for name in VALID if not name.startswith("zstd")])
def test_uncompressed_case_is_reproduced(name, regenerated):
    assert contents(regenerated / "valid" / name) == contents(CONFORMANCE / "valid" / name)


@pytest.mark.parametrize("name", [name for name in VALID if name.startswith("zstd")])
def test_compressed_case_is_reproduced_by_value(name, regenerated):
    path, expected = load_valid(name)
    folder = regenerated / "valid" / name
    assert json.loads((folder / "expected.json").read_bytes()) == expected
    fresh, committed = reader.Dataset(folder / expected["path"]), reader.Dataset(path)
    assert [fresh.row(row) for row in range(fresh.rows)] == [committed.row(row) for row in range(committed.rows)]


def test_committed_files_are_the_generated_ones(regenerated):
    assert sorted(path.name for path in (regenerated / "valid").iterdir()) == VALID
    for folder in ("refused", "journals"):
        assert contents(regenerated / folder) == contents(CONFORMANCE / folder)
    for name in ("order.json", "epochs.json", "packing.json"):
        assert (regenerated / name).read_bytes() == (CONFORMANCE / name).read_bytes()


@pytest.mark.once
def test_spec_reader_stands_alone():
    imported = set()
    for module in (ROOT / "spec" / "reader").glob("*.py"):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add("." * node.level + (node.module or ""))
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"msgpack", "zstandard"}


@pytest.mark.once
def test_spec_reader_checksum():
    assert (reader.crc32c(b"123456789"), reader.crc32c(b"")) == (0xE3069283, 0)
