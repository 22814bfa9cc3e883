"""All access to a dataset's files. Tests inject faults here."""

from recordfmt.storage.files import InputFile, OutputFile
from recordfmt.storage.folder import Folder
from recordfmt.storage.places import (
    AnyFolder,
    LocalPath,
    Location,
    StorageOptions,
    folder_at,
    is_url,
    is_within,
    locate,
)
from recordfmt.storage.readable import Readable
from recordfmt.storage.remote.folder import RemoteFolder

__all__ = [
    "AnyFolder",
    "Folder",
    "InputFile",
    "LocalPath",
    "Location",
    "OutputFile",
    "Readable",
    "RemoteFolder",
    "StorageOptions",
    "folder_at",
    "is_url",
    "is_within",
    "locate",
]
