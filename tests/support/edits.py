"""A dataset that has had every kind of edit, and the rows that it must give."""

import numpy as np

import recordfmt as rf
import support


def edited(path, rows=40, **options):
    """Write and edit a dataset of `support.record`s, and return its records by row id.

    It ends with deleted rows, side files, patches, a renamed and a dropped field, and rows appended after all that.
    `options` are those of `rf.Writer`.
    """
    options = {"shard_rows": 10, "index": ["id", "note", "tokens"], **options}
    where = {"storage_options": options.get("storage_options")}
    support.write(path, rows, **options)
    model = {i: support.record(i) | {"score": i / 4, "words": [f"w{i % 3}"] if i % 2 else None} for i in range(rows)}
    ds = rf.open(path, **where)
    ds = rf.delete(ds[3::7])
    model = {i: record for i, record in model.items() if i % 7 != 3}
    ds = rf.add_fields(ds, {"score": np.array([record["score"] for record in model.values()], np.float32)})
    odd = ds.subset(ds.row_ids() % 2 == 1)
    ds = rf.add_fields(odd, {"words": [model[i]["words"] for i in odd.row_ids()]}, compression="zstd")
    for picked, values in [(slice(8), {"note": "dense"}), (slice(5, None, 9), {"note": "sparse", "score": -1.0})]:
        view = ds[picked]
        ds = rf.update(view, values)
        for i in view.row_ids().tolist():
            model[i] |= values
    ds = rf.rename_fields(rf.drop_fields(ds, "blob"), {"note": "remark"})
    appended = {i: support.record(i) | {"score": 0.5, "words": []} for i in range(rows, rows + 5)}
    model = {
        i: {"remark" if name == "note" else name: value for name, value in record.items() if name != "blob"}
        for i, record in (model | appended).items()
    }
    rf.write(path, [model[i] for i in appended], mode="append", **where)
    return model


def check(dataset, model):
    """Assert that every way of reading a dataset gives the records of a dict by row id."""
    expected = list(model.values())
    assert dataset.row_ids().tolist() == list(model)
    support.assert_same(list(dataset), expected)
    order = np.random.default_rng(0).permutation(len(expected))
    shuffled = [expected[at] for at in order]
    support.assert_same(support.records_of(dataset.take(order), dataset.schema), shuffled)
    support.assert_same(list(dataset.__getitems__(order)), shuffled)
    support.assert_same(dataset.map(dict).__getitems__(order)[:], shuffled)
    for name in dataset.schema:
        support.assert_same(list(dataset.select(name)), [{name: record[name]} for record in expected])
