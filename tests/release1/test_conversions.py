"""A conversion that either release broke off is finished by the other."""

import pytest
from freeze_release import conversions, datasets

import recordfmt as rf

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
