import json

import numpy as np
import pytest
from support import assert_same

import recordfmt as rf
from recordfmt import mindrecord
from recordfmt.mindrecord import FAILED, SUCCESS, FileReader, FileWriter, MindPage

SCHEMA = {
    "name": {"type": "string"},
    "label": {"type": "int32"},
    "score": {"type": "float32"},
    "data": {"type": "bytes"},
    "tokens": {"type": "int64", "shape": [-1]},
}
ROWS = [
    {"name": f"n{n}", "label": [10, 2, 2][n % 3], "score": 0.5, "data": b"", "tokens": np.arange(n)} for n in range(6)
]


def write(path, rows=ROWS, index=None, **options):
    writer = FileWriter(str(path), **options)
    writer.add_schema(SCHEMA, "about")
    writer.set_header_size(1 << 24), writer.set_page_size(1 << 25)
    if index:
        writer.add_index(index)
    writer.write_raw_data(rows, parallel_writer=True)
    writer.commit()


def test_numbered_names_open_the_whole(path):
    write(path, shard_num=12)
    for name in (path, f"{path}00", f"{path}11", [f"{path}{number:02}" for number in range(12)]):
        reader = FileReader(name)
        assert (reader.len(), reader.schema()) == (6, SCHEMA)
        assert_same([next(reader.get_next()), *reader.get_next()], ROWS)
        reader.close()
    assert next(FileReader(path, columns=["label"]).get_next()) == {"label": 10}
    with pytest.raises(rf.NotFoundError):
        FileReader(f"{path}12")
    with pytest.raises(rf.Error, match="1 of the 12 files"):
        FileReader([f"{path}00"])


def test_append_and_overwrite(path):
    write(path, shard_num=2)
    writer = FileWriter.open_for_append(f"{path}0")
    writer.write_raw_data(ROWS[:1])
    assert FileReader(path).len() == 6
    writer.commit()
    with pytest.raises(rf.ExistsError):
        write(path)
    assert FileReader(f"{path}1").len() == 7
    write(path, [], overwrite=True)
    assert FileReader(path).len() == 0


def test_rows_that_do_not_fit(path):
    writer = FileWriter(path)
    with pytest.raises(rf.Error, match="add_schema first"):
        writer.commit()
    writer.add_schema(SCHEMA)
    with pytest.warns(UserWarning, match=r"\['extra'\] are not in the schema") as caught:
        writer.write_raw_data([row | {"extra": 1} for row in ROWS])
    with pytest.raises(rf.SchemaError, match="row 6: field 'label'"):
        writer.write_raw_data([ROWS[0] | {"label": "cat"}])
    writer.commit()
    assert (len(caught), len(rf.open(path))) == (1, 6)


def test_pages(path):
    write(path)
    page = MindPage(path)
    assert (page.candidate_fields, page.category_field) == (["name", "label", "score"], None)
    with pytest.raises(rf.Error, match="set category_field first"):
        page.read_category_info()
    page.category_field = "label"
    categories = [{"count": 2, "id": 0, "name": "10"}, {"count": 4, "id": 1, "name": "2"}]
    assert json.loads(page.read_category_info()) == {"categories": categories, "key": "label_0"}
    assert_same(page.read_at_page_by_id(0, 0, 1) + page.read_at_page_by_name("2", 1, 3), [ROWS[0], ROWS[5]])
    for read, cause in [
        (lambda: page.read_at_page_by_name("2", 2, 2), "no page 2"),
        (lambda: page.read_at_page_by_name(2, 0, 2), "names are strings"),
        (lambda: page.read_at_page_by_id(2, 0, 2), "no id 2"),
    ]:
        with pytest.raises(rf.Error, match=cause):
            read()


def test_a_chosen_index(path):
    write(path, index=["name"])
    assert MindPage(path).candidate_fields == ["name"]
    with pytest.raises(rf.SchemaError, match="reindex"):
        MindPage(path).category_field = "label"


@pytest.mark.parametrize(("name", "shard_num"), [("a.mindrecord", 1), ("a.mindrecord0", 2), ("a.mindrecord00", 11)])
def test_files_that_mindspore_left_are_named(tmp_path, name, shard_num):
    (tmp_path / name).write_bytes(b"left")
    for use in (FileReader, MindPage, FileWriter.open_for_append):
        with pytest.raises(rf.Error, match=f"{name} is a file in MindRecord's own format"):
            use(tmp_path / name)
    with pytest.raises(rf.Error, match="recordfmt convert"):
        write(tmp_path / "a.mindrecord", shard_num=shard_num, overwrite=True)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_close_ends_a_loop(path):
    write(path)
    reader, seen = FileReader(path), 0
    for _ in reader.get_next():
        seen += 1
        if seen == 4:
            reader.close()
    reader.close()
    assert (seen, list(reader.get_next()), reader.len()) == (4, [], 6)


def test_methods_return_success(path):
    writer = FileWriter(path)
    writer.add_schema(SCHEMA)
    results = [writer.add_index(["label"]), writer.set_header_size(1), writer.set_page_size(1)]
    assert [*results, writer.write_raw_data(ROWS), writer.commit()] == [SUCCESS] * 5
    assert SUCCESS != FAILED


def test_a_second_run_is_told_what_to_write(path):
    write(path, shard_num=2)
    assert [file.name for file in path.parent.iterdir()] == ["data"]  # so the usual clean-up lines find nothing
    with pytest.raises(rf.ExistsError, match=r"write FileWriter\(file_name, shard_num, overwrite=True\)"):
        write(path, ROWS[:1], shard_num=2)
    assert FileReader(path).len() == 6


@pytest.mark.parametrize(
    ("name", "advice"),
    [("ImageNetToMR", "label_map=map_file"), ("set_enc_key", "never encrypted"), ("MRMOpenError", "MindRecordExc")],
)
def test_a_name_that_is_missing_says_what_to_write(name, advice):
    with pytest.raises(ImportError, match=advice):
        exec(f"from recordfmt.mindrecord import {name}")
    assert not hasattr(mindrecord, "other")
