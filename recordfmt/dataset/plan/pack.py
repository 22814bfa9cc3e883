"""The node behind `pack`: rows of one length, which are made of its child's documents as they are read."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.packing import sizes as sizing
from recordfmt.dataset.packing.filling import FieldFiller, ReadDocuments, Tokens
from recordfmt.dataset.packing.layouts import BestFit, Concatenated, Layout, Pieces, Segments
from recordfmt.dataset.packing.settings import POSITION_IDS, SEGMENT_IDS, packable_view
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.properties import PackSettings
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.errors import ArgumentError, CorruptError, Error, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.index.rowset import RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema
from recordfmt.schema.images import ImageModes

_ASK_FIRST = "ask the view of the documents, before pack"


class _Carried(NamedTuple):
    """The document that the latest read ended in, which the next one in order begins with."""

    document: int
    epoch: tuple[object, ...]  # what a random map's result depends on besides
    fields: dict[str, Tokens]


def pack(node: Node, settings: PackSettings) -> "Pack":
    """Return the node for `Dataset.pack`, after working out its layout from the indexes."""
    documents = packable_view(node, settings)
    assert documents.properties.schema is not None
    return Pack(documents, settings, documents.properties.schema)


class Pack(Node):
    """A node that lays pieces of its child's rows, the *documents*, end to end in rows of `settings.length` tokens.

    Args:
        child: The documents.
        settings: The arguments of `Dataset.pack`.
        packed: The packed fields. They are the child's, unless that is an earlier version, which is never read.

    Attributes:
        tokens: The tokens in all rows, with separators and without padding.
    """

    def __init__(self, child: Node, settings: PackSettings, packed: Schema) -> None:
        self.child, self.children, self.settings, self._packed = child, (child,), settings, packed
        self._fillers = {field.name: FieldFiller(field, settings) for field in packed}
        self._measured = sizing.measured_fields(child, settings)[0]
        self._layout: Layout
        if settings.method == "concat":
            self._layout = sizing.lay_out(Concatenated, child, settings)
        else:
            self._layout = sizing.lay_out(BestFit, child, settings)
        self.tokens = self._layout.tokens
        # Every document's size by the index. Best fit can do without, unless a map may change what is stored.
        self._indexed = self._layout if isinstance(self._layout, Concatenated) else None
        if child.properties.is_mapped:
            self._indexed = self._indexed_sizes()
        self._are_present: Callable[[Node, Integers], NDArray[np.bool_]] | None = None  # see `with_changed_documents`
        self._carried: _Carried | None = None
        ids = [Field(name, "int32", (settings.length,)) for name in (POSITION_IDS, SEGMENT_IDS)]
        self._set_child(child, Schema([*(filler.field for filler in self._fillers.values()), *ids]))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_carried": None}

    # Reading

    def batch(self, request: ReadRequest) -> Batch:
        rows, length, schema = len(request.rows), self.settings.length, self.properties.schema
        assert schema is not None
        segments, reads = self._read_segments(request) if self._are_present is None else self._read_changed(request)
        fillers = self._fillers.items()
        columns = {name: filler.fill(rows, segments, reads) for name, filler in fillers if name in schema.positions}
        if len(columns) < len(schema):
            ids = kernel.number_tokens(rows, length, segments.places, segments.counts)
            columns[POSITION_IDS], columns[SEGMENT_IDS] = ids
        return {name: columns[name] for name in schema.positions}

    def records(self, request: ReadRequest) -> list[Record]:
        batch = self.batch(request)
        return [{name: column[at] for name, column in batch.items()} for at in range(len(request.rows))]

    def row_bytes(self) -> int:
        fields = self.properties.schema or ()
        return max(sum(field.dtype.itemsize * int(np.prod(field.shape or ())) for field in fields), 1)

    def _read_segments(self, request: ReadRequest) -> tuple[Segments, list[ReadDocuments]]:
        """Return the segments and their documents, which must have the sizes that the layout went by."""
        pieces = self._layout.pieces(request.rows)
        reads, sizes = self._read(pieces.documents, request)
        starts, counts, offsets, misfit = kernel.place_segments(
            pieces.places, pieces.starts, sizes, self.settings.length
        )
        if self._indexed is not None and (indexed := self._sizes_of(pieces)).tobytes() != sizes.tobytes():
            misfit = int((sizes != indexed).argmax())
        if misfit >= 0:
            raise self._wrong_size(pieces.documents.item(misfit))
        return Segments(pieces.places, pieces.documents, starts, counts, offsets), reads

    def _read_changed(self, request: ReadRequest) -> tuple[Segments, list[ReadDocuments]]:
        """Return the segments of documents that may have other sizes by now. Each has at most the room that it had."""
        saved = self.segments(request.rows)
        reads, sizes = self._read(saved.documents, request)
        return _within_sizes(saved, sizes), reads

    def _read(self, documents: Integers, request: ReadRequest) -> tuple[list[ReadDocuments], Integers]:
        """Read each of the pieces' documents once, unless it is at hand. Return them, and the size of each piece's."""
        if not len(documents):
            return [], documents
        key, carried = request.random_key, self._carried
        epoch = () if key is None else (key.seed, key.epoch, key.partitions)
        if carried is not None and (carried.document != documents.item(0) or carried.epoch != epoch):
            carried = None
        unread, indices = kernel.distinct_documents(documents, -1 if carried is None else carried.document)
        reads, lengths = [], np.empty(len(unread) + 1, np.int64)  # the index -1 points to the last
        if len(unread):
            batch = self.child.batch(request.for_rows(unread, key and self._key_of_documents(key, unread)))
            fields = self._aligned_tokens(batch, unread)
            reads.append(ReadDocuments(fields, indices))
            lengths[:-1] = fields[self._measured].lengths
            self._carried = _Carried(unread.item(-1), epoch, {name: own.last() for name, own in fields.items()})
        if carried is not None:
            lengths[-1] = carried.fields[self._measured].lengths[0]
            reads.append(ReadDocuments(carried.fields, ~indices))  # which makes 0 of -1, and any other index negative
        return reads, sizing.sizes_of(lengths[indices], self.settings)

    def _key_of_documents(self, key: RandomKey, documents: Integers) -> RandomKey:
        """Return a key that goes by each document's own number, so that its pieces in several rows fit together.

        The number of tokens tells this view's documents from those of the others in a mix.
        """
        return key._replace(positions=documents, partitions=f"{key.partitions}/pack of {self.tokens}")

    def _aligned_tokens(self, batch: Batch, documents: Integers) -> dict[str, Tokens]:
        fields = {name: Tokens.of(column) for name, column in batch.items()}
        measured = self._measured, fields[self._measured].lengths
        for name, tokens in fields.items():
            if name != self._measured:
                sizing.check_aligned(self.child, documents, measured, (name, tokens.lengths))
        return fields

    def _wrong_size(self, document: int) -> Error:
        name = self._measured
        place = sizing.describe_document(self.child, document)
        if self.child.properties.is_mapped:
            return SchemaError(
                f"a map has changed the length of field {name!r} in {place}, but pack goes by the stored lengths; "
                "store what the map makes with rf.write or rf.add_fields, and pack that",
                row=document,
                field=name,
            )
        return CorruptError(
            f"the index has a wrong length of field {name!r} for {place}, or for a row that is packed with it; "
            "`recordfmt verify` finds such an index, and `recordfmt reindex` builds it again",
            field=name,
        )

    # Where rows come from

    def segments(self, rows: Integers) -> Segments:
        """Return the segments of these rows, without reading any record."""
        pieces = self._layout.pieces(rows)
        placed = kernel.place_segments(pieces.places, pieces.starts, self._sizes_of(pieces), self.settings.length)
        segments = Segments(pieces.places, pieces.documents, *placed[:3])
        if self._are_present is None:
            return segments
        are_present = self._are_present(self.child, segments.documents)
        kept = Segments(*(numbers[are_present] for numbers in segments))
        return kept.with_counts(kept.counts)

    def present_segments(self, rows: Integers) -> Segments:
        """Return `segments` as a read gives them: less the tokens that updates have taken from changed documents."""
        saved = self.segments(rows)
        if self._are_present is None:
            return saved
        lengths = sizing.length_reader(self.child, self._measured)(self.child.stored_rows(saved.documents))
        fitted = _within_sizes(saved, sizing.sizes_of(lengths, self.settings))
        return Segments(*(numbers[fitted.counts > 0] for numbers in fitted))

    def rows_of(self, documents: Integers) -> Integers:
        """Return the rows that hold a piece of any of these rows of the child, in rising order."""
        return self._layout.rows_of(documents)

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        pieces = self._layout.pieces(rows) if self._are_present is None else self.segments(rows)
        yield self.child, np.unique(pieces.documents)

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        """Return the stored row of each row's first document."""
        if field is not None:
            raise SchemaError(f"a packed row has many values of field {field!r}; {_ASK_FIRST}", field=field)
        return self.child.stored_rows(self._layout.leaders(rows))

    def matching_rows(self, select: Callable[[OpenCatalog], RowSet]) -> NoReturn:
        raise ArgumentError(f"a packed row has many documents, and so meets no condition; {_ASK_FIRST}")

    def random_key(self, rows: Integers) -> RandomKey:
        return RandomKey(0, 0, rows)

    def identity(self, with_maps: bool = False) -> str:
        fields, length, method, separators, _, long = self.settings
        if with_maps:
            what = f"{list(fields)}, {length}, method={method!r}, {self.spell_values()}"
        else:  # only what decides the layout, with the field spelled so that a state can follow its renaming
            what = f"field={self._measured!r}, length={length}, method={method!r}, separated={separators is not None}"
        return f"{self.child.identity(with_maps)}.pack({what}, long={long!r})"

    def spell_values(self) -> str:
        """Return the separators and the padding as arguments of `Dataset.pack`. They are no part of the layout."""
        return f"separator={_spell(self.settings.separators)}, pad={_spell(self.settings.pads)}"

    def _sizes_of(self, pieces: Pieces) -> Integers:
        """Return the size of each piece's document, by the index."""
        return self._indexed_sizes().sizes(pieces.documents) if pieces.sizes is None else pieces.sizes

    def _indexed_sizes(self) -> Concatenated:
        if self._indexed is None:
            self._indexed = sizing.lay_out(Concatenated, self.child, self.settings)
        return self._indexed

    # Rewriting

    def with_children(self, children: Sequence[Node]) -> "Pack":
        assert self.properties.schema is not None
        changed = copy.copy(self)
        changed._set_child(children[0], self.properties.schema)
        return changed

    def with_changed_documents(self, child: Node, are_present: Callable[[Node, Integers], NDArray[np.bool_]]) -> "Pack":
        """Return the same layout over documents that may have been updated since, or deleted unless `are_present`."""
        self._indexed_sizes()
        changed = self.with_children([child])
        changed._are_present = are_present
        return changed

    def replay(self, children: Sequence[Node]) -> Node:
        assert self.properties.schema is not None
        return Pack(children[0], self.settings, self._packed).project(list(self.properties.schema.positions))

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        if names is None:
            return self
        assert self.properties.schema is not None
        if not (fields := self.properties.schema.pick(names)):
            raise ArgumentError("select at least one field")
        changed = copy.copy(self)
        changed._set_child(self.child, Schema(fields))
        return changed

    def _set_child(self, child: Node, schema: Schema) -> None:
        """Finish a new node, which gives the fields of `schema`."""
        self.child, self.children = child, (child,)
        self.properties = child.properties.rearranged(self._layout.rows)._replace(
            schema=schema, rgb_fields=(), packs=(self.settings,)
        )


def _spell(values: Mapping[str, float] | None) -> str:
    """Return each field's value, the same for a number of Python and of NumPy."""
    return "None" if values is None else "{" + ", ".join(f"{name!r}: {value}" for name, value in values.items()) + "}"


def _within_sizes(saved: Segments, sizes: Integers) -> Segments:
    """Return what is left of segments whose documents now have these sizes."""
    return saved.with_counts(np.clip(sizes - saved.starts, 0, saved.counts))
