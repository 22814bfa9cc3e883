"""Converting timestamps, dates and times that lie far outside the usual years."""

import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sources import converted
from support.tables import column, real_sample, save

pytestmark = pytest.mark.once


def test_int96_keeps_far_dates(tmp_path, path):
    days = [datetime.datetime(2024, 5, 6), datetime.datetime(9999, 12, 31), None, datetime.datetime(1, 1, 1)]
    table = pa.table({"until": days, "code": pa.array([b"twelve bytes"] * 4, pa.binary(12))})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, row_group_size=3)
    rows, outcome = converted(tmp_path / "t.parquet", path)
    assert column(rows, "until") == [day and f"{day.isoformat(' ')}.000000000" for day in days]
    assert column(rows, "code") == [b"twelve bytes"] * 4
    assert not outcome.warnings


def test_int96_keeps_nanoseconds(tmp_path, path):
    times = pa.array([1, -1, 2**63 - 1, 1 - 2**63], pa.timestamp("ns"))
    pq.write_table(pa.table({"t": times}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert column(converted(tmp_path / "t.parquet", path)[0], "t") == times.cast(pa.string()).to_pylist()


def test_int96_from_spark_at_every_nesting(tmp_path, path):
    times = ["0001-01-01 05:00:00.000000000", "1960-01-01 05:06:07.000008000", "9999-12-31 23:59:59.999999000"]
    times += ["290000-12-30 23:00:00.000000000", None]
    rows, _ = converted(real_sample("spark-int96", tmp_path), path)
    assert rows == [{"t": time, "list": [time], "map": {"k": time}, "struct": {"x": time}} for time in times]


def test_int96_with_a_negative_time_of_day(tmp_path, path):
    rows, _ = converted(real_sample("pyarrow16-int96.parquet", tmp_path), path)
    expected = ["1960-01-01 05:06:07.000008000", "0001-01-01 05:00:00.000000000", "2544-07-21 00:00:00.000000000"]
    assert column(rows, "t") == expected


@pytest.mark.parametrize(
    ("count", "arrow_type", "text"),
    [
        (1_600_000_000_000_000_000, pa.timestamp("us"), "52671-12-25 12:26:40.000000"),
        (1_600_000_000_000_000_000, pa.timestamp("us", "+02:00"), "52671-12-25 12:26:40.000000Z"),
        (-1_600_000_000_000_001, pa.timestamp("ms"), "-48732-01-07 11:33:19.999"),
        (2**63 - 1, pa.timestamp("ns", "+02:00"), "2262-04-11 23:47:16.854775807Z"),
        (2**31 - 1, pa.date32(), "5881580-07-11"),
        (86_400_000_000, pa.time64("us"), "24:00:00.000000"),
    ],
)
def test_times_beyond_the_calendar_are_exact_and_warned_of(tmp_path, path, count, arrow_type, text):
    columns = {"t": pa.array([None, count], arrow_type), "in": pa.array([[], [count]], pa.list_(arrow_type))}
    rows, outcome = converted(save(tmp_path / "t.parquet", columns), path)
    assert rows == [{"t": None, "in": []}, {"t": text, "in": [text]}]
    assert [f"has times such as {text}" in warning for warning in outcome.warnings] == [True, True]


def test_duckdb_s_far_times(tmp_path, path):
    query = "select '100000-01-02 03:04:05'::timestamp t, '100000-01-02'::date d, '24:00:00'::time h"
    duckdb.sql(query).write_parquet(str(tmp_path / "t.parquet"))
    rows, _ = converted(tmp_path / "t.parquet", path)
    assert rows == [{"t": "100000-01-02 03:04:05.000000", "d": "100000-01-02", "h": "24:00:00.000000"}]
