import json

import pytest
from support import command, flip
from support.damage import record_bounds

import recordfmt as rf
from recordfmt.table.opening import open_snapshot


def stats(path):
    output = command("stats", path, "--json")
    return json.loads(output[output.index("{") :], parse_float=lambda text: round(float(text), 9))


def test_stats_are_those_of_the_same_rows_written_afresh(path, model, tmp_path):
    manifest = open_snapshot(path).manifest
    rf.write(tmp_path / "plain", model.values(), rf.open(path).schema, index=manifest.index)
    edited, plain = stats(path), stats(tmp_path / "plain")
    for summary in (edited, plain):  # which is compressed in only one of them
        del summary["fields"]["words"]["stored_bytes"], summary["fields"]["words"]["ratio"]
    assert edited == plain and edited["rows"] == len(model)


@pytest.mark.once
def test_stats_count_damaged_rows_and_refuse_lost_files(path, model):
    shard = open_snapshot(path).manifest.shards[2]
    side = path / shard.sides[0].path
    for record in (1, 4):  # of which the second is deleted
        flip(side, record_bounds(side)[record] + 5)
    assert stats(path)["damaged_rows"] == 1
    flip(path / shard.deleted.path, shard.deleted.offset)
    assert shard.deleted.path in command("stats", path, status=1)
    side.unlink()
    assert f"{side}: the file is missing" in command("stats", path, status=1)
