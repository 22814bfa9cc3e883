"""A dataset as a notebook shows it."""

import base64
import io
import re

import numpy as np
import pytest
import support
from PIL import Image

import recordfmt as rf

pytestmark = pytest.mark.once
PIXELS = np.arange(144, dtype=np.uint8).reshape(12, 12)


def thumbnails(dataset):
    found = re.findall(r'src="data:image/png;base64,([^"]+)"', dataset._repr_html_())
    return [np.array(Image.open(io.BytesIO(base64.b64decode(data))).convert("L")).tolist() for data in found]


def test_first_rows_of_any_view_have_thumbnails(path):
    rf.write(path, [(PIXELS + n, 0) for n in range(30)], {"x": "image", "label": "int8"}, metadata={"classes": ["cat"]})
    dataset = rf.open(path)
    assert thumbnails(dataset) == [(PIXELS + n).tolist() for n in range(10)]
    assert "30 rows, 2 fields" in dataset._repr_html_()
    assert "<b>cat</b>" in dataset._repr_html_()
    for view in (dataset[5:6], dataset[5:6].map(dict), dataset[5:6].map(dict, dataset.schema)):
        assert thumbnails(view) == [(PIXELS + 5).tolist()]
    assert "int8[3]" in dataset.select("label").windows(3)._repr_html_()
    assert "0 rows" in dataset[:0]._repr_html_()


def test_text_stays_text(path):
    rf.write(path, [{"<i>": "<script>\x1b", "label": 0, "m": {"<u>": 1}}], metadata={"classes": ["<s>"]})
    for view in (rf.open(path), rf.open(path).map(dict)):
        assert not re.search("<(i|script|u|s)>|\x1b", view._repr_html_())
        assert "&lt;script&gt;" in view._repr_html_()


def test_damage_and_failing_functions_are_shown(path):
    support.flip(support.shards(support.write(path, 4))[0], b"blob-000002")
    table = rf.open(path)._repr_html_()
    assert table.count("Damaged") == 1
    assert all(f"note {n}" in table for n in (1, 2, 3))
    assert rf.open(path)[:2].map(lambda record: {"x": 1 / record["id"]})._repr_html_().count("ZeroDivisionError") == 1


def test_it_needs_no_extra(path):
    code = "sys.modules.update(flask=None, jinja2=None, markupsafe=None); print(rf.open(sys.argv[1])._repr_html_())"
    assert "note 1" in support.run(code, support.write(path, 2))
