"""Looking up the files that a table names."""

import os
import pickle

import pytest

from recordfmt.convert import BadInput
from recordfmt.convert.common.listed_files import ListedFiles

pytestmark = pytest.mark.once


@pytest.fixture
def data(tmp_path):
    """A folder with a few files, beside others that must stay out."""
    for name in ("data/a/x.bin", "data/e\u0301.bin", "data/\u00fc.bin", "data/meta/y.bin", "secret", "data2/z.bin"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())
    return tmp_path / "data"


def test_every_spelling_of_a_path_finds_its_file(data):
    files = pickle.loads(pickle.dumps(ListedFiles([data / "meta", data])))
    for name in ("a/x.bin", "./a/x.bin", "a\\x.bin", ".\\a\\x.bin", "a//x.bin", "../a/x.bin", str(data / "a/x.bin")):
        assert files.read(name) == b"data/a/x.bin"
    assert files.read("y.bin") == b"data/meta/y.bin"
    assert files.read("\u00e9.bin") == "data/e\u0301.bin".encode()
    assert files.read("u\u0308.bin") == "data/\u00fc.bin".encode()


def test_a_path_may_lead_only_into_the_folders(data):
    (data / "link").symlink_to(data.parent / "data2")
    files = ListedFiles([data])
    assert files.read("link/z.bin") == b"data2/z.bin"
    for name in ("../secret", "..\\secret", "a/../../secret", "../data2/z.bin", str(data.parent / "secret")):
        assert files.find(name) is None
    assert files.find("link/../secret") is None
    with pytest.raises(BadInput, match="leads out of it"):
        files.read("../secret")
    assert ListedFiles([data / "meta"], within=[data]).read("../a/x.bin") == b"data/a/x.bin"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.bin", "there is no file 'absent.bin' in"),
        ("a", "there is no file"),
        ("pipe", "there is no file"),
        ("x" * 5000, "there is no file"),
        ("\ud800", "there is no file"),
        ("s3://bucket/x.jpg", "is a URL"),
        ("a\0", "expected the path"),
        ("", "expected the path"),
        (7, "expected the path"),
    ],
    ids=range(9),
)
def test_a_cell_that_names_no_file_says_why(data, name, message):
    os.mkfifo(data / "pipe")
    with pytest.raises(BadInput, match=message):
        ListedFiles([data]).read(name)
