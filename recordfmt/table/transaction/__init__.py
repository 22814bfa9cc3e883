"""The commit protocol: how a job changes a dataset so that readers see all of the change or none of it.

"Publishing" in spec/manifest.md and spec/history.md specifies it. `base` has the steps, and `local` and `remote` carry
them out on a file system and in an object store.
"""

from recordfmt.storage import AnyFolder, Folder
from recordfmt.table.files import MODES
from recordfmt.table.transaction.base import Transaction
from recordfmt.table.transaction.local import LocalTransaction

__all__ = ["MODES", "Transaction", "open_transaction"]


def open_transaction(folder: AnyFolder) -> Transaction:
    """Lock the dataset in a folder, read its manifest and journal, and return a transaction that has not yet begun."""
    if isinstance(folder, Folder):
        return LocalTransaction(folder)
    from recordfmt.table.transaction.remote import RemoteTransaction

    return RemoteTransaction(folder)
