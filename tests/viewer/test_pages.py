"""The viewer's pages and images, without a browser."""

import html
import io
import math
import re

import numpy as np
import pytest
import support
from PIL import Image

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of
from recordfmt.viewer.app import make_app
from recordfmt.viewer.browsing import Explorer, PageState

pytestmark = pytest.mark.once
PIXELS = np.arange(12 * 10 * 3).astype(np.uint8).reshape(12, 10, 3)


def client(path, host="127.0.0.1"):
    app = make_app(str(path), host)
    app.testing = True  # so that exceptions come through
    return app.test_client()


def rows(response):
    return list(map(int, re.findall(r'id="row-(\d+)"', response.text)))


def encoded(pixels, kind, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def test_pages_and_filters(path):
    get = client(support.write(path, 100, shard_rows=30)).get
    assert rows(get("/")) == rows(get("/?page=-3")) == rows(get("/?page=x")) == list(range(48))
    assert rows(get("/?page=3")) == rows(get("/?page=99")) == [96, 97, 98, 99]
    assert rows(get("/?where=id < 3 OR id > 90 -- ends&and=len(tokens) = 1")) == [1, 92, 99]
    assert "No row meets" in get("/?where=id < 0").text
    record = html.unescape(get("/?where=id > 9 AND len(tokens) = 1&record=22").text)
    assert re.findall(r'rel="(?:prev|next)" href=".*?record=(\d+)', record) == ["15", "29"]
    assert "note 22" in record
    assert [get(f"/?record={row}").status_code for row in (-1, 100, 10**30)] == [404] * 3


@pytest.mark.parametrize(
    ("where", "message"),
    [("idd = 1", "did you mean"), ("id = 1 &&", "character 8"), ("id = (", "parenthesis"), ("id id", "SQLite")],
)
def test_a_bad_filter_is_explained(path, where, message):
    response = client(support.write(path, 5)).get("/", query_string={"where": where})
    assert response.status_code == 400
    assert message in response.text
    assert f'value="{where}"' in html.unescape(response.text)


def test_a_filter_may_name_a_field_that_is_not_indexed(path):
    with pytest.warns(RuntimeWarning, match="--add note"):
        assert rows(client(support.write(path, 5)).get("/", query_string={"where": "note = 'note 3'"})) == [3]


def test_every_bar_filters_to_as_many_rows_as_it_shows(path):
    special, random = [None, math.nan, math.inf, -math.inf], np.random.default_rng(0)
    columns = {
        "end": ("float16?", [*special, *np.linspace(0, 0.7, 96)]),
        "a b": ("bfloat16", random.normal(size=100)),
        "wide": ("float64", [7e307 * n for n in np.linspace(-1, 1, 100)]),
        "few": ("float32?", [*special, 0.1] * 20),
        "huge": ("uint64", [2**64 - 1 - n * 2**57 for n in range(100)]),
        "small": ("int8", range(-128, -28)),
        'q"': ("string?", ["it's", "", None, "\n", *(str(n % 40) for n in range(96))]),
        "flag": ("bool", [True, False] * 50),
        "raw": ("bytes", [b"\0", b"'"] * 50),
        "tags": ("int32[-1]?", [None, [1, 1, 2], [], [2]] * 25),
    }
    schema = {name: kind for name, (kind, _) in columns.items()}
    rf.write(path, zip(*(values for _, values in columns.values()), strict=True), schema, index=schema, shard_rows=60)
    explorer = Explorer(rf.open(path))
    for where in ("", "small > -90"):
        charts = explorer.charts(PageState(where))
        assert [chart.title for chart, _ in charts] == [*schema, 'len(q")', "len(tags)"]
        for chart, bars in charts:
            assert chart.title == "tags" or sum(one.rows for one in bars) == (61 if where else 100)
            for one in bars:
                if one.bar.label != "others":
                    assert len(explorer.rows(PageState(where, (one.bar.condition,)))) == one.rows, one


def test_the_bars_of_8_bit_floats_start_at_values_of_the_type(path):
    columns = {
        "float8_e5m2?": [None, math.nan, math.inf, -math.inf, *np.linspace(-3, 8, 96)],
        "float8_e4m3fn": np.linspace(-448, 448, 100),
        "float8_e8m0fnu": 2.0 ** np.arange(-50, 50),
    }
    rf.write(path, zip(*columns.values(), strict=True), dict(zip("abc", columns, strict=True)))
    explorer = Explorer(rf.open(path))
    charts = explorer.charts(PageState(""))
    assert [sum(one.rows for one in bars) for _, bars in charts] == [100] * 3
    assert [one.bar.label for one in charts[0][1]][-6:-4] == ["7.0 to 8.0", "8.0 to 10.0"]
    for one in (one for _, bars in charts for one in bars):
        assert len(explorer.rows(PageState("", (one.bar.condition,)))) == one.rows, one
    assert "448" in client(path).get("/?record=99").text


def test_images_are_found_and_encoded_anew(path):
    gif, hidden = encoded(PIXELS[..., 0], "GIF"), encoded(PIXELS, "PNG") + b"<script>"
    schema = {"a": "image", "b": "image[-1]", "c": "bytes", "d": "uint8[12,10,3]", "e": "uint8[3,12,10]"}
    schema |= {"svg": "bytes", "boxes": "uint8[-1,4]"}
    record = (hidden, [PIXELS, gif], hidden, PIXELS, PIXELS.transpose(2, 0, 1), b"<svg/>", [[1] * 4] * 20)
    rf.write(path, [record], schema)
    get = client(path).get
    sources = re.findall(r'src="(picture/[^"]+)"', get("/?record=0").text)
    assert len(sources) == 6
    for at, response in enumerate(map(get, sources)):
        assert response.mimetype == "image/png"
        assert b"<script>" not in response.data
        shown = np.array(Image.open(io.BytesIO(response.data)).convert("RGB"))
        assert (shown == (PIXELS[..., :1] if at == 2 else PIXELS)).all()
    assert {get(f"/picture/small/{route}").status_code for route in ("0/5/0", "0/1/2", "1/0/0", "0/9/0")} == {404}


def test_large_deep_and_broken_images(path):
    large, deep = np.zeros((400, 800, 3), np.uint8), np.array([[0, 1000]], np.uint16)
    rf.write(path, [[large], [deep], [encoded(PIXELS, "PNG")[:60]]], {"image": "image"})
    small = [client(path).get(f"/picture/small/{row}/0/0") for row in range(3)]
    assert (small[0].mimetype, Image.open(io.BytesIO(small[0].data)).size) == ("image/jpeg", (320, 160))
    assert np.array(Image.open(io.BytesIO(small[1].data))).tolist() == [[0, 255]]
    assert small[2].status_code == 422


def test_damage_hides_only_what_it_took(path):
    support.write(path, 6, shard_rows=2)
    first, _, last = (path / fragment.entry.path for fragment in catalog_of(rf.open(path)).catalog)
    support.flip(first, b"blob-000001")
    get = client(path).get
    assert (rows(get("/")), get("/").text.count("Damaged")) == (list(range(6)), 1)
    assert all(text in get("/?record=1").text for text in ("fails its checksum", "note 1"))
    last.unlink()
    last.with_suffix(".db").unlink()
    page = client(path).get("/").text
    assert (page.count('class="badge"'), "note 3" in page, "No histograms" in page) == (3, True, True)


def test_an_empty_dataset(path):
    assert "has no rows" in client(support.write(path, 0)).get("/").text


def test_on_all_addresses_it_answers_to_numbers_but_not_to_foreign_names(path):
    get = client(support.write(path, 1), "0.0.0.0").get  # no socket is opened
    hosts = {"192.0.2.1:80": 200, "[::1]:80": 200, "localhost": 200, "other.example": 400}
    assert {host: get("/", headers={"Host": host}).status_code for host in hosts} == hosts
