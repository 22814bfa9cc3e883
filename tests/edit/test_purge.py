"""After a purge, no file holds a deleted row, or a replaced or dropped value."""

import contextlib
import os
import shutil

import pytest
from support import jobs
from support.disk import Disk, image_of, lay_out
from support.jobs import SCHEMA, SECRET, holders, row, state_of

import recordfmt as rf
from recordfmt.format.shard import read_ends
from recordfmt.storage import Folder

pytestmark = pytest.mark.once
HARMLESS = 300


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def write(path, rows=range(12), **options):
    rf.write(path, map(row, rows), SCHEMA, **{"index": ["n", "text"], "shard_rows": 6} | options)
    return rf.open(path)


def texts(word, count):
    return [
        f"entry {i}: the phrase is {word}-{i * 7919 % 9973}, noted on the first day of the month" for i in range(count)
    ]


def with_dictionaries(path):
    folder, found = Folder(path), []
    for name in folder.names():
        if name.endswith((".rec", ".side", ".patch")) and name != "recordfmt-history.rec":
            with folder.open(name) as file:
                found += [name] if read_ends(file)[0].dictionaries else []
    return found


def write_compressed(path):
    """The secret is in the rows of the first shard, and in the dictionary of the second too."""
    with rf.Writer(path, {"text": "string"}, compression="zstd") as writer:
        writer.write_batch({"text": texts("classified", 2000)})
        writer.checkpoint()
        writer.write_batch({"text": texts("public", HARMLESS)})
    assert len(holders(image_of(path))) == len(with_dictionaries(path)) == 2
    return rf.open(path)


def assert_erases(path):
    before = state_of(path).latest
    assert holders(image_of(path))
    erasure = rf.purge(path)
    image = image_of(path)
    assert not holders(image) and not jobs.strays(image) and state_of(path).latest == before
    assert rf.purge(path).versions == [] and image_of(path) == image
    return erasure


def delete_the_secret(path):
    return rf.delete(write(path)[1:2])


def in_an_added_field(path, rows):
    view = write(path, range(2, 14))[rows]
    return rf.add_fields(view, {"more": ["classified"] + ["public"] * (len(view) - 1)})


def in_a_patch(path):
    return rf.update(write(path, range(2, 14))[:1], {"text": "classified"})


def restore_what_was_purged_no_further(path):
    """The first purge keeps version 1, as the restore has brought its rows back."""
    delete_the_secret(path)
    rf.restore(path, 1)
    rf.purge(path)
    rf.delete(rf.open(path)[1:2])


REMOVALS = {
    "a row": delete_the_secret,
    "a whole shard": lambda path: rf.delete(write(path)[:6]),
    "every row": lambda path: rf.delete(write(path)),
    "a value, by a patch": lambda path: rf.update(write(path)[1:2], {"text": "x"}),
    "a value, by a side file": lambda path: rf.update(write(path)[:5], {"text": "x"}),
    "a field": lambda path: rf.drop_fields(write(path), "text"),
    "a renamed field": lambda path: rf.drop_fields(rf.rename_fields(write(path), {"text": "t"}), "t"),
    "an added field": lambda path: rf.drop_fields(in_an_added_field(path, slice(None)), "more"),
    "a sparse added field": lambda path: rf.drop_fields(in_an_added_field(path, slice(1)), "more"),
    "a row of a side file": lambda path: rf.delete(in_an_added_field(path, slice(None))[:1]),
    "a value of a side file": lambda path: rf.update(in_an_added_field(path, slice(None))[:6], {"more": "x"}),
    "a value of a patch": lambda path: rf.update(in_a_patch(path)[:1], {"text": "x"}),
    "the shard of a patch": lambda path: rf.delete(in_a_patch(path)[:6]),
    "by a restore": lambda path: (in_a_patch(path), rf.restore(path, 1)),
    "by an overwrite": lambda path: (rf.update_metadata(write(path), {"a": 1}), write(path, [5], mode="overwrite")),
    "before a compaction": lambda path: (delete_the_secret(path), rf.compact(path)),
    "before an expiry": lambda path: (delete_the_secret(path), rf.expire(path)),
    "before an append": lambda path: (delete_the_secret(path), write(path, [20], mode="append")),
    "a second time": restore_what_was_purged_no_further,
}


@pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
def test_each_kind_of_removal_is_erased(path, remove):
    remove(path)
    assert_erases(path)


@pytest.mark.parametrize("then", [[], [rf.expire], [rf.compact, rf.expire]], ids=["alone", "expired", "compacted"])
def test_a_dictionary_in_a_shard_that_lost_no_row(path, then):
    rf.delete(write_compressed(path)[:2000])
    for job in then:
        job(path)
    assert_erases(path)
    assert rf.open(path).take(range(HARMLESS))["text"] == texts("public", HARMLESS)


def test_compressed_values_and_the_dictionary_of_a_side_file(path):
    rf.write(path, ({"n": n} for n in range(2000 + HARMLESS)))
    column = texts("classified", 2000) + texts("public", HARMLESS)
    dataset = rf.add_fields(rf.open(path), {"text": column}, compression="zstd", index=[])
    rf.update(dataset[:2000], {"text": "erased"})
    assert_erases(path)
    for name in image_of(path):  # each is opened alone, which shows its deleted and replaced values too
        if name.endswith((".rec", ".side")) and name.startswith("v"):
            assert not [record for record in rf.open(path / name) if "classified" in record["text"]]


def test_a_purge_that_was_cut_short_does_not_rewrite_its_own_shards(path):
    rf.delete(write_compressed(path)[:1])
    rf.compact(path)
    rf.tag(path, "compacted")
    assert len(with_dictionaries(path)) == 3
    assert (erasure := rf.purge(path)).rewritten_shards == 0 and erasure.versions == [1, 2]


def test_only_shards_that_need_it_are_rewritten(path):
    delete_the_secret(path)
    untouched = sorted(path.glob("0*.rec"))[1]
    erasure = rf.purge(path, shard_size=1000)
    assert (erasure.rewritten_shards, erasure.versions) == (1, [1, 2]) and untouched.exists()


CRASHING = {
    "update": lambda path: rf.update(rf.open(path)[:1], {"text": "classified"}),
    "compact": rf.compact,
    "overwrite": lambda path: write(path, [5], mode="overwrite"),
}


@pytest.mark.parametrize("has_history", [False, True])
@pytest.mark.parametrize("job", CRASHING.values(), ids=CRASHING)
def test_what_a_crashed_job_has_left_is_erased(path, job, has_history):
    dataset, images = write(path, range(4), shard_rows=2), set()
    if has_history:
        rf.update_metadata(dataset, {"a": 1})

    def look(disk, call):
        if call in ("fsync", "unlink"):  # the real files, as the model leaves temporary ones empty
            images.add(frozenset(image_of(path).items()))

    with Disk(path, after_call=look).installed():
        job(path)
    for image in images:
        lay_out(path, dict(image))
        with contextlib.suppress(rf.UnfinishedError):  # a writer's checkpoints are never discarded unasked
            dataset = rf.open(path)
            rf.delete(dataset.subset([at for at, record in enumerate(dataset) if record["text"] == "classified"]))
            rf.purge(path)
            assert not holders(image_of(path))
    assert len(images) > 5


def test_the_results_of_an_unfinished_add_fields_go_only_if_there_is_something_to_erase(path):
    def copy_until_row_8(batch):
        if batch["n"][0] >= 8:
            raise KeyboardInterrupt
        return {"copy": batch["text"]}

    with pytest.raises(KeyboardInterrupt):
        rf.add_fields(write(path), copy_until_row_8, {"copy": "string"}, batch_size=4)
    assert rf.purge(path).discarded_results == []
    assert [name for name in holders(image_of(path)) if name.startswith(".staging/")]
    rf.delete(rf.open(path)[1:2])
    assert "copy" in assert_erases(path).discarded_results[0]


def test_tags_are_named_and_nothing_changes(path):
    dataset = write(path)
    rf.tag(path, "first")
    rf.delete(dataset[1:2])
    rf.tag(path, "second")
    before = image_of(path)
    with pytest.raises(rf.Error, match=r"'first' \(version 1\), 'second' \(version 2\).*untag"):
        rf.purge(path)
    assert rf.purge(path, dry_run=True).blocking_tags == {"first": 1, "second": 2} and image_of(path) == before
    rf.untag(path, "first"), rf.untag(path, "second")
    assert_erases(path)


def append_and_delete(path):
    rf.write(path, [{"text": "classified"}], mode="append")
    rf.compact(path)
    rf.delete(rf.open(path)[-1:])


def add_and_drop(path):
    rf.drop_fields(rf.add_fields(rf.open(path)[:1], {"more": ["classified"]}), "more")


@pytest.mark.parametrize("change", [append_and_delete, add_and_drop])
def test_a_tag_from_before_the_removed_data_came_does_not_block(path, change):
    rf.write(path, ({"text": text} for text in texts("public", 2000)), compression="zstd")
    rf.tag(path, "early")
    assert with_dictionaries(path)
    change(path)
    assert 1 not in rf.purge(path).versions and not holders(image_of(path))
    assert rf.open(path, version="early").take(range(2000))["text"] == texts("public", 2000)


def test_a_tag_from_after_a_compaction_does_not_block(path):
    delete_the_secret(path)
    rf.add_fields(rf.compact(path)[:1], {"more": [1]})
    rf.tag(path, "late")
    assert assert_erases(path).versions == [1, 2] and len(rf.open(path, version="late")) == 11


def test_a_tag_on_a_value_that_was_replaced_blocks(path):
    dataset = write(path)
    rf.tag(path, "early")
    rf.update(dataset[1:2], {"text": "x"})
    rf.compact(path)
    assert rf.purge(path, dry_run=True).blocking_tags == {"early": 1}


def test_a_dry_run_changes_nothing_and_tells_what_the_purge_does(path):
    delete_the_secret(path)
    before, plan = image_of(path), rf.purge(path, dry_run=True)
    assert image_of(path) == before and plan.rewritten_bytes > 0
    assert vars(rf.purge(path)) | {"deleted_files": None, "deleted_bytes": None} == vars(plan)


def test_with_nothing_removed_it_starts_no_history(path):
    write(path)
    before = image_of(path)
    plan, done = rf.purge(path, dry_run=True), rf.purge(path)
    assert vars(done) == vars(plan) | {"deleted_files": 0, "deleted_bytes": 0}
    assert not done.erases_data and image_of(path) == before


@pytest.mark.parametrize("link", ["hard", "symbolic"])
def test_it_warns_of_other_names_of_a_file(path, tmp_path, link):
    write(tmp_path / "part")
    if link == "hard":
        rf.merge([tmp_path / "part"], path)
    else:
        shutil.copytree(tmp_path / "part", path, copy_function=os.symlink)
    rf.delete(rf.open(path)[1:2])
    with pytest.warns(RuntimeWarning, match="00000-.*rec.*hard links.*symbolic") as caught:
        erasure = rf.purge(path)
    assert erasure.warnings == [str(warning.message) for warning in caught] and "00001" not in erasure.warnings[0]


def test_it_leaves_a_copy_of_a_shard_and_warns_of_it(path):
    delete_the_secret(path)
    shutil.copy(sorted(path.glob("0*.rec"))[0], path / "backup.rec")
    with pytest.warns(RuntimeWarning, match="backup.rec .*belong to no version"):
        rf.purge(path)
    assert holders(image_of(path), SECRET) == ["backup.rec"]


def test_a_removal_between_its_two_steps_is_not_taken_for_erased(path, monkeypatch):
    delete_the_secret(path)
    lock, locks = Folder.lock, iter([None, lambda: rf.restore(path, 1), None])

    def lock_after_another_job(folder):
        if job := next(locks, None):
            job()
        return lock(folder)

    monkeypatch.setattr(Folder, "lock", lock_after_another_job)
    with pytest.raises(rf.ConflictError, match="during the purge; run it again"):
        rf.purge(path)
    assert rf.open(path)[1] == row(1)
