"""What a dataset's settings become when its rows are copied, or meet those of another."""

import json

import pytest
from support import command

import recordfmt as rf


@pytest.fixture
def labelled(tmp_path):
    def write(*classes, **more):
        place = tmp_path / "-".join(classes)
        rf.write(place, [{"label": len(classes) - 1}], metadata={"classes": classes, **more})
        return place

    return write


def settings(path):
    info = json.loads(command("info", path, "--json"))
    return info["index"], info["compression"]


def test_rows_whose_labels_mean_other_things_are_not_joined(labelled, path):
    one, other = labelled("cat", "dog"), labelled("dog", "emu")
    for join in (
        lambda: rf.write(one, rf.open(other), mode="append"),
        lambda: rf.Writer(one, mode="append", metadata=rf.open(other).metadata),
        lambda: rf.merge([other], one, mode="append"),
        lambda: rf.merge([one, other], path),
    ):
        with pytest.raises(rf.SchemaError, match="label 0 is 'cat' in .*cat-dog and 'dog' in"):
            join()
    assert (len(rf.open(one)), rf.open(one).metadata) == (1, {"classes": ["cat", "dog"]})
    rf.merge([one, other], path, metadata={"classes": ["a", "b"]})
    assert rf.open(path).metadata == {"classes": ["a", "b"]}


def test_reading_them_together_warns_unless_one_is_mapped(labelled):
    one, other = labelled("cat", "dog"), labelled("dog", "emu", "fox")
    with pytest.warns(RuntimeWarning, match="label 0 is 'cat'"):
        assert rf.open([one, other]).metadata == {"classes": ["cat", "dog"]}
    with pytest.warns(RuntimeWarning, match="'cat' in dataset 0 and 'dog' in dataset 1"):
        rf.Loader([rf.open(one).shuffle(), rf.open(other)], 2)
    shifted = rf.open(other).map(lambda record: {"label": record["label"] + 1})
    assert rf.Loader([rf.open(one), shifted], 2).peek()["label"].tolist() == [1, 3]


@pytest.mark.parametrize("step", [1, -1])
def test_classes_may_be_added(labelled, path, step):
    first, second = [labelled("cat"), labelled("cat", "dog")][::step]
    rf.merge([first, second], path)
    together = rf.open([first, second])
    rf.write(first, rf.open(second), mode="append")
    assert rf.open(path).metadata == together.metadata == rf.open(first).metadata == {"classes": ["cat", "dog"]}


def test_an_appended_view_replaces_no_metadata(labelled):
    one, other = labelled("cat", mean=1), labelled("cat", "dog", mean=2, source="b")
    rf.write(one, rf.open(other), mode="append")
    assert rf.open(one).metadata == {"classes": ["cat", "dog"], "mean": 1, "source": "b"}


def test_a_copy_keeps_the_index_and_the_compression(path, tmp_path):
    rf.write(path, [{"n": 1, "split": "val", "text": "a"}], index="split", compression={"text": "zstd"})
    source = rf.open(path)
    for name, view, options, expected in [
        ("same", source.shuffle(), {}, (["split"], {"text": "zstd"})),
        ("fewer", source.select(["n"]), {}, ([], {})),
        ("more", source.map(lambda record: record | {"new": 2}), {}, (["split", "new"], {"text": "zstd"})),
        ("defaults", source, {"index": None, "compression": None}, (["n"], {})),
    ]:
        rf.write(tmp_path / name, view, **options)
        assert settings(tmp_path / name) == expected
    rf.write(tmp_path / "defaults", source, mode="append")
    assert settings(tmp_path / "defaults") == (["n"], {})


def test_shards_that_lost_their_manifest_are_pointed_out(path):
    rf.write(path, [{"n": 1}])
    (old,) = path.glob("*.rec")
    (path / "manifest.json").unlink()
    with pytest.warns(RuntimeWarning, match="no part of the new dataset"):
        rf.write(path, [{"n": 2}])
    assert (list(rf.open(path)), list(rf.open(old))) == ([{"n": 2}], [{"n": 1}])
