"""Converting into a dataset that has edits and a history, and MindRecord's API on one."""

import json

import pytest
from support import command

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.mindrecord import FileReader, FileWriter, MindPage

pytestmark = pytest.mark.once
KEPT = [{"n": 1, "word": "new", "x": 0.5}, {"n": 2, "word": "c", "x": 1.5}]
ADDED = [{"n": n, "word": "z", "x": 2.5} for n in range(200)]


@pytest.fixture
def source(path, tmp_path):
    """A table of the `ADDED` rows, beside an edited dataset of the `KEPT` ones at `path`."""
    rf.write(path, [{"n": n, "text": text} for n, text in enumerate("abc")], index=["n", "text"])
    ds = rf.add_fields(rf.delete(rf.open(path)[:1]), {"x": [0.5, 1.5]})
    rf.rename_fields(rf.update(ds[:1], {"text": "new"}), {"text": "word"})
    (tmp_path / "rows.csv").write_text("n,word,x\n" + "".join(f"{n},z,2.5\n" for n in range(200)))
    return tmp_path / "rows.csv"


def interrupt(done, total):
    raise InterruptedError


@pytest.mark.parametrize(("mode", "expected"), [("append", KEPT + ADDED), ("overwrite", ADDED)])
def test_a_conversion_resumes_and_keeps_the_history(path, source, mode, expected):
    with pytest.raises(InterruptedError):
        convert(source, path, mode=mode, shard_size=2000, progress=interrupt)
    assert list(rf.open(path)) == KEPT and "--resume" in command("convert", source, path, "--mode", mode, status=1)
    assert convert(source, path, mode=mode, resume=True).resumed_rows > 0
    assert (list(rf.open(path)), list(rf.open(path, version=5))) == (expected, KEPT)
    assert rf.open(path).row_ids()[-1] == 202 and rf.verify(path).ok


def test_a_finished_journal_is_nothing_to_resume(path, source):
    for _ in range(2):
        assert (path / ".pending").exists()
        assert convert(source, path, mode="append", resume=True).resumed_rows == 0
    assert list(rf.open(path)) == KEPT + ADDED + ADDED
    assert "already holds a dataset of 402 rows" in command("convert", source, path, "--resume", status=1)


def test_the_mindrecord_api(path, source):
    writer = FileWriter.open_for_append(path)
    writer.write_raw_data(ADDED[:2])
    writer.commit()
    assert list(FileReader(path).get_next()) == KEPT + ADDED[:2]
    page = MindPage(path)
    assert page.candidate_fields == ["n", "word", "x"]
    page.category_field = "word"
    counts = {one["name"]: one["count"] for one in json.loads(page.read_category_info())["categories"]}
    assert counts == {"c": 1, "new": 1, "z": 2} and page.read_at_page_by_name("new", 0, 5) == KEPT[:1]
