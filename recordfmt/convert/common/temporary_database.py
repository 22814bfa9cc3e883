"""Keep rows that may be too many for memory in a file that has no name, and so can never be left behind."""

import weakref

from recordfmt.runtime import sqlite


def temporary_database(owner: object, table: str) -> sqlite.Connection:
    """Return a database in TMPDIR with one table, which SQLite deletes when the owner or the process is gone."""
    database = sqlite.temporary()
    weakref.finalize(owner, database.close)
    database.execute(f"CREATE TABLE {table}")
    return database
