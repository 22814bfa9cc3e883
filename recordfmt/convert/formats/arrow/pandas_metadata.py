"""Read what pandas keeps in a table's metadata and not in its columns."""

import contextlib
import json
from collections.abc import Callable

import pyarrow as pa


class PandasMetadata:
    """What pandas has said of one table. If that is absent or malformed, the table is read without it.

    Args:
        schema: The table's schema.
        count_rows: A function that returns its number of rows, or None if that is unknown.

    Attributes:
        range_indexes: The values of each named range index, which is stored only as its start, stop and step.
        periods: The dtype of each column of periods, which are stored as counts.
    """

    def __init__(self, schema: pa.Schema, count_rows: Callable[[], int | None]) -> None:
        self.range_indexes: dict[str, range] = {}
        self.periods: dict[str, str] = {}
        names = schema.names
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            metadata = json.loads(schema.metadata[b"pandas"])
            for index in metadata["index_columns"]:
                if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in names:
                    self.range_indexes[str(index["name"])] = range(index["start"], index["stop"], index["step"])
            for column in metadata["columns"]:
                if column["numpy_type"].startswith("period") and column["field_name"] in names:
                    self.periods[column["field_name"]] = column["numpy_type"]
        # An index of another length is stale: the table was filtered, and Arrow kept its metadata.
        self.range_indexes = {name: one for name, one in self.range_indexes.items() if len(one) == count_rows()}
