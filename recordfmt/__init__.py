"""A checksummed record format for ML training data.

`write` and `Writer` create a dataset, `open` reads one, and `Loader` turns one into shuffled, resumable batches:

    import recordfmt as rf

    rf.write("train", [{"text": "good", "label": 1}, {"text": "bad", "label": 0}])
    for batch in rf.Loader(rf.open("train"), 2, shuffle=True):
        print(batch["label"])
"""

import importlib
from typing import TYPE_CHECKING, Any

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.opening import open
from recordfmt.errors import (
    ConflictError,
    CorruptError,
    DeniedError,
    Error,
    ExistsError,
    LockedError,
    NotFoundError,
    ReplacedError,
    SchemaError,
    StorageError,
    UnfinishedError,
    UnsupportedError,
)
from recordfmt.ragged import Ragged

if TYPE_CHECKING:
    from recordfmt import samplers
    from recordfmt.edit.add_fields import add_fields
    from recordfmt.edit.delete import delete
    from recordfmt.edit.descriptions import drop_fields, rename_fields, update_metadata
    from recordfmt.edit.diff import diff
    from recordfmt.edit.update import update
    from recordfmt.edit.versions import history, restore, tag, untag
    from recordfmt.loader.loader import Loader
    from recordfmt.maintenance.compact import compact
    from recordfmt.maintenance.expire import expire
    from recordfmt.maintenance.merge import merge
    from recordfmt.maintenance.purge import purge
    from recordfmt.maintenance.verify import verify
    from recordfmt.seeding.seeded import Seeded
    from recordfmt.writer.write import write
    from recordfmt.writer.writer import Writer

__version__ = "0.1.0"

__all__ = [
    "ConflictError",
    "CorruptError",
    "Dataset",
    "DeniedError",
    "Error",
    "ExistsError",
    "Loader",
    "LockedError",
    "NotFoundError",
    "Ragged",
    "ReplacedError",
    "SchemaError",
    "Seeded",
    "StorageError",
    "UnfinishedError",
    "UnsupportedError",
    "Writer",
    "add_fields",
    "compact",
    "delete",
    "diff",
    "drop_fields",
    "expire",
    "history",
    "merge",
    "open",
    "purge",
    "rename_fields",
    "restore",
    "samplers",
    "tag",
    "untag",
    "update",
    "update_metadata",
    "verify",
    "write",
]

# Only reading is imported with the package, to keep that quick. The rest is imported when it is first used.
_LAZY_MODULES = (
    "audio",
    "huggingface",
    "images",
    "jax",
    "mindspore",
    "ray",
    "samplers",
    "tensorflow",
    "torch",
    "video",
)
_LAZY_NAMES = {
    "Loader": "loader.loader",
    "Seeded": "seeding.seeded",
    "Writer": "writer.writer",
    "add_fields": "edit.add_fields",
    "compact": "maintenance.compact",
    "delete": "edit.delete",
    "diff": "edit.diff",
    "drop_fields": "edit.descriptions",
    "expire": "maintenance.expire",
    "history": "edit.versions",
    "merge": "maintenance.merge",
    "purge": "maintenance.purge",
    "rename_fields": "edit.descriptions",
    "restore": "edit.versions",
    "tag": "edit.versions",
    "untag": "edit.versions",
    "update": "edit.update",
    "update_metadata": "edit.descriptions",
    "verify": "maintenance.verify",
    "write": "writer.write",
}


def __getattr__(name: str) -> Any:
    """Import a submodule or a public name at its first use."""
    if name in _LAZY_MODULES:
        return importlib.import_module(f"recordfmt.{name}")
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module 'recordfmt' has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(f"recordfmt.{_LAZY_NAMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
