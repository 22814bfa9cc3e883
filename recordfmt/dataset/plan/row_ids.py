"""The node behind `select` with `_row_id`: a scan's fields, and each row's id as if it were one more."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.schema.images import ImageModes
from recordfmt.table.catalog import ROW_ID

if TYPE_CHECKING:
    from recordfmt.dataset.plan.scan import Scan
    from recordfmt.index.rowset import RowSet


class RowIds(Node):
    """Adds the field `_row_id` to its scan's rows. If `names` has no other field, the scan is never read."""

    def __init__(self, scan: "Scan", names: Sequence[str]) -> None:
        self._scan, self.children, self._names = scan, (scan,), tuple(dict.fromkeys(names))
        self._reads_scan = len(self._names) > 1
        stored = scan.opened.catalog.schema
        self.properties = scan.properties._replace(
            schema=Schema(ROW_ID if name == ROW_ID.name else stored[name] for name in self._names),
            rgb_fields=scan.properties.rgb_fields if self._reads_scan else (),
        )

    def records(self, request: ReadRequest) -> list[Record]:
        records = self._scan.records(request) if self._reads_scan else [{} for _ in request.rows]
        return list(map(self._with_ids, records, self._ids(request).tolist()))

    def batch(self, request: ReadRequest) -> Batch:
        return self._with_ids(self._scan.batch(request) if self._reads_scan else {}, self._ids(request))

    def row_bytes(self) -> int:
        return ROW_ID.dtype.itemsize + (self._scan.row_bytes() if self._reads_scan else 0)

    def decodes_images(self) -> bool:
        return self._reads_scan and self._scan.decodes_images()

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self._scan, rows if self._reads_scan else rows[:0]

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        return rows

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        return self._scan.matching_rows(select)

    def random_key(self, rows: Integers) -> RandomKey:
        return self._scan.random_key(rows)

    def identity(self, with_maps: bool = False) -> str:
        return self._scan.identity()

    def with_children(self, children: Sequence[Node]) -> Node:
        return children[0].project(self._names)

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        assert self.properties.schema is not None
        self.properties.schema.pick(names or ())  # which refuses a field that an earlier `select` left out
        return self._scan.project(self._names if names is None else names, images)

    def _ids(self, request: ReadRequest) -> Integers:
        return self._scan.opened.catalog.row_ids(request.rows)

    def _with_ids(self, values: Record, ids: object) -> Record:
        return {name: ids if name == ROW_ID.name else values[name] for name in self._names}
