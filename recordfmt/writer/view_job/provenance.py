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
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.scan import Scan
from recordfmt.dataset.user_code import name_of
from recordfmt.errors import ArgumentError, NotFoundError, SchemaError, UnfinishedError
from recordfmt.format.entries import ShardEntry
from recordfmt.format.journal import Journal
from recordfmt.format.manifest import Manifest
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.fingerprint import fingerprint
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
        view = {
            "rows": plan.identity(),
            "stored fields": [{field.name: str(field) for field in scan.properties.schema or ()} for scan in scans],
            "images": [scan.properties.images if scan.decodes_images() else "bytes" for scan in scans],
            "maps": [node.method for node in maps],
            "selected fields": [node.selected and list(node.selected) for node in maps],
            "batch_size": batch_size if plan.maps_batches() else None,
        }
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
        return dataclasses.replace(earlier, is_strict=is_strict, is_inferred=self.is_inferred)


def _nodes(plan: Node) -> Iterator[Node]:
    for child in plan.children:
        yield from _nodes(child)
    yield plan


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
    """What a finished job wrote. It is stored just before the commit, and holds only for a dataset with its shards."""

    provenance: Provenance
    settings: Manifest

    def store(self, folder: AnyFolder, shards: Iterable[ShardEntry]) -> None:
        """Write the receipt for these shards."""
        stored = {"source": dataclasses.asdict(self.provenance), "settings": self.settings.stored()}
        folder.write(_RECEIPT, json.dumps(stored | {"shards": _digest(shards)}).encode())

    @classmethod
    def read(cls, folder: AnyFolder, published: Manifest) -> Self | None:
        """Return the receipt of the job that wrote a dataset's shards, or None if it has no intact one."""
        try:
            stored = json.loads(folder.read(_RECEIPT, limits.MANIFEST_BYTES) or b"")
            receipt = cls(Provenance(**stored["source"]), Manifest.from_stored(stored["settings"]))
            return receipt if stored["shards"] == _digest(published.shards) else None
        except (NotFoundError, KeyError, TypeError, ValueError):
            return None

    def is_for(self, wanted: Provenance, options: WriterOptions) -> bool:
        """Return whether a new job would write the same as the finished one, as far as anything shows."""
        done = self.provenance
        if dataclasses.replace(wanted, token=done.token, is_strict=done.is_strict) != done:
            return False
        try:
            return options.for_existing(self.settings, "the dataset") == self.settings
        except (ArgumentError, SchemaError):
            return False


def _digest(shards: Iterable[ShardEntry]) -> str:
    return hashlib.sha256("".join(shard.id for shard in shards).encode()).hexdigest()
