"""Damaging the files of a dataset, and making them look like those of a later release."""

import json
import os

import recordfmt as rf
import support
from recordfmt.format import checked_json
from recordfmt.format.shard import read_ends, read_offsets
from recordfmt.maintenance.repair import repair
from recordfmt.storage import InputFile


def harms(file, how, places=None):
    """Flip a bit of each byte in turn, or cut the file there, giving the offset. `places` may limit the offsets."""
    original = file.read_bytes()
    with file.open("r+b", buffering=0) as handle:
        for at in reversed(range(len(original)) if places is None else places):
            if how == "cut":
                handle.truncate(at)
                yield at
            else:
                os.pwrite(handle.fileno(), bytes([original[at] ^ 1 << at % 8]), at)
                yield at
                os.pwrite(handle.fileno(), original[at : at + 1], at)
    file.write_bytes(original)


def record_bounds(file):
    """Where each record of a shard, a side file or a patch starts, and the last one ends."""
    with InputFile(file) as opened:
        trailer = read_ends(opened)[1]
        return read_offsets(opened, trailer, 0, trailer.rows).tolist()


def rows_in(problems):
    return sorted({row for one in problems if one.rows for row in range(one.row, one.row + one.rows)})


def with_members(data, **members):
    """A manifest or a history with other members, and a valid checksum."""
    stored = json.loads(data)
    del stored["checksum"]
    return checked_json.pack(stored | members)


def assert_costs(path, new, model, lost_ids):
    """Assert that `verify` and `repair` both lose just these rows, and that all others keep their present values."""
    lost = [row for row, row_id in enumerate(model) if row_id in lost_ids]
    report, outcome = rf.verify(path), repair(path, new)
    assert (report.ok, rows_in(report.problems), report.rows) == (False, lost, len(model) - len(lost))
    assert (rows_in(outcome.lost), outcome.lost_rows, outcome.saved) == (lost, len(lost), report.rows)
    support.assert_same(list(rf.open(new)), [record for row_id, record in model.items() if row_id not in lost_ids])
    return report
