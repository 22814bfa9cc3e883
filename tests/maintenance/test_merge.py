import errno
import os
import shutil
import subprocess

import pytest
import support
from support import SCHEMA, files, ids, shards

import recordfmt as rf


@pytest.mark.parametrize("links", [True, False])
def test_parts_join_in_argument_order_and_stay_as_they_were(tmp_path, path, links, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EXDEV, "another device")

    a = support.write(tmp_path / "a", 5, shard_rows=2)
    b = support.write(tmp_path / "b", range(10, 900), compression="zstd", metadata={"by": "b"})
    empty = support.write(tmp_path / "empty", 0)
    before = [files(a), files(b)]
    if not links:
        monkeypatch.setattr(os, "link", refuse)
    assert rf.merge([empty, b, a, empty, shards(a)[0]], path) == 897
    assert [files(a), files(b)] == before
    assert [s.read_bytes() for s in shards(path)] == [s.read_bytes() for s in shards(b) + shards(a) + shards(a)[:1]]
    assert shards(path)[0].samefile(shards(b)[0]) == links
    shutil.rmtree(a), shutil.rmtree(b)
    assert ids(path) == [*range(10, 900), *range(5), 0, 1]
    assert rf.verify(path).ok and rf.open(path).metadata == {"by": "b"}


def test_parallel_writers(tmp_path, path):
    code = "support.write(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[2]) + 50), shard_rows=20)"
    parts = [tmp_path / f"part-{number}" for number in range(3)]
    writers = [subprocess.Popen(support.script(code, part, 50 * number)) for number, part in enumerate(parts)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    rf.merge(parts, path)
    assert ids(path) == list(range(150))


def test_modes(tmp_path, path):
    part = support.write(tmp_path / "part", 2)
    rf.merge([support.write(tmp_path / "empty", 0)], path)
    assert (ids(path), rf.open(path).schema) == ([], SCHEMA)
    with pytest.raises(rf.ExistsError):
        rf.merge([part], path)
    rf.merge([part, part], path, mode="append")
    assert ids(path) == [0, 1, 0, 1]
    rf.merge([part], path, mode="overwrite")
    assert ids(path) == [0, 1] and list(files(path)) == list(files(part))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (SCHEMA | {"note": "string"}, r"field 'note' is string\? in .*a and string in .*b"),
        (SCHEMA | {"extra": "int8"}, "field 'extra' is missing in .*a and int8 in .*b"),
        (dict(reversed(SCHEMA.items())), "in the order"),
    ],
)
def test_a_schema_difference_is_named(tmp_path, path, schema, cause):
    rf.write(tmp_path / "b", [], schema)
    with pytest.raises(rf.SchemaError, match=cause):
        rf.merge([support.write(tmp_path / "a", 1), tmp_path / "b"], path)
    assert not path.exists()


def test_missing_and_different_indexes_are_built(tmp_path, path):
    a, b = support.write(tmp_path / "a", 2), support.write(tmp_path / "b", 3, index=["note"])
    next(a.glob("*.db")).unlink()
    rf.merge([a, b], path)
    assert rf.verify(path).ok and '"index": ["id", "note"]' in (path / "manifest.json").read_text()


def test_metadata_that_differs_is_reported(tmp_path, path):
    parts = [support.write(tmp_path / str(rank), 1, metadata={"rank": rank}) for rank in range(2)]
    with pytest.warns(RuntimeWarning, match="'rank'"):
        rf.merge(parts, path)
    rf.merge(parts, path, mode="overwrite", metadata={"rank": None})
    assert rf.open(path).metadata == {"rank": None}


def test_nothing_is_published_from_a_bad_part(tmp_path, path):
    good, cut = support.write(tmp_path / "good", 2), support.write(tmp_path / "cut", 2)
    os.truncate(shards(cut)[0], 100)
    with rf.Writer(tmp_path / "busy", SCHEMA):
        for parts, cause in [
            ([good, tmp_path / "busy"], "unfinished"),
            ([good, cut], "100 bytes"),
            (good, "list of paths"),
            ([], "no parts"),
        ]:
            with pytest.raises(rf.Error, match=cause):
                rf.merge(parts, path)
            assert not (path / "manifest.json").exists()
    with pytest.raises(rf.Error, match="both a part and the result"):
        rf.merge([good], good, mode="overwrite")
