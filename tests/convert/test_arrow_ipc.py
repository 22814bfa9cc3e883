"""Converting Arrow IPC files."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import support
from support.sources import converted, refusals_of_damage, refused
from support.tables import column, save

import recordfmt as rf
from recordfmt.convert import BadInput
from recordfmt.convert.formats.arrow.ipc import ArrowIpcSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import Part, SourceOptions

pytestmark = pytest.mark.once

ROWS = [{"n": n, "word": f"w{n}", "pair": [n, -n]} for n in range(5)]


def write(file, new=pa.ipc.new_stream, **options):
    table = pa.Table.from_pylist(ROWS)
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return file


@pytest.mark.parametrize(
    ("name", "new", "options"),
    [
        ("t.arrow", pa.ipc.new_stream, {}),
        ("t.arrows", pa.ipc.new_stream, {"compression": "zstd"}),
        ("old.arrow", pa.ipc.new_stream, {"use_legacy_format": True}),
        ("t.ipc", pa.ipc.new_file, {}),
        ("t.feather", pa.ipc.new_file, {"compression": "lz4"}),
        ("nameless", pa.ipc.new_file, {}),
    ],
)
def test_both_forms(tmp_path, path, name, new, options):
    rows, outcome = converted(write(tmp_path / name, new, **options), path)
    assert (outcome.kind, outcome.schema) == ("arrow", {"n": "int64", "word": "string", "pair": "int64[-1]"})
    assert [row | {"pair": row["pair"].tolist()} for row in rows] == ROWS


def test_polars_and_pandas(tmp_path, path):
    kinds = pl.Series(["a", None], dtype=pl.Categorical)
    frame = pl.DataFrame({"kind": kinds, "words": [None, ["x"]], "on": [{"day": datetime.date(2024, 1, 2)}, None]})
    frame.write_ipc(tmp_path / "a.arrow", compression="zstd")
    frame.write_ipc_stream(tmp_path / "b.arrows")
    expected = [{"kind": "a", "words": None, "on": {"day": "2024-01-02"}}, {"kind": None, "words": ["x"], "on": None}]
    assert converted([tmp_path / "a.arrow", tmp_path / "b.arrows"], path)[0] == expected * 2
    pd.DataFrame({"x": [7, 8]}, pd.RangeIndex(5, 7, name="id")).to_feather(tmp_path / "c.feather")
    assert converted(tmp_path / "c.feather", path)[0] == [{"x": 7, "id": 5}, {"x": 8, "id": 6}]


def test_a_long_batch_of_every_nesting(tmp_path, path):
    """A batch is read in slices, whose arrays do not start where their buffers do."""
    numbers = [None if n % 7 == 0 else n for n in range(1100)]

    def nested(make, arrow_type=None):
        return pa.array([None if n is None else make(n) for n in numbers], arrow_type)

    columns = {
        "runs": pc.run_end_encode(nested(lambda n: n // 9)),
        "word": nested(str).dictionary_encode(),
        "view": nested(lambda n: [n] * (n % 3), pa.list_view(pa.int16())),
        "fixed": nested(lambda n: [n, 1], pa.list_(pa.int32(), 2)),
        "boxes": nested(lambda n: [[n, 1]] * (n % 3)),
        "map": nested(lambda n: {str(n): [n]}, pa.map_(pa.string(), pa.list_(pa.int16()))),
        "struct": nested(lambda n: {"a": [{"b": n}]}),
    }
    grids = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int32(), [2, 1]), columns["fixed"])
    rows, outcome = converted(save(tmp_path / "t.arrow", columns | {"grid": grids}), path)
    for name, values in columns.items():
        assert column(rows, name) == values.to_pylist(maps_as_pydicts="strict"), name
    assert column(rows, "grid") == [None if n is None else [[n], [1]] for n in numbers]
    assert (outcome.schema["boxes"], outcome.schema["grid"]) == ("int64[-1,2]?", "int32[2,1]?")


def test_unions_and_intervals_are_msgpack(tmp_path, path):
    union = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])])
    columns = {"either": union, "span": pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval())}
    rows, _ = converted(save(tmp_path / "t.arrow", columns), path)
    assert rows == [{"either": 1, "span": [1, 2, 3]}, {"either": "b", "span": [1, 2, 3]}]


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_a_file_cut_anywhere_is_refused(tmp_path, new):
    file = write(tmp_path / "t.arrow", new)
    whole = file.read_bytes()
    for size in range(0, len(whole), 8):
        file.write_bytes(whole[:size])
        with pytest.raises(BadInput, match="t.arrow"):
            ArrowIpcSource(Layout([Part(file)]), SourceOptions({}))


def test_a_stream_that_goes_on_after_its_end_is_refused(tmp_path, path):
    file = write(tmp_path / "t.arrow")
    whole = file.read_bytes()
    file.write_bytes(whole * 2)
    refused(file, path, "goes on after its stream ends")
    second_batch = whole.index(b"\xff\xff\xff\xff", whole.index(b"w0w1") + 40)
    file.write_bytes(whole[:second_batch].ljust(len(whole), b"\0"))  # as a download that reserves its room leaves it
    refused(file, path, "goes on after its stream ends")


def test_a_footer_that_lists_too_few_batches_is_refused(tmp_path, path):
    file = write(tmp_path / "t.arrow", pa.ipc.new_file)
    data = bytearray(file.read_bytes())
    first_batch = 16 + int.from_bytes(data[12:16], "little")  # after the magic and the schema
    data[data.rindex(b"\3\0\0\0" + first_batch.to_bytes(8, "little"))] = 2
    assert pa.ipc.open_file(data).read_all().num_rows == 4
    file.write_bytes(data)
    refused(file, path, "has 3 batches, but its footer lists fewer")


def test_damage_is_refused_without_a_crash(tmp_path):
    file = write(tmp_path / "t.arrow")
    assert refusals_of_damage(ArrowIpcSource, file, range(0, file.stat().st_size, 23)) > 25


def test_ten_times_the_input_takes_no_more_memory(tmp_path):
    batch = pa.record_batch({"text": ["z" * 10_000] * 100})
    for name, batches in (("small.arrow", 4), ("large.arrow", 40)):
        save(tmp_path / name, pa.Table.from_batches([batch] * batches))
    code = """
        from recordfmt.convert import convert
        for file in sys.argv[1:]:
            print(convert(file, file + ".out").rows, support.peak_memory())
    """
    _, before, rows, after = map(int, support.run(code, tmp_path / "small.arrow", tmp_path / "large.arrow").split())
    assert rows == 4000
    assert after - before < 18e6  # the input grows by 36 MB


def test_the_first_feather_is_refused_by_name(tmp_path, path):
    (tmp_path / "t.feather").write_bytes(b"FEA1" + bytes(20) + b"FEA1")
    refused(tmp_path / "t.feather", path, "first version of Feather")


def test_a_dataset_comes_back_from_its_arrow_stream(tmp_path, path):
    schema = {"grid": "float32[-1,-1]", "tree": "msgpack"}
    rf.write(tmp_path / "first", [{"grid": np.zeros((0, 3)), "tree": {1: b"x"}}], schema)
    rows, outcome = converted(save(tmp_path / "t.arrow", pa.table(rf.open(tmp_path / "first"))), path)
    assert outcome.schema == schema
    support.assert_same(rows, list(rf.open(tmp_path / "first")))
