"""Write records as one Parquet file."""

from collections.abc import Callable
from pathlib import Path

from recordfmt.dataset.dataset import Dataset
from recordfmt.export.arrow import arrow_schema, to_arrow
from recordfmt.extras import needs_extra

with needs_extra("tables"):
    import pyarrow.parquet as pq


def write_parquet(dataset: Dataset, path: Path, advance: Callable[[int], None]) -> None:
    """Write all rows to a new file, and call `advance` with the number of rows in each batch that is done."""
    with open(path, "xb") as file, pq.ParquetWriter(file, arrow_schema(dataset), compression="zstd") as writer:
        for batch in to_arrow(dataset):
            writer.write_batch(batch)
            advance(batch.num_rows)
