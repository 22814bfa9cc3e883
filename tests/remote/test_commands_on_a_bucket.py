"""The commands that edit a dataset, on a URL whose endpoint only `--storage-option` gives."""

import json

import pytest
import support

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.mark.filterwarnings("always:a purge cannot reach")
def test_every_command_takes_the_storage_options(bucket, proxy, monkeypatch, tmp_path):
    url, other = support.write(bucket / "data", 6), bucket / "other"
    rf.write(other, [{"id": 4, "score": 0.5}])
    (table := tmp_path / "t.csv").write_text("id,note\n5,new\n")

    def run(name, *arguments, status=0):
        with monkeypatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
            options = ["--storage-option", f"endpoint={proxy.endpoint}"]
            return support.command(name, url, *arguments, *options, status=status)

    run("delete", "--where", "id < 2")
    run("restore", 1)
    run("delete", "--where", "id < 4")
    run("add-fields", other, "--on", "id")
    assert "must be a local file" in run("add-fields", bucket / "t.csv", "--on", "id", status=1)
    run("update", table, "--on", "id")
    run("drop-fields", "blob,tokens")
    run("rename-fields", "note=remark")
    run("metadata", "--set", "a=b")
    run("tag", "done")
    assert "0 added, 4 removed, 1 changed" in run("diff", 1, "done")
    assert "done" in run("log")
    run("tag", "done", "--delete")
    run("compact")
    run("expire", "--keep", 2)
    assert "Warning: a purge cannot reach" in run("purge")
    assert list(rf.open(url)) == [
        {"id": 4, "remark": "note 4", "score": 0.5},
        {"id": 5, "remark": "new", "score": None},
    ]


def test_a_run_on_a_bucket_is_explained(bucket, proxy, tmp_path):
    loader = rf.Loader(rf.open(support.write(bucket / "data", 6)).where("id > 1"), 2)
    (checkpoint := tmp_path / "run.json").write_text(json.dumps(loader.describe()))
    options = ["--step", 1, "-c", "note", "--json", "--storage-option", f"endpoint={proxy.endpoint}"]
    found = map(json.loads, support.command("explain", checkpoint, *options).splitlines())
    assert [(one["path"], one["row_id"], one["values"]) for one in found] == [
        (str(bucket / "data"), n, {"note": support.record(n)["note"]}) for n in (4, 5)
    ]
