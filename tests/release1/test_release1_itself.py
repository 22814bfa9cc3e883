"""Release 1, in a process of its own, works with what today's code writes."""

import json
from pathlib import Path

import pytest
import support
from freeze_release import FROZEN, datasets, jobs, loader_cases, loaders, release

import recordfmt as rf

TODAY = release.Release(Path(rf.__file__).parents[1], "python")


@pytest.fixture(scope="module")
def written_today(tmp_path_factory):
    folder = tmp_path_factory.mktemp("today")
    datasets.write_all(folder)
    return folder


@pytest.mark.once
def test_a_process_that_imports_another_release_is_noticed(release1):
    with pytest.raises(RuntimeError, match=r"ImportError: recordfmt\S* came from"):
        release1.call(release.check_imported_from, TODAY.folder)


def test_it_writes_the_same_shards_indexes_and_manifests(release1, written_today, path):
    """Both releases use the same zstd, Pillow and SQLite here, so even what those encode must be equal."""
    release1.call(datasets.write_all, path)
    for name in [*datasets.CASES, "images"]:
        assert support.files(written_today / name) == support.files(path / name), name


@pytest.mark.once
def test_it_reads_queries_and_verifies(release1, written_today):
    assert release1.call(datasets.check_all, written_today) == [*datasets.CASES, "images"]


@pytest.mark.once
def test_it_appends(release1, written_today, path):
    release1.call(datasets.append_to_copies, written_today, path)
    for name, case in datasets.CASES.items():
        datasets.check(case, path / name, [*case.ids, *datasets.more_ids(case)])


@pytest.mark.once
@pytest.mark.parametrize("mode", ["create", "append"])
def test_it_resumes_a_killed_job(release1, mode, path):
    TODAY.call(jobs.die_writing, path, mode, status=jobs.KILLED)
    assert release1.call(jobs.finish, path, mode) == jobs.CHECKPOINTED_ROWS
    datasets.check(jobs.CASE, path, jobs.IDS[mode][1])


@pytest.mark.once
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_it_resumes_loader_states(release1):
    states = {name: loaders.start(loaders.make(case, 1), 0)["state"] for name, case in loader_cases.CASES.items()}
    frozen = json.loads((FROZEN / "loaders.json").read_text())
    expected = {name: {key: runs["one rank"][key] for key in ("rest", "next")} for name, runs in frozen.items()}
    assert release1.call(loaders.resume_all, states) == expected


@pytest.mark.once
def test_it_refuses_the_state_of_a_mix_whose_weights_have_changed(release1):
    """It has the weights of the state's loader, but would not know the datasets' places."""
    case = loader_cases.CASES["sampler: Mix"]
    earlier = loaders.start(loaders.make(case, 1, sampler=rf.samplers.Mix([3, 1])), 0)["state"]
    loader = loaders.make(case, 1)
    loader.load_state_dict(earlier, changed="continue")
    with pytest.raises(RuntimeError, match="the state is from a loader with another order"):
        release1.call(loaders.resume_all, {"sampler: Mix": loader.state_dict()})
