"""Read Parquet files as records."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.formats.arrow.source import ArrowTableSource
from recordfmt.convert.formats.arrow.table_file import TableFile
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.recorded import RecordedLayout
from recordfmt.convert.source import SourceOptions

_SUFFIXES = (".parquet", ".pq")


class ParquetSource(ArrowTableSource):
    """Parquet files, joined by column name."""

    name = "parquet"
    description = "Parquet"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self._delta_files = layout.delta_files if isinstance(layout, RecordedLayout) else {}
        super().__init__(layout, options)

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES or (file.is_file() and first_bytes(file, 5) == b"PAR1\x15")

    @contextlib.contextmanager
    def open_table(self, path: Path) -> Iterator[TableFile]:
        from recordfmt.convert.formats.parquet.delta import DeltaTableFile
        from recordfmt.convert.formats.parquet.file import ParquetFile

        with path.open("rb") as file:  # given a name, pyarrow would take some for URLs
            table = ParquetFile(file)
            yield DeltaTableFile(table, self._delta_files[path]) if path in self._delta_files else table
