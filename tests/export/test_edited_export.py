"""Exports of an edited dataset are those of the same rows written afresh."""

import pyarrow as pa
import pytest
from support import command, files
from support.edits import edited

import recordfmt as rf
from recordfmt.table.opening import open_snapshot

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    path, plain = (tmp_path_factory.mktemp("twins") / name for name in ("edited", "plain"))
    model = edited(path)
    rf.write(plain, model.values(), rf.open(path).schema, index=open_snapshot(path).manifest.index)
    return path, plain, model


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl", "out.csv", "out"])
@pytest.mark.parametrize("options", [[], ["--where", "remark = 'sparse' OR score > 8", "-c", "remark,score,id"]])
def test_every_format(twins, tmp_path, name, options):
    exports = []
    for number, source in enumerate(twins[:2]):
        target = tmp_path / f"{number}{name}"
        command("export", source, target, *options)
        exports.append(files(target) if target.is_dir() else target.read_bytes())
    assert exports[0] == exports[1] and exports[0]


def test_the_arrow_stream(twins):
    path, plain, model = twins
    assert pa.table(rf.open(path)).equals(pa.table(rf.open(plain)), check_metadata=True)
    assert pa.table(rf.open(path).select(["_row_id", "remark"])).to_pydict() == {
        "_row_id": list(model),
        "remark": [record["remark"] for record in model.values()],
    }


@pytest.mark.parametrize("pattern", ["*.side", "*.patch", "*.rows", ".pending", "versions/history.json", "*/0*.json"])
def test_no_file_of_a_history_is_replaced(twins, pattern):
    path, plain, _ = twins
    target = next(path.glob(pattern))
    assert "is a part of a dataset" in command("export", plain, target, "--to", "jsonl", "--overwrite", status=1)
