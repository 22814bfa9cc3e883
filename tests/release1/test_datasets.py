"""Datasets and unfinished jobs that release 1 wrote, in the hands of today's code."""

import shutil

import pytest
import support
from freeze_release import FROZEN, datasets, images, jobs

import recordfmt as rf

DATASETS = FROZEN / "datasets"


@pytest.mark.parametrize("name", datasets.CASES)
def test_values_indexes_and_checksums(name, mmap):
    case = datasets.CASES[name]
    datasets.check(case, DATASETS / name, case.ids, mmap)


def test_images():
    images.check(DATASETS / "images")


def test_the_compressed_dataset_has_a_dictionary_and_every_codec():
    (shard,) = support.shards(DATASETS / "compressed")
    data, sync_word, dictionary_magic = shard.read_bytes(), bytes.fromhex("f5529c02"), bytes.fromhex("37a430ec")
    codec_offsets = (15, 26, 35)  # of the first three descriptors, after the sync word: see spec/record.md
    assert {head[at] for head in data.split(sync_word)[1:] for at in codec_offsets} == {0, 1, 2}
    assert dictionary_magic in data


@pytest.mark.parametrize("name", datasets.CASES)
def test_appending(name, path):
    case = datasets.CASES[name]
    shutil.copytree(DATASETS / name, path)
    case.append(path, datasets.more_ids(case))
    datasets.check(case, path, [*case.ids, *datasets.more_ids(case)])


def test_merging_with_new_rows(path, tmp_path):
    case = datasets.CASES["samples"]
    rf.write(tmp_path / "new", map(case.record, [70, 71]), case.schema)
    rf.merge([shutil.copytree(DATASETS / "samples", tmp_path / "old"), tmp_path / "new"], path)
    datasets.check(case, path, [*case.ids, 70, 71])


@pytest.mark.parametrize("name", [name for name in datasets.CASES if name not in datasets.ENCODED_BY_LIBRARIES])
def test_the_same_records_make_the_same_shards(name, path):
    datasets.CASES[name].write(path)
    written, frozen = support.shards(path), support.shards(DATASETS / name)
    assert {file.name: file.read_bytes() for file in written} == {file.name: file.read_bytes() for file in frozen}


@pytest.fixture(params=jobs.IDS)
def mode(request, path):
    """The mode of a killed writer, whose folder is copied to `path`."""
    shutil.copytree(FROZEN / "jobs" / request.param, path)
    return request.param


def test_a_killed_job_shows_nothing_and_is_not_discarded_by_accident(mode, path):
    published, _ = jobs.IDS[mode]
    if published is None:
        with pytest.raises(rf.UnfinishedError):
            rf.open(path)
    else:
        assert [record["id"] for record in rf.open(path)] == published
        assert rf.verify(path).unfinished_job
    with pytest.raises(rf.UnfinishedError):
        rf.Writer(path, jobs.CASE.schema, mode=mode)


def test_a_killed_job_resumes_from_its_checkpoint(mode, path):
    assert list(path.glob(".*.tmp")), "the fixture has lost its torn shard"
    assert jobs.finish(path, mode) == jobs.CHECKPOINTED_ROWS
    datasets.check(jobs.CASE, path, jobs.IDS[mode][1])
    assert not list(path.glob(".*.tmp"))
