"""What a job records about the view that it writes, so that a later call can tell whether it writes the same.

An unfinished job has this record in its journal. A finished one may leave it in a file, its *receipt*.
"""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

from recordfmt import limits
from recordfmt.dataset.plan.map import FunctionNode
from recordfmt.dataset.plan.map_update import Update
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pack import Pack
from recordfmt.dataset.plan.scan import Scan
from recordfmt.dataset.plan.transform import Transform
from recordfmt.dataset.user_code import name_of
from recordfmt.errors import ArgumentError, NotFoundError, SchemaError, UnfinishedError
from recordfmt.format.entries import ShardEntry
from recordfmt.format.journal import Journal
from recordfmt.format.manifest import Manifest
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.fingerprint import fingerprint
from recordfmt.schema import Schema
from recordfmt.storage import AnyFolder
from recordfmt.writer.options import WriterOptions

_RECEIPT = ".written"
_ADVICE = "or pass resume=False to start afresh"


@dataclasses.dataclass(frozen=True)
class Provenance:
    """Where a job's records come from. All attributes are JSON values.

    Attributes:
        token: Random text that stays with the job when it is resumed, and names its spool.
        view: All that decides the records but for the functions, by the words that a message has for each.
        functions: The names of the view's functions.
        code: A hash of their code.
        is_strict: Whether the job uses anything that release 1 lacks. That release let a job resume with other
            functions and settings, so one that does not still may.
        is_inferred: Whether the schema was inferred.
    """

    token: str
    view: dict[str, Any]
    functions: list[str]
    code: str
    is_strict: bool
    is_inferred: bool

    @classmethod
    def of(cls, plan: Node, batch_size: int, is_strict: bool, is_inferred: bool) -> Self:
        """Return the provenance of a new job."""
        nodes = list(_nodes(plan))
        maps = [node for node in nodes if isinstance(node, FunctionNode)]
        scans = [node for node in nodes if isinstance(node, Scan)]
        view: dict[str, Any] = {
            "rows": plan.identity(),
            "stored fields": [{field.name: str(field) for field in scan.properties.schema or ()} for scan in scans],
            "images": [scan.properties.images if scan.decodes_images() else "bytes" for scan in scans],
            "maps": [node.method + node.spell_options() for node in maps],
            "selected fields": [node.selected and list(node.selected) for node in maps],
            "batch_size": batch_size if plan.maps_batches() else None,
        }
        if plan.properties.transforms:
            view["transforms"] = [node.properties.transforms for node in nodes if isinstance(node, Transform)]
        if plan.properties.packs:
            view["packing"] = [node.spell_values() for node in nodes if isinstance(node, Pack)]
        names, code = [name_of(node.function) for node in maps], fingerprint([node.function for node in maps])
        return cls(os.urandom(8).hex(), view, names, code, is_strict, is_inferred)

    @classmethod
    def in_journal(cls, journal: Journal | None) -> Self | None:
        """Return an unfinished job's provenance, or None if it is not known to write a view."""
        try:
            found = None if journal is None or journal.source is None else cls(**journal.source)
        except TypeError:
            return None
        return found if found and re.fullmatch("[0-9a-f]{16}", str(found.token)) and type(found.view) is dict else None

    def resuming(self, earlier: "Provenance | None", folder: AnyFolder, rows: int) -> "Provenance":
        """Return the provenance with which to go on from an earlier job's rows, or raise if it wrote something else."""
        if earlier is None:
            if self.is_strict:
                raise UnfinishedError(
                    f"cannot resume the job in {folder}, which is not known to write this view; finish it in the way "
                    f"that it was begun, {_ADVICE}"
                )
            return self
        is_strict = self.is_strict or earlier.is_strict
        compared = [(what, earlier.view.get(what), now) for what, now in self.view.items()]
        if is_strict:
            compared.append(("functions", earlier.functions, self.functions))
        for what, before, now in compared:
            if before != now:
                raise UnfinishedError(
                    f"cannot resume the job in {folder}, whose view had the {what} {before}, where this one has {now}; "
                    f"make the same view, {_ADVICE}"
                )
        if (earlier.functions, earlier.code) != (self.functions, self.code):
            warn_caller(
                f"the view's functions have changed since the job in {folder} began, and its first {rows:,} rows stay "
                "as they were computed; if those would now differ, write the view again with resume=False"
            )
        return dataclasses.replace(self, token=earlier.token, is_strict=is_strict)


def has_update(plan: Node) -> bool:
    """Return whether any of a plan's maps was given `update=`."""
    return any(isinstance(node, Update) for node in _nodes(plan))


def _nodes(plan: Node) -> Iterator[Node]:
    for child in plan.children:
        yield from _nodes(child)
    yield from plan.steps


def check_same_settings(earlier: Journal, options: WriterOptions, mode: str, folder: AnyFolder) -> None:
    """Raise unless a writer's mode, schema, index and compression are those of an unfinished job."""
    if earlier.kind != mode:
        raise ArgumentError(f"the unfinished job in {folder} has mode={earlier.kind!r}, not {mode!r}")
    try:
        compression = options.for_existing(earlier.settings, "the unfinished job").compression
    except SchemaError as error:
        raise SchemaError(f"cannot resume the job in {folder}: {error}; pass what it had, {_ADVICE}") from None
    if compression != earlier.settings.compression:
        raise ArgumentError(
            f"the unfinished job in {folder} compresses {list(earlier.settings.compression)}, not {list(compression)}; "
            f"pass the same compression, {_ADVICE}"
        )


class Receipt(NamedTuple):
    """What a finished job wrote. It is stored just before the commit, and holds only for a dataset with its shards.

    Attributes:
        schema: The types of the fields.
        job: A hash of the job's provenance and settings.
        shards: A hash of its shards' ids.
    """

    schema: dict[str, str]
    job: str
    shards: str

    @classmethod
    def of(cls, provenance: Provenance, settings: Manifest, shards: Iterable[ShardEntry]) -> Self:
        """Return the receipt of a job that has made these shards."""
        job = [provenance.view, provenance.functions, provenance.code, provenance.is_inferred, settings.stored()]
        return cls(settings.schema.spelling(), _digest(job), _digest([shard.id for shard in shards]))

    @classmethod
    def read(cls, folder: AnyFolder) -> Self | None:
        """Return a folder's receipt, or None if it has no intact one."""
        try:
            receipt = cls(**json.loads(folder.read(_RECEIPT, limits.MANIFEST_BYTES) or b""))
            Schema.parse(receipt.schema)
        except (NotFoundError, TypeError, ValueError):
            return None
        return receipt

    def store(self, folder: AnyFolder) -> None:
        """Write the receipt."""
        folder.write(_RECEIPT, json.dumps(self._asdict()).encode())


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
