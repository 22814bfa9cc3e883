"""`Dataset.pack`: its arguments, several fields, maps, views of packs, and mistakes."""

import collections

import numpy as np
import pytest
from support import packs

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.index.lengths import LengthReader

LENGTHS = [3, 0, 9, 2, None, 5, 1, 4, 30, 6]
methods = pytest.mark.parametrize("method", ["concat", "best_fit"])


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return packs.write(tmp_path_factory.mktemp("documents"), LENGTHS, shard_rows=4)


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    path = tmp_path_factory.mktemp("chats")
    schema = {
        "tokens": "uint16[-1]",
        "labels": "int32[-1]",
        "weights": "bfloat16[-1]",
        "features": "float32[-1,2]",
        "short": "int8[-1]",
        "fixed": "int8[3]",
        "grid": "int8[-1,-1]",
        "text": "string",
    }
    records = (
        {
            "tokens": tokens,
            "labels": [-100, *tokens[1:]],
            "weights": [0.5] * len(tokens),
            "features": [[token, -token] for token in tokens],
            "short": tokens[:2],
            "fixed": [tokens[0]] * 3,
            "grid": [[1]],
            "text": "",
        }
        for tokens in ([1, 2], [3, 4, 5], [6])
    )
    rf.write(path, records, schema)
    return rf.open(path)


def lists(batch):
    return {name: column.tolist() for name, column in batch.items()}


def test_aligned_fields_keep_their_types_and_get_their_own_separator_and_padding(chats):
    packed = chats.pack(["tokens", "labels", "weights", "features"], 5, separator=9, pad={"labels": -100})
    assert packed.schema == {
        "tokens": "uint16[5]",
        "labels": "int32[5]",
        "weights": "bfloat16[5]",
        "features": "float32[5,2]",
        "position_ids": "int32[5]",
        "segment_ids": "int32[5]",
    }
    assert lists(packed.take([0, 1])) == {
        "tokens": [[1, 2, 9, 3, 4], [5, 9, 6, 9, 0]],
        "labels": [[-100, 2, 9, -100, 4], [5, 9, -100, 9, -100]],
        "weights": [[0.5, 0.5, 0, 0.5, 0.5], [0.5, 0, 0.5, 0, 0]],
        "features": [[[1, -1], [2, -2], [0, 0], [3, -3], [4, -4]], [[5, -5], [0, 0], [6, -6], [0, 0], [0, 0]]],
        "position_ids": [[0, 1, 2, 0, 1], [0, 1, 0, 1, 0]],
        "segment_ids": [[1, 1, 1, 2, 2], [1, 1, 2, 2, 0]],
    }
    named = chats.pack(["tokens", "weights", "labels"], 5, separator={"tokens": 9, "weights": 1}, pad={"labels": -1})
    assert lists(named.select(["labels", "weights"])[0]) == {
        "labels": [-100, 2, 9, -100, 4],
        "weights": [0.5, 0.5, 1, 0.5, 0.5],
    }


@pytest.mark.parametrize("tokens", ["input_ids", "ids"])
@pytest.mark.parametrize("order", [list, reversed, set])
def test_tokens_and_masks_get_the_right_separator_and_padding_in_any_order(path, tokens, order):
    record = {tokens: [5, 6], "labels": [-100, 6], "attention_mask": [True, True], "assistant_masks": [0, 1]}
    rf.write(path, [record])
    assert lists(rf.open(path).pack(order(record), 4, separator=9, pad=7).select(list(record))[0]) == {
        tokens: [5, 6, 9, 7],
        "labels": [-100, 6, 9, 7],
        "attention_mask": [True, True, True, False],
        "assistant_masks": [0, 1, 1, 0],
    }
    named = rf.open(path).pack(order(record), 4, separator={tokens: 9, "assistant_masks": 0})[0]
    assert (named["attention_mask"][2], named["assistant_masks"][2]) == (True, 0)


def test_the_field_of_tokens_is_known_by_its_name_and_a_set_has_a_fixed_order(chats):
    row = chats.pack(["weights", "tokens"], 3, separator=9)[0]
    assert (row["weights"][2], row["tokens"][2]) == (0, 9)
    names = ["features", "labels", "tokens", "weights"]
    assert list(chats.pack(set(names), 3).schema)[:4] == names


def test_a_field_of_fixed_length(chats):
    assert chats.pack("fixed", 5).take([0, 1])["fixed"].tolist() == [[1, 1, 1, 3, 3], [3, 6, 6, 6, 0]]


@methods
def test_views_of_packs(ds, method):
    packed = ds.pack("tokens", 8, method)
    rows = packs.expected_rows([row["tokens"] for row in ds], 8, method)
    assert packs.rows_in(packed[1::2].take([1, 0])) == [rows[3], rows[1]]
    assert sorted(packs.rows_in(packed.shuffle(1).take(range(len(packed))))) == sorted(rows)
    assert packs.rows_in(packed.shard(3, 1).take([0, 1])) == [rows[1], rows[4]]
    assert lists(packed.select("segment_ids")[2]) == {"segment_ids": rows[2][2]}
    assert packed.map(lambda row: {"n": (row["segment_ids"] > 0).sum()})[0]["n"] == np.count_nonzero(rows[0][2])
    assert sum(map(len, packed.split([0.5, 0.5]))) == len(packed)


@methods
def test_packs_can_be_written(ds, path, method):
    packed = ds.pack("tokens", 8, method)
    rf.write(path, packed)
    assert rf.open(path).schema == packed.schema
    assert lists(rf.open(path).take(range(len(packed)))) == lists(packed.take(range(len(packed))))


@pytest.mark.parametrize("other", [{"separator": 2}, {"separator": 1, "pad": 3}])
def test_writing_packs_does_not_resume_with_another_separator_or_padding(ds, path, other):
    broken = {8}

    def fragile(row):
        if row["id"] in broken:
            raise KeyboardInterrupt
        return row

    def write(**options):
        rf.write(path, ds.map(fragile, ds.schema).pack("tokens", 4, **options), resume=True, shard_rows=1, batch_size=1)

    with pytest.raises(KeyboardInterrupt):
        write(separator=1)
    broken.clear()
    with pytest.raises(rf.Error, match="whose view had the packing"):
        write(**other)
    write(separator=np.int32(1))
    assert list(map(lists, rf.open(path))) == list(map(lists, ds.pack("tokens", 4, separator=1)))


@methods
def test_edited_data_and_lists_of_datasets(tmp_path, method):
    first, second = packs.write(tmp_path / "a", LENGTHS, shard_rows=4), packs.write(tmp_path / "b", [7, 2, 11], 50)
    first = rf.delete(rf.update(first.subset([2]), {"tokens": [[5, 6]]}).subset([0]))
    both = rf.open([tmp_path / "a", tmp_path / "b"]).where("id != 5")
    for view in (first, both, rf.Loader([first[2:], second], 1).dataset):
        packed = view.pack("tokens", 8, method, separator=-1)
        expected = packs.expected_rows([row["tokens"] for row in view], 8, method, separator=-1)
        assert packs.rows_in(packed.take(range(len(packed)))) == expected


def test_a_small_view_of_many_rows_and_lengths_beyond_16_bits(path):
    ds = packs.write(path, [1] * 100 + [None, 70_000])
    assert len(ds[-2:].pack("tokens", 1000)) == 70
    assert len(ds.pack("tokens", 100, separator=0)) == 703


@pytest.mark.parametrize("batch_size", [1, 3])
def test_reading_in_order_reads_each_document_once(ds, batch_size):
    reads = collections.Counter()

    def counted(row):
        reads[row["id"]] += 1
        return row

    list(rf.Loader(ds.map(counted, ds.schema).pack("tokens", 4), batch_size))
    assert reads == {number: 1 for number, length in enumerate(LENGTHS) if length}


@methods
def test_a_map_may_add_aligned_fields_with_no_schema(chats, method):
    labelled = chats.map(lambda row: {"mask": [1, *[0] * (len(row["tokens"]) - 1)], "tokens": row["tokens"] + 1})
    row = labelled.pack(["mask", "tokens"], 7, method)[0]
    assert sorted(row["tokens"][row["mask"] == 1]) == [2, 4, 7]
    assert row["tokens"].dtype == np.uint16


@methods
def test_the_pieces_of_a_document_get_the_same_random_numbers_within_an_epoch(ds, method):
    def shifted(row, rng):
        return {"tokens": row["tokens"] + 10**6 * int(rng.integers(2000))}

    loader = rf.Loader(ds[8:9].random_map(shifted, {"tokens": "int32[-1]"}).pack("tokens", 4, method), 3, shuffle=True)
    first, second = ({token // 10**6 for token in packs.tokens_in(loader)} for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second
    sources = [
        view.random_map(shifted, {"tokens": "int32[-1]"}).pack("tokens", 4, method) for view in (ds[8:9], ds[9:])
    ]
    assert len({token // 10**6 for token in packs.tokens_in(rf.Loader(sources, 3))}) == 2


@methods
@pytest.mark.parametrize("change", [lambda tokens: tokens[1:], lambda tokens: np.append(tokens, 1)])
def test_a_map_that_changes_lengths_is_refused(ds, method, change):
    packed = ds[5:].map(lambda row: {"tokens": change(row["tokens"])}).pack("tokens", 8, method)
    with pytest.raises(rf.SchemaError, match=r"a map has changed the length of field 'tokens' in row 0 \(row id 5\)"):
        packed[0]


def test_a_map_with_no_schema_must_keep_to_the_stored_type(chats):
    packed = chats.map(lambda row: {"tokens": [70_000] * len(row["tokens"])}).pack("tokens", 8)
    with pytest.raises(rf.SchemaError, match=r"map_before_pack for row 0: field 'tokens': expected uint16"):
        packed[0]


def test_a_map_whose_first_results_show_no_type_needs_a_schema(chats):
    with pytest.raises(rf.SchemaError, match="the map before pack needs a schema: cannot infer the type of field 'm'"):
        chats.map(lambda row: row | {"m": None}).pack(["tokens", "m"], 8)


def test_a_map_that_misaligns_fields_is_refused(chats):
    packed = chats.map(lambda row: row | {"labels": row["labels"][:2]}).pack(["tokens", "labels"], 8)
    with pytest.raises(rf.SchemaError, match="row 1 has 3 tokens in field 'tokens' and 2 tokens in field 'labels'"):
        packed[0]


@methods
def test_a_wrong_length_in_the_index_loses_no_token_silently(ds, method, monkeypatch):
    monkeypatch.setattr(LengthReader, "take", lambda self, rows: np.full(len(rows), 2))
    with pytest.raises(rf.CorruptError, match="the index has a wrong length of field 'tokens'"):
        ds[5:].pack("tokens", 8, method)[0]


def test_an_excerpt_reads_its_own_rows(ds):
    node = plan_of(ds.subset([8, 2, 5, 9]).pack("tokens", 8, "best_fit")[2:])
    assert lists(node.excerpt(np.array([1])).record(1)) == lists(node.record(1))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("token", 8), {}, "did you mean 'tokens'"),
        (("text", 8), {}, "'text' of type string cannot be packed.*tokenise"),
        (("grid", 8), {}, "cannot be packed"),
        (([], 8), {}, "a field's name or a list"),
        ((8, "tokens"), {}, "a field's name or a list"),
        ((["tokens", "tokens"], 8), {}, "distinct names"),
        ((["tokens", "position_ids"], 8), {}, "makes the field 'position_ids' itself"),
        ((["tokens", "short"], 8), {}, "row 1 has 3 tokens in field 'tokens' and 2 tokens in field 'short'"),
        (("tokens", 0), {}, "length must be at least 1"),
        (("tokens", 2**40), {}, "length must be at most"),
        (("tokens", 8), {"method": "first_fit"}, "method must be one of"),
        (("tokens", 8), {"long": "drop"}, "long must be one of"),
        (("tokens", 3), {"long": "error", "separator": 0}, "row 1 has 4 tokens in field 'tokens' with its separator"),
        (("tokens", 8), {"pad": -100}, "'tokens' of type uint16.* cannot hold its pad"),
        (("tokens", 8), {"pad": None}, "cannot hold its pad"),
        (("tokens", 8), {"separator": 70_000}, "cannot hold its separator"),
        (("tokens", 8), {"separator": [1, 2]}, "cannot hold its separator"),
        (("tokens", 8), {"separator": "<eos>"}, "cannot hold its separator.*such as a token's id"),
        (("tokens", 8), {"separator": {}}, "for no separator, pass None"),
        (("tokens", 8), {"pad": {"labels": -100}}, "pad names 'labels', which is not among"),
    ],
)
def test_mistakes_in_the_arguments(chats, arguments, options, message):
    with pytest.raises(rf.Error, match=message):
        chats.pack(*arguments, **options)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda packed: packed.row_ids(), "has several documents"),
        (lambda packed: packed.where(id=1), "before pack"),
        (lambda packed: packed.counts("id"), "before pack"),
        (lambda packed: packed.lengths("tokens"), "before pack"),
        (lambda packed: packed.select("id"), "no field 'id'"),
        (lambda packed: packed.pack("tokens", 4), "not of packs"),
        (lambda packed: packed.windows(2), "not packed ones"),
        (lambda packed: rf.delete(packed), "not on packs"),
    ],
)
def test_what_needs_single_documents_is_refused(ds, use, message):
    with pytest.raises(rf.Error, match=message):
        use(ds.pack("tokens", 8))


def test_tokens_that_are_not_stored_are_refused(chats):
    with pytest.raises(rf.SchemaError, match="'ids' is not stored as an array; store what a map"):
        chats.map(lambda row: {"ids": [1, 2]}).pack("ids", 8)


@methods
def test_a_layout_is_worked_out_once_for_the_machine_and_for_each_setting(ds, method, monkeypatch):
    views = [ds, ds.shuffle(1), ds.shuffle(2)]
    settings = [{"length": 8}, {"length": 9}, {"length": 8, "separator": 1}, {"length": 8, "long": "cut"}]

    def all_rows():
        return [[lists(row) for row in view.pack("tokens", method=method, **one)] for view in views for one in settings]

    in_memory = all_rows()
    monkeypatch.setattr("recordfmt.cache.LEAST_ROWS", 0)
    assert all_rows() == in_memory
    monkeypatch.delattr(LengthReader, "take")
    assert all_rows() == in_memory
