"""Read what pandas keeps in a table's metadata and not in its columns."""

import contextlib
import json

from recordfmt.convert.formats.arrow.table_file import TableFile


class PandasMetadata:
    """What pandas has said of one file. If that is absent or malformed, the file is read without it.

    Attributes:
        range_indexes: The values of each named range index, which is stored only as its start, stop and step.
        periods: The dtype of each column of periods, which are stored as counts.
    """

    def __init__(self, table: TableFile) -> None:
        self.range_indexes: dict[str, range] = {}
        self.periods: dict[str, str] = {}
        names = table.schema.names
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            metadata = json.loads(table.schema.metadata[b"pandas"])
            for index in metadata["index_columns"]:
                if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in names:
                    self.range_indexes[str(index["name"])] = range(index["start"], index["stop"], index["step"])
            for column in metadata["columns"]:
                if column["numpy_type"].startswith("period") and column["field_name"] in names:
                    self.periods[column["field_name"]] = column["numpy_type"]
        # An index of another length is stale: the table was filtered, and Arrow kept its metadata.
        self.range_indexes = {name: one for name, one in self.range_indexes.items() if len(one) == table.count_rows()}
