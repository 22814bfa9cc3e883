"""The viewer and the notebook table on an edited dataset."""

import re

import pytest
from support.edits import edited

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of
from recordfmt.viewer.app import make_app
from recordfmt.viewer.browsing import Explorer, PageState

pytestmark = pytest.mark.once


def page(path, query="", version=None):
    app = make_app(str(path), "127.0.0.1", version)
    app.testing = True  # so that exceptions come through
    return app.test_client().get(f"/?{query}").text


def numbers(pattern, text):
    return list(map(int, re.findall(pattern, text)))


def bars(path):
    charts = Explorer(rf.open(path)).charts(PageState("score >= 0"))
    return [[(drawn.bar.condition, drawn.rows) for drawn in own] for _, own in charts]


def test_pages_show_present_values_with_the_version_and_row_ids(path, tmp_path):
    model = edited(path)
    ds, text = rf.open(path), page(path)
    assert f"39 rows · 5 fields · version {ds.version}<" in text and "note 24" not in text
    assert numbers(r">id (\d+)<", text) == list(model)[3:]
    assert numbers(r'id="row-(\d+)"', page(path, "where=remark='sparse'")) == [5, 14, 23, 32]
    assert numbers(r">id (\d+)<", page(path, "record=23")) == [27] and "sparse" in page(path, "record=23")
    first = page(path, version=1)
    assert "40 rows · 4 fields · version 1<" in first and "note 24" in first and "row-id" not in first

    manifest = catalog_of(ds).catalog.snapshots[0].manifest
    rf.write(tmp_path / "plain", model.values(), ds.schema, index=manifest.index)
    assert bars(path) == bars(tmp_path / "plain") != []
    table = ds._repr_html_()
    assert table.replace(f", of version {ds.version}", "") == rf.open(tmp_path / "plain")._repr_html_() != table
    assert "<td>4</td>" in ds.select("_row_id")[3:4]._repr_html_()

    (path / manifest.shards[1].sides[0].path).unlink()
    damaged = page(path, "record=10")
    assert "Damaged" in damaged and "note 12" in damaged
    (path / manifest.shards[1].deleted.path).unlink()
    assert "Damaged" in page(path)
