"""Converting what TensorFlow and MindSpore write."""

import numpy as np
import pytest
from support import assert_same, run
from support.sources import converted, refused

pytestmark = pytest.mark.once

TENSORFLOW = """
    import tensorflow as tf

    def example(i):
        message = tf.train.Example()
        feature = message.features.feature
        feature["id"].int64_list.value.append(i)
        feature["ids"].int64_list.value.extend([-(2**63), 2**63 - 1, -1, 300][: i % 5])
        feature["image/filename"].bytes_list.value.append(f"é{i}".encode())
        feature["xy"].float_list.value.extend([i, 0.1])
        if i % 2:
            feature["odd"].bytes_list.value.append(bytes([i]) * 200)
        return message.SerializeToString()

    for name, compression in [("plain", ""), ("packed", "GZIP")]:
        with tf.io.TFRecordWriter(f"{sys.argv[1]}/{name}", compression) as writer:
            for i in range(20):
                writer.write(example(i))
    sequence = tf.train.SequenceExample()
    sequence.context.feature["id"].int64_list.value.append(1)
    sequence.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(1)
    with tf.io.TFRecordWriter(f"{sys.argv[1]}/sequence") as writer:
        writer.write(sequence.SerializeToString())
"""
MINDSPORE = """
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(f"{sys.argv[1]}/train.mindrecord", shard_num=12)
    writer.set_header_size(1 << 15)
    writer.set_page_size(1 << 15)
    schema = {"id": {"type": "int32"}, "name": {"type": "string"}, "data": {"type": "bytes"}}
    schema |= {"ids": {"type": "int64", "shape": [-1, 2]}, "one": {"type": "float32", "shape": []}}
    writer.add_schema(schema, "made for a test")
    writer.add_index(["name"])
    for start in range(0, 600, 100):
        writer.write_raw_data([
            {"id": i, "name": f"é{i}", "data": b"%04d" % i * 500, "ids": np.array([[-i, i**6], [i, -(i**3)]]),
             "one": np.array(i / 4, "f4")}
            for i in range(start, start + 100)
        ])
    writer.commit()
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")


def test_tensorflow(tmp_path, path):
    run(TENSORFLOW, tmp_path)
    expected = [
        {
            "id": i,
            "ids": np.array([-(2**63), 2**63 - 1, -1, 300])[: i % 5],
            "image/filename": f"é{i}",
            "odd": bytes([i]) * 200 if i % 2 else None,
            "xy": np.array([i, 0.1], "f4"),
        }
        for i in range(20)
    ]
    rows, _ = converted([tmp_path / "plain", tmp_path / "packed"], path, schema={"image/filename": "string"})
    assert_same(rows, 2 * expected)
    refused(tmp_path / "sequence", path, "SequenceExample")


def test_mindspore(tmp_path, path):
    run(MINDSPORE, tmp_path)
    rows, _ = converted(tmp_path / "train.mindrecord07", path)
    expected = [
        {"data": b"%04d" % i * 500, "id": i, "ids": np.array([[-i, i**6], [i, -(i**3)]]), "name": f"é{i}", "one": i / 4}
        for i in range(600)
    ]
    assert_same(sorted(rows, key=lambda row: row["id"]), expected)
