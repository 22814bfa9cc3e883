"""Fixtures for the tests of tables."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordfmt as rf
from recordfmt.convert import convert


@pytest.fixture
def read(tmp_path, path):
    """Return a function that converts a table with some content, and gives its records and the `Conversion`."""

    def read(content, name="t.csv", **options):
        file = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, file)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        outcome = convert(file, path, **options)
        return list(rf.open(path)), outcome

    return read
