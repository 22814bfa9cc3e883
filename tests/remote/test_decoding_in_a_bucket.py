"""`verify --decode` on a URL."""

import pytest
from support.recordings import sound
from support.strategies import png

import recordfmt as rf

pytestmark = pytest.mark.once


def test_an_undecodable_file_is_found(bucket):
    url, good = bucket / "data", png(40, 40)
    rows = [{"image": good[:-30] if row == 7 else good, "audio": sound()} for row in range(20)]
    rf.write(url, rows, {"image": "image", "audio": "audio"}, shard_rows=8, chunks={"audio": "8kB"})
    rf.delete(rf.open(url)[:2])
    report = rf.verify(url, decode=True)
    assert [(one.row, one.field) for one in report.problems] == [(5, "image")] and report.decoded == 36
