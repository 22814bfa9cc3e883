"""A conversion that either release broke off is finished by the other."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from freeze_release import conversions, datasets
from PIL import Image

import recordfmt as rf
from recordfmt.convert import convert

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def folder(release1, tmp_path_factory):
    """Holds the sources, and release 1's conversions of them: the whole ones, and those broken off."""
    folder = tmp_path_factory.mktemp("conversions")
    conversions.save_sources(folder / "sources")
    release1.call(conversions.run_all, folder / "sources", folder / "whole")
    release1.call(conversions.break_off_all, folder / "sources", folder / "broken off")
    return folder


def check(path, survivors, expected_path):
    resumed, expected = rf.open(path), rf.open(expected_path)
    assert 0 < survivors < conversions.ROWS, path.name
    assert [record.get("label", record.get("cls")) for record in resumed] == conversions.LABELS
    assert (resumed.schema, resumed.metadata) == (expected.schema, expected.metadata)
    assert datasets.exact(list(resumed)) == datasets.exact(list(expected))
    assert rf.verify(path).ok


@pytest.mark.parametrize("kind", conversions.SOURCES)
def test_resuming_what_release_1_broke_off(folder, kind):
    survivors = conversions.resume(kind, folder / "sources", folder / "broken off")
    check(folder / "broken off" / kind, survivors, folder / "whole" / kind)


def test_release_1_resumes_what_was_broken_off_today(release1, folder, path):
    conversions.break_off_all(folder / "sources", path)
    survivors = release1.call(conversions.resume_all, folder / "sources", path)
    for kind in conversions.SOURCES:
        check(path / kind, survivors[kind], folder / "whole" / kind)


def test_release_1_carries_arrow_s_types_along(release1, folder, path):
    conversions.break_off("parquet", folder / "sources", path)
    release1.call(conversions.resume, "parquet", folder / "sources", path)
    assert rf.open(path / "parquet").to_arrow().read_all().equals(pq.read_table(folder / "sources/parquet/a.parquet"))


def save_laid_out_otherwise(kind, folder):
    """Save files that release 1 read in another order, or with other labels, than today. Return its labels."""
    if kind == "images":
        for n in range(100):
            (folder / "pets" / f"class{n // 50}").mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2), n).save(folder / "pets" / f"class{n // 50}" / f"{n:03}.png")
        return [0] * 100
    folder.mkdir()
    for label, name in enumerate(["part-10", "part-2"] if kind == "jsonl" else ["test", "train"]):
        if kind == "jsonl":
            (folder / f"{name}.jsonl").write_text(f'{{"label": {label}, "text": "{"x" * 50}"}}\n' * 50)
        else:
            (folder / f"{name}.csv").write_text("label;text\n" + f"{label};{'x' * 50}\n" * 50)
    return [0] * 50 + [1] * 50


@pytest.mark.parametrize("kind", ["jsonl", "csv", "images"])
def test_a_job_keeps_the_layout_that_it_began_with(release1, tmp_path, kind):
    labels = save_laid_out_otherwise(kind, tmp_path / kind)
    release1.call(conversions.break_off, kind, tmp_path, tmp_path / "old")
    assert conversions.resume(kind, tmp_path, tmp_path / "old") > 0
    assert [record["label"] for record in rf.open(tmp_path / "old" / kind)] == labels
    conversions.break_off(kind, tmp_path, tmp_path / "new")
    with pytest.raises(Exception, match="cannot resume"):
        release1.call(conversions.resume, kind, tmp_path, tmp_path / "new")


@pytest.mark.parametrize("kind", ["csv", "images"])
def test_an_append_to_what_release_1_laid_out_otherwise(release1, tmp_path, kind):
    labels = save_laid_out_otherwise(kind, tmp_path / kind)
    release1.call(conversions.break_off, kind, tmp_path, tmp_path / "out")
    release1.call(conversions.resume, kind, tmp_path, tmp_path / "out")
    outcome = convert(tmp_path / kind, tmp_path / "out" / kind, mode="append")
    assert sorted(record["label"] for record in rf.open(tmp_path / "out" / kind)) == sorted(2 * labels)
    assert len(outcome.warnings) == 1


@pytest.mark.parametrize("names", ["train test", "x_train y_train x_test", "x_train x_test", "emb_0 emb_1"])
def test_arrays_are_appended_as_release_1_read_them(release1, tmp_path, names):
    (tmp_path / "npy").mkdir()
    for number, name in enumerate(names.split()):
        np.save(tmp_path / "npy" / name, np.arange(3) + 10 * number)
    release1.call(conversions.resume, "npy", tmp_path, tmp_path / "out")
    before = list(rf.open(tmp_path / "out/npy"))
    convert(tmp_path / "npy", tmp_path / "out/npy", mode="append")
    assert list(rf.open(tmp_path / "out/npy")) == 2 * before
