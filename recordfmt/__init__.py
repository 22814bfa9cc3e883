"""A checksummed record format for ML training data."""

import importlib
from typing import TYPE_CHECKING, Any

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.opening import open
from recordfmt.errors import (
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
    from recordfmt.loader.loader import Loader
    from recordfmt.maintenance.merge import merge
    from recordfmt.maintenance.verify import verify
    from recordfmt.writer.write import write
    from recordfmt.writer.writer import Writer

__version__ = "0.1.0"

__all__ = [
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
    "StorageError",
    "UnfinishedError",
    "UnsupportedError",
    "Writer",
    "merge",
    "open",
    "samplers",
    "verify",
    "write",
]

# All but reading is imported when it is first used, and an adapter's framework with it.
_MODULES = ("jax", "mindspore", "ray", "samplers", "tensorflow", "torch")
_HOMES = {
    "Loader": "loader.loader",
    "Writer": "writer.writer",
    "merge": "maintenance.merge",
    "verify": "maintenance.verify",
    "write": "writer.write",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"recordfmt.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'recordfmt' has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(f"recordfmt.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
