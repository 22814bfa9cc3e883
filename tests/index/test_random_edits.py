"""Whatever asks an index gives on an edited dataset what it gives on the same rows, written afresh."""

import itertools
import math
import random
import warnings

import numpy as np
import pytest
from support.strategies import png

import recordfmt as rf
from recordfmt import samplers
from recordfmt.dataset.dataset import catalog_of
from recordfmt.errors import ArgumentError
from recordfmt.format.index import can_index, quote
from recordfmt.index import column_store, connections, file_column
from recordfmt.index.distributions import indexed_lengths, indexed_values
from recordfmt.index.table import run_query

pytestmark = pytest.mark.once

VALUES = {
    "int64": [-3, 0, 1, 2, 7],
    "int8?": [None, 0, 1, 2],
    "bool?": [None, False, True],
    "uint64?": [None, 0, 2, 2**63, 2**64 - 1],
    "float32?": [None, math.nan, 0.0, 0.1, 2.0, math.inf],
    "float64": [math.nan, -1.5, 0.0, 2.0],
    "string?": [None, "", "1", "a", "A", "é", "[2]"],
    "bytes": [b"", b"\0", b"ab"],
    "int32[-1]?": [None, [], [1], [2, 1, 2], [7, 0, 1, 3, 3, 2]],
    "float32[-1]": [[], [math.nan], [2.0, math.nan, math.nan], [0.1]],
    "string[-1]?": [None, [], ["a"], ["b", "a", "b"]],
    "image?": [None, png(1, 2), png(3, 1)],
}
NAMES = [
    "a",
    "A",
    "b",
    "B",
    "c",
    "_row",
    "_offset",
    "_len_a",
    "_1_a",
    "value",
    "field",
    'q"r',
    "rowid",
    "x y",
    "d",
    "e",
]


class Editor:
    """Makes a dataset, and edits it at random."""

    def __init__(self, path, seed):
        self.path, self.random = path, random.Random(seed)
        self.kinds = dict(zip(self.random.sample(NAMES, 4), self.random.sample(list(VALUES), 4), strict=True))
        rf.write(path, self.records(30), self.kinds, index=self.indexable(self.kinds), shard_rows=12)
        self.dataset = rf.open(path)

    def indexable(self, kinds):
        return [name for name, kind in kinds.items() if kind != "image?"]

    def column(self, kind, count):
        return self.random.choices(VALUES[kind], k=count)

    def records(self, count):
        columns = [self.column(kind, count) for kind in self.kinds.values()]
        return [dict(zip(self.kinds, row, strict=True)) for row in zip(*columns, strict=True)]

    def some_rows(self, *shares):
        share = self.random.choice(shares)
        return self.dataset.subset(np.array([self.random.random() < share for _ in range(len(self.dataset))]))

    def free_names(self):
        return [name for name in NAMES if name not in self.kinds]

    def edit(self):
        edits = [self.add] * 3 + [self.update] * 5 + [self.delete] * 2
        self.random.choice([*edits, self.rename, self.swap, self.drop, self.append, self.compact])()
        self.dataset = rf.open(self.path)

    def add(self):
        names = self.random.sample(self.free_names(), min(self.random.randint(1, 2), len(self.free_names())))
        view = self.some_rows(1, 1, 0.6, 0.1) if self.random.random() < 0.7 else self.dataset[:10]
        kinds = {name: self.random.choice(list(VALUES)) for name in names}
        if kinds and len(view):
            columns = {name: self.column(kind, len(view)) for name, kind in kinds.items()}
            rf.add_fields(view, columns, kinds, index=self.indexable(kinds))
            self.kinds |= kinds

    def update(self):
        view, names = self.some_rows(0.1, 0.3, 0.7), self.random.sample(list(self.kinds), 2)
        if len(view):
            rf.update(view, {name: self.column(self.kinds[name], len(view)) for name in names})

    def delete(self):
        rf.delete(
            self.some_rows(0.1, 0.2) if self.random.random() < 0.8 or len(self.dataset) < 25 else self.dataset[:13]
        )

    def rename(self):
        if self.free_names():
            self.apply_names({self.random.choice(list(self.kinds)): self.random.choice(self.free_names())})

    def swap(self):
        one, other = self.random.sample(list(self.kinds), 2)
        self.apply_names({one: other, other: one})

    def apply_names(self, names):
        rf.rename_fields(self.dataset, names)
        self.kinds = {names.get(name, name): kind for name, kind in self.kinds.items()}

    def drop(self):
        if len(self.kinds) > 3:
            name = self.random.choice(list(self.kinds))
            rf.drop_fields(self.dataset, [name])
            del self.kinds[name]

    def append(self):
        rf.write(self.path, self.records(7), mode="append")

    def compact(self):
        rf.compact(self.path)


def fields_of(dataset):
    return list(catalog_of(dataset).catalog.schema)


def afresh(dataset, path):
    """Return the same rows in a dataset that was never edited, with their ids as a stored field."""
    records = [record | {"_row_id": id} for record, id in zip(dataset, dataset.row_ids().tolist(), strict=True)]
    schema = {field.name: str(field) for field in fields_of(dataset)} | {"_row_id": "int64"}
    rf.write(path, records, schema, index=[*(one.name for one in fields_of(dataset) if can_index(one)), "_row_id"])
    return rf.open(path)


def terms_of(field, values):
    """Return conditions on one field, each with its parameters."""
    name = quote(field.name)
    if field.type == "image":
        return [(f"height({name}) > width({name})", []), (f"width({name}) IS NULL", [])]
    terms = [(f"{name} IS NULL", []), (f"isnan({name})", [])]
    if field.varies or not field.is_numeric:
        terms += [(f"len({name}) > 1", []), (f"len({name}) IS NULL", [])]
    if field.shape:
        return terms + [(f"? IN {name}", [item]) for value in values for item in (value or ())[:1] if item == item]
    values = [value for value in values if value is not None and value == value]
    terms += [(f"{name} {operator} ?", [value]) for operator in ("=", "!=", ">=") for value in values[1:4]]
    terms += [(f"{name} IN ?", [values[:2]]), (f"coalesce({name}, 1) = 1", [])]
    if field.type == "string":  # which SQLite converts by the column's type
        return [*terms, (f"{name} = abs(1)", []), (f"json_extract({name}, '$[0]') = 2", [])]
    return terms


ID_TERMS = [
    ("_row_id = ?", [14]),
    ("_row_id IN (1, 5, 6, 20, 33, 99)", []),
    ("_row_id < 17.5", []),
    ("_row_id != 3", []),
    ("_row_id % 2 = 0", []),
]


def conditions(dataset, kinds, generator):
    """Yield conditions on one field, on two or three, and on all."""
    by_field = [terms_of(field, VALUES[kinds[field.name]]) for field in fields_of(dataset)] + [ID_TERMS]
    for terms in by_field:
        yield from generator.sample(terms, min(len(terms), 3))
    for count in [2] * 8 + [3] * 4 + [len(by_field)] * 2:
        terms = [generator.choice(own) for own in generator.sample(by_field, count)]
        text = terms[0][0]
        for term, _ in terms[1:]:
            text = generator.choice(["{} OR {}", "{} OR {}", "({}) AND {}", "NOT ({}) OR {}"]).format(text, term)
        yield text, [value for _, values in terms for value in values]
    numbers = [quote(field.name) for field in fields_of(dataset) if field.is_scalar] + ["_row_id"]
    for one, other in itertools.pairwise(numbers):
        yield f"{one} + {other} > 1", []
        yield f"{one} != {other}", []


def outcome(ask, dataset):
    """Return an answer or a refusal, and the warnings, as text in which NaN equals NaN."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answer = ask(dataset)
        except (ArgumentError, rf.SchemaError) as error:
            answer = error
    return repr(answer), [str(warning.message) for warning in caught]


def ids(view):
    return view.select("_row_id").take(np.arange(len(view)))["_row_id"].tolist()


def epoch(sampler, dataset):
    return [batch["_row_id"].tolist() for batch in rf.Loader(dataset.select("_row_id"), 4, sampler=sampler, seed=1)]


def selected(dataset, sql):
    with run_query(catalog_of(dataset).indexes, sql) as result:
        return list(result.rows)


def flattened(chunks):
    chunks = list(chunks)
    values = [
        None if null else value for one in chunks for value, null in zip(one.values.tolist(), one.nulls, strict=True)
    ]
    return values, [owner for one in chunks if one.owners is not None for owner in one.owners.tolist()]


def questions_on(field, values, layout):
    """Yield the name and the function of each question about a whole field."""
    name, column = field.name, quote(field.name)
    for length in (one for one in layout.lengths if one.field == field):
        yield "sizes", lambda ds, length=length: flattened(indexed_lengths(catalog_of(ds).indexes, length))
        yield "lengths", lambda ds: ds[::-2].lengths(name).tolist()
        yield "Buckets", lambda ds: epoch(samplers.Buckets(name), ds)
        yield "SELECT len", lambda ds, length=length: selected(ds, f"SELECT _row, {quote(length.name)} FROM records")
    if not can_index(field):
        return
    yield "counts", lambda ds: ds.counts(name)
    yield "counts of a view", lambda ds: ds[::-9].counts(name)
    yield "values", lambda ds: flattened(indexed_values(catalog_of(ds).indexes, field))
    yield "Balanced", lambda ds: epoch(samplers.Balanced(name), ds)
    yield "split", lambda ds: [ids(part) for part in ds.split([0.5, 0.5], seed=0, by=name)]
    if field.shape:
        yield "SELECT items", lambda ds: selected(ds, f"SELECT * FROM {quote(layout.items_table(field))}")
        return
    yield "SELECT", lambda ds: selected(ds, f"SELECT _row, _row_id, {column}, isnan({column}) FROM records")
    for wanted in (*values[:3], values[1:3]):
        yield f"keyword {wanted}", lambda ds, wanted=wanted: ids(ds.where(**{name: wanted}))


def compare(edited, kinds, path, generator):
    fresh = afresh(edited, path)
    for sql, parameters in conditions(edited, kinds, generator):
        answers = [outcome(lambda ds, asked=(sql, parameters): ids(ds.where(*asked)), one) for one in (edited, fresh)]
        assert answers[0] == answers[1], (sql, parameters)
    for field in fields_of(edited):
        for what, ask in questions_on(field, VALUES[kinds[field.name]], catalog_of(edited).indexes.layout):
            assert outcome(ask, edited) == outcome(ask, fresh), (what, field)
    every_nan = "SELECT field, _row FROM nans ORDER BY 1, 2"
    assert selected(edited, every_nan) == selected(fresh, every_nan)


@pytest.mark.parametrize("seed", range(8))
def test_random_edits(tmp_path, monkeypatch, seed):
    if seed % 2:  # so that a few rows take the paths of millions, and a few side files those of dozens
        monkeypatch.setattr(column_store, "NUMBER_CHUNK_ROWS", 11)
        monkeypatch.setattr(column_store, "OTHER_CHUNK_ROWS", 5)
        monkeypatch.setattr(file_column, "_SPARSE", 1)
        monkeypatch.setattr(file_column, "_LISTED", 2)
        monkeypatch.setattr(file_column, "_LONG_GAP", 2)
        monkeypatch.setattr(connections, "MOST_JOINED", 2)
    editor = Editor(tmp_path / "data", seed)
    for _ in range(5):
        editor.edit()
    version, kinds = editor.dataset.version, dict(editor.kinds)
    for _ in range(9):
        editor.edit()
    compare(editor.dataset, editor.kinds, tmp_path / "latest", editor.random)
    # The earlier version twice in one list, around an unedited dataset.
    earlier = rf.open(editor.path, version=version)
    rf.write(tmp_path / "plain", earlier[:9], index=editor.indexable(kinds))
    rf.restore(editor.path, version)
    compare(rf.open([editor.path, tmp_path / "plain", editor.path]), kinds, tmp_path / "list", editor.random)
    name = next(iter(editor.indexable(kinds)))
    assert repr(earlier.counts(name)) == repr(rf.open(editor.path).counts(name))
