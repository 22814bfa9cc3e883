"""All access to a dataset's files, on a local disk or at a URL. It knows nothing of what the files hold.

`folder_at` turns a user's path or URL into a `Folder` or a `RemoteFolder`, which have the same methods for reading.
Every failure of the system or the store is raised as one of recordfmt's errors, with the file named.
"""

from recordfmt.storage.files import InputFile, OutputFile
from recordfmt.storage.folder import Folder
from recordfmt.storage.locations import (
    AnyFolder,
    LocalPath,
    Location,
    StorageOptions,
    folder_at,
    is_url,
    is_within,
    resolve_path,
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
    "resolve_path",
]
