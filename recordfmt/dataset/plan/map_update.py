"""The nodes behind the maps' `update=`: a user's function gets and gives some fields, and the others pass through."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from recordfmt.arguments import suggestion
from recordfmt.dataset import collate
from recordfmt.dataset.columns import record_values
from recordfmt.dataset.plan.map import FunctionNode, Map
from recordfmt.dataset.plan.map_batches import BatchResult, MapBatches
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.schema import Schema
from recordfmt.schema.images import ImageModes, mode_of
from recordfmt.table.catalog import ROW_ID


class UpdateSettings(NamedTuple):
    """What an update keeps when it is put over another child, such as one with fewer fields.

    Attributes:
        declared: The fields that the function gives.
        given: The names of those that it gets.
        names: The names of the node's own fields, in order.
        random_maps: The property as it first was. It numbers a random map's generators, which must stay the same
            when a `select` drops a random step below.
    """

    declared: Schema
    given: tuple[str, ...]
    names: tuple[str, ...]
    random_maps: int


def update_fields(node: Node, function: Callable[..., object], method: str, update: Mapping[str, str]) -> Node:
    """Return the node for one of the maps with `update=`, after checking that against the view's fields."""
    declared, schema = Schema.parse(update), node.properties.schema
    if schema is None:
        raise SchemaError("update needs to know the fields that pass through; give the earlier map a schema")
    if not (given := tuple(name for name in declared.positions if name in schema.positions)):
        name = declared.fields[0].name
        raise SchemaError(
            f"there is no field {name!r} to update; {suggestion(name, schema.positions)}. To add a field, also name "
            "those that the function reads",
            field=name,
        )
    names = tuple(schema.positions | declared.positions)
    settings = UpdateSettings(declared, given, names, node.properties.random_maps + (method == "random_map"))
    return (UpdateBatches if method == "map_batches" else UpdateRecords)(node, function, method, settings)


class Update(FunctionNode):
    """What both kinds of update share. The child has the function's inputs, and the fields that pass through.

    A child that reads an earlier version may lack some of either. It is then never read.
    """

    def __init__(self, child: Node, function: Callable[..., object], method: str, settings: UpdateSettings) -> None:
        declared, inherited = settings.declared, child.properties
        assert inherited.schema is not None
        self._settings = settings
        self._updated = [name for name in settings.names if name in declared.positions]
        super().__init__(child, function, method, declared, self._updated)
        fields = {field.name: field for field in (*inherited.schema, *declared)}
        self._names = [name for name in settings.names if name in fields]
        self._passed = [name for name in self._names if name not in declared.positions]
        gives_images = any(declared[name].type == "image" for name in self._updated)
        self.properties = self.properties._replace(
            schema=Schema(fields[name] for name in self._names),
            images=None if gives_images else inherited.images,
            rgb_fields=tuple(name for name in inherited.rgb_fields if name in self._passed),
            random_maps=settings.random_maps if self._is_random else inherited.random_maps,
        )

    def unmapped_fields(self) -> frozenset[str]:
        return self.child.unmapped_fields().intersection(self._passed)

    def spell_options(self) -> str:
        return f", update={list(self._settings.declared.positions)}"

    def with_children(self, children: Sequence[Node]) -> Node:
        return type(self)(children[0], self.function, self.method, self._settings)

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        """Return the same rows with only these fields. If none is the function's, it is left out of the plan.

        `images` applies only to the fields that pass through.
        """
        assert self.properties.schema is not None
        kept = self._names if names is None else list(dict.fromkeys(names))
        self.properties.schema.pick([name for name in kept if name != ROW_ID.name])  # the child may have more
        declared, given, _, _ = self._settings
        passed = [name for name in kept if name not in declared.positions]
        if passed == kept:
            return self.child.project(kept, images)
        child = self.child.project([*given, *passed], images and self._modes_of_child(images))
        return type(self)(child, self.function, self.method, self._settings._replace(names=tuple(kept)))

    def without_handles(self, kept: Collection[str] = ()) -> Node:
        child = self.child.without_handles({*kept, *self._settings.given})
        return self if child is self.child else self.with_children([child])

    def _modes_of_child(self, images: ImageModes) -> ImageModes | None:
        """Return these modes, but for the function's inputs, which keep theirs. None leaves all as they are."""
        modes = {field.name: mode_of(images, field.name) for field in self.child.properties.schema or ()}
        for name in self.child.unmapped_fields().intersection(self._settings.given):
            if (own := mode_of(self.child.project([name]).properties.images, name)) is None:
                return None  # the datasets of a list have several
            modes[name] = own
        return modes

    def _inputs_in(self, values: Record | Batch) -> Record | Batch:
        return {name: values[name] for name in self._settings.given}

    def _merged(self, of_child: Record | Batch, results: Record | Batch) -> Record | Batch:
        """Return the node's record or batch, from the child's and the function's."""
        return {name: results[name] if name in results else of_child[name] for name in self._names}


class UpdateRecords(Update, Map):
    """An update by a function of one record.

    A batch is made of two reads where it can be: the function's inputs are streamed, as in any map, and the other
    fields come as columns.
    """

    def batch(self, request: ReadRequest) -> Batch:
        if not self._passed:
            return super().batch(request)
        updated, passed = self._halves
        if self._can_read_apart(request):
            return self._merged(passed.batch(request), updated.batch(request))
        batch = self.child.batch(request)
        results = list(updated.results(self._records_in(self._inputs_in(batch)), request))
        assert updated.properties.schema is not None
        return self._merged(batch, collate.by_schema(updated.properties.schema, results))

    def reads_batches(self, for_batch: bool) -> bool:
        return for_batch and bool(self._passed)

    @functools.cached_property
    def _halves(self) -> tuple[Map, Node]:
        """A plan of only the function's fields, and one of the others."""
        updated = self.project(self._updated)
        assert isinstance(updated, Map)
        return updated, self.project(self._passed)

    def _can_read_apart(self, request: ReadRequest) -> bool:
        """Return whether reading each half by itself would repeat no costly work, and above all no user's function."""
        updated, passed = self._halves
        may_share_a_map = updated.child.properties.is_mapped and passed.properties.is_mapped
        would_fetch_twice = self.properties.is_remote and request.prefetched is None
        needs_own_scans = request.image_ledger is not None  # which knows each image by the scan that read it
        return not (may_share_a_map or self.properties.packs or would_fetch_twice or needs_own_scans)

    def _records_in(self, batch: Batch) -> Iterator[Record]:
        """Return the records that the child would give in place of these columns."""
        columns = batch.values() if self.properties.windows else map(record_values, batch.values())
        return (dict(zip(batch, values, strict=True)) for values in zip(*columns, strict=True))

    def _apply(self, arguments: tuple[Record, *tuple[object, ...]], row: int) -> Record:
        record = arguments[0]
        return self._merged(record, super()._apply((self._inputs_in(record), *arguments[1:]), row))


class UpdateBatches(Update, MapBatches):
    """An update by a function of a batch."""

    def result(self, request: ReadRequest) -> BatchResult:
        batch = self.child.batch(request)
        result = self._result_for(self._inputs_in(batch), request.rows)
        return result._replace(columns=self._merged(batch, result.columns))
