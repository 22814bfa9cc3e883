"""`Dataset.search` as a view, what it costs, and the commands."""

import json
import pickle

import pytest
from support import command
from support.memory import peak_bytes

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.description import describe_view, make_view
from recordfmt.dataset.plan.concat import Concat
from recordfmt.errors import ArgumentError
from recordfmt.index import connections
from recordfmt.index.search import files

pytestmark = pytest.mark.once
SCHEMA = {"n": "int64", "text": "string?", "title": "string"}
RECORDS = [(n, None if n == 6 else f"{'zebra' if n % 3 == 0 else 'lion'} only{n}", f"t{n % 2}") for n in range(40)]
ZEBRAS = [n for n in range(0, 40, 3) if n != 6]


@pytest.fixture(scope="module")
def animals(tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "data"
    rf.write(path, RECORDS, SCHEMA, search=iter(["text"]), shard_rows=4, compression="zstd")
    return path


def numbers(view):
    return [record["n"] for record in view]


def test_it_composes_with_other_views_and_keeps_their_order(animals):
    ds = rf.open(animals)
    listed = rf.Dataset(Concat([plan_of(ds[9:]), plan_of(rf.open(animals)[:4])]))
    late = [n for n in ZEBRAS if n > 20]
    assert numbers(ds.search("text", "zebra").where("n > 20")) == late
    assert numbers(ds.where("n > 20").select("n").search("text", "zebra")) == late
    assert numbers(ds.search("text", "zebra").search("text", "only3*")) == [3, 30, 33, 36, 39]
    for view in (ds.shuffle(1), ds[::-2], ds.subset([3, 3, 1, 0]), rf.open([animals] * 2), listed):
        assert numbers(view.search("text", "zebra")) == [n for n in numbers(view) if n in ZEBRAS]
    assert [one["n"].tolist() for one in ds[:6].select("n").windows(2).search("text", "lion")] == [[1, 2], [4, 5]]


def test_it_pickles_and_is_described(animals):
    view = rf.open(animals).shuffle(2).search("text", "zebra")
    assert numbers(pickle.loads(pickle.dumps(view))) == numbers(view)
    described = json.loads(json.dumps(describe_view(plan_of(view))))
    again = make_view(described, iter(plan_of(view).properties.snapshots))
    assert plan_of(again).identity() == plan_of(view).identity()


def test_a_loader_goes_on_with_the_matches_of_changed_data(path):
    rf.write(path, RECORDS, SCHEMA, search="text")
    loader = rf.Loader(rf.open(path).search("text", "zebra").select("n"), batch_size=2)
    seen = next(iter(loader))["n"].tolist()
    changed = rf.delete(rf.open(path).where(n=[n for n in ZEBRAS if n not in seen][:1]))
    later = rf.Loader(changed.search("text", "zebra").select("n"), batch_size=2)
    later.load_state_dict(loader.state_dict(), changed="continue")
    assert sorted(seen + [n for batch in later for n in batch["n"].tolist()]) == numbers(
        changed.search("text", "zebra")
    )


def test_it_warns_if_a_map_changes_the_field(animals):
    with pytest.warns(RuntimeWarning, match="a map changes the value of field 'text'"):
        assert numbers(rf.open(animals).map(lambda one: one | {"text": ""}).search("text", "zebra")) == ZEBRAS


def test_a_field_with_no_search_files_is_scanned_with_a_warning_whether_or_not_the_cache_has_it(animals):
    for _ in range(2):
        ds = rf.open(animals)
        with pytest.warns(RuntimeWarning, match=f"recordfmt reindex {animals} --search text --search title"):
            assert numbers(ds.search("title", "t1")) == list(range(1, 40, 2))
        assert len(ds.search("title", "t0")) == 20
    assert numbers(rf.open(min(animals.glob("*.rec"))).search("text", "zebra")) == [0, 3]


def test_a_path_is_refused_as_such(path):
    with pytest.raises(rf.SchemaError, match=r"the path 'meta\.title' cannot be searched"):
        rf.write(path, [{"meta": {"title": "zebra"}}], search=["meta.title"])
    rf.write(path, [{"meta": {"title": "zebra"}}])
    with pytest.raises(rf.SchemaError, match=r"the path 'meta\.title' cannot be searched"):
        rf.open(path).search("meta.title", "zebra")


def test_mistakes_are_named(animals, path):
    ds = rf.open(animals)
    with pytest.raises(rf.SchemaError, match="'n' of type int64 cannot be searched"):
        ds.search("n", "1")
    with pytest.raises(rf.SchemaError, match="did you mean 'text'"):
        ds.search("txet", "1")
    with pytest.raises(TypeError, match="a string of words"):
        ds.search("text", ["zebra"])
    for wrong in (["n"], "absent", 7, [["text"]]):
        with pytest.raises(rf.Error):
            rf.Writer(path, SCHEMA, search=wrong)
    assert not path.exists()
    with pytest.raises(ArgumentError, match=r"searchable fields \['text'\], not \['title'\].*reindex --search"):
        rf.Writer(animals, mode="append", search="title")


def test_a_rare_word_or_a_small_view_opens_only_its_own_file(animals, monkeypatch):
    rf.open(animals).search("text", "lion")
    asked, ask = [], connections.ask
    monkeypatch.setattr(connections, "ask", lambda owner, files, *rest: asked.append(files) or ask(owner, files, *rest))
    assert numbers(rf.open(animals).search("text", "lion only17")) == [17]
    assert numbers(rf.open(animals)[8:10].search("text", "z*")) == [9]
    assert len(asked) == 2


@pytest.mark.parametrize("query", ["a", "a*"])
def test_many_matches_are_fetched_in_pieces(path, monkeypatch, query):
    with rf.Writer(path, {"text": "string"}, search="text") as writer:
        writer.write_batch({"text": ["a", "a", "b"] * 20_000})
    monkeypatch.setattr(files, "_MATCHES_AT_ONCE", 1000)
    ds = rf.open(path)
    assert ds.search("text", query).row_ids().tolist() == [row for row in range(60_000) if row % 3 < 2]
    assert peak_bytes(lambda: ds.search("text", query)) < 16 * len(ds)


def test_the_commands(path, tmp_path):
    (tmp_path / "in.csv").write_text("n,text\n0,a lion\n1,Zèbre rayé\n2,un zèbre\n")
    (tmp_path / "more.csv").write_text("n,note\n0,big cat\n")
    command("convert", tmp_path / "in.csv", path, "--search", "text")
    command("add-fields", path, tmp_path / "more.csv", "--on", "n", "--search", "note")
    assert "searchable: text, note" in command("info", path)
    shown = command("search", path, "text", "zebre", "-n", 1)
    assert "Zèbre rayé" in shown and "un zèbre" not in shown and shown.endswith("Found 2 of 3 rows.\n")
    assert json.loads(command("search", path, "text", "zebre", "--where", "n > 1", "-c", "n", "--json")) == {"n": 2}
    assert json.loads(command("search", path, "note", "cat", "big", "--json"))["n"] == 0
    assert "cannot be searched" in command("search", path, "n", "1", status=1)
    command("reindex", path, "--search", "note")
    assert json.loads(command("info", path, "--json"))["search"] == ["note"]
