"""Write tests/convert/data/array_samples.tar.xz: small made-up datasets, each written by its format's own tool.

    python tools/make_array_samples.py

The tools are too heavy for the test environment. Install them into another one that has torch:

    pip install --no-deps mosaicml-streaming==0.13.0 megatron-core==0.16.1
    pip install Brotli catalogue python-snappy xxhash zstd pandas tables anndata hdf5storage hdf5plugin keras

What the libraries' own readers give for the MDS and Megatron samples is saved beside them, for the tests to compare.
"""

import io
import json
import os
import tarfile
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
from benchmarks.contenders.byte_stores import import_mosaic
from PIL import Image

TARGET = Path(__file__).parents[1] / "tests/convert/data/array_samples.tar.xz"
SCALARS = [
    f"{kind}{bits}" for kind in ("uint", "int", "float") for bits in (8, 16, 32, 64) if (kind, bits) != ("float", 8)
]


def jsonable(value):
    """Return a value that a reader gave in a form that JSON holds, with an image as its pixels."""
    if isinstance(value, list):
        return [jsonable(item) for item in value]
    if isinstance(value, Image.Image | np.ndarray | np.generic):
        return np.asarray(value).tolist()
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, Decimal) else value


def every_encoding(n):
    """Return a value for each of MDS's encodings."""
    image = Image.fromarray(np.arange(18 * (n + 1), dtype="u1").reshape(2, -1, 3))
    image.save(jpeg := io.BytesIO(), "JPEG")
    return {
        "bytes": bytes([255, n] * n),
        "str": "é" * n,
        "int": -(2**62) + n,
        **{name: n + (0.5 if "float" in name else 100) for name in SCALARS},
        "str_int": 10**n,
        "str_float": n / 3,
        "str_decimal": Decimal(f"{n}.10"),
        "json": {"n": n, "tags": ["a"] * n},
        "ndarray": np.arange(2 * n + 2, dtype=("u1", "i2", "i1")[n]).reshape(-1, 2),
        "ndarray:uint16": np.arange(1 + 150 * n, dtype="u2"),
        "ndarray:float32:2,3": np.full((2, 3), n / 4, "f4"),
        **dict.fromkeys(("pil", "jpeg", "png"), image),
        **dict.fromkeys(("list[pil]", "list[jpeg]", "list[png]"), [image] * n),
        "jpeg_array": [jpeg.getvalue()] * (n + 1),
    }


def write_mds():
    formats = import_mosaic("format")

    def write(folder, columns, rows, writer=formats.MDSWriter, **options):
        with writer(out=f"mds/{folder}", columns=columns, **options) as out:
            for row in rows:
                out.write(row)

    def texts(folder, numbers, **options):
        write(folder, {"id": "int", "text": "str"}, [{"id": n, "text": f"{n:100}"} for n in numbers], **options)

    write("encodings", {name: name for name in every_encoding(0)}, map(every_encoding, range(3)))
    (shard,) = json.loads(Path("mds/encodings/index.json").read_text())["shards"]
    reader = formats.reader_from_json("mds/encodings", None, shard)
    rows = [{name: jsonable(value) for name, value in reader[n].items()} for n in range(3)]
    Path("mds/encodings.json").write_text(json.dumps(rows))

    for compression in ("zstd:7", "gz", "bz2", "br", "snappy"):
        texts(
            compression.partition(":")[0], range(5), compression=compression, hashes=["sha1", "xxh64"], size_limit=600
        )
    texts("plain", range(5), hashes=["xxh3_64"], size_limit=600)
    texts("splits/train", range(3))
    texts("splits/val", range(3, 5))
    for worker in range(11):
        texts(f"workers/{worker}", [worker])
    indexes = [os.path.abspath(f"mds/workers/{worker}/index.json") for worker in range(11)]
    import_mosaic("util").merge_index(indexes, "mds/workers", keep_local=True)
    columns = {"object": "pkl", "tokens": "bytes", "ids": "json", "big": "str_int"}
    row = {"object": {"a": 1}, "tokens": np.array([1, 2], "<i8").tobytes(), "ids": [1, 2], "big": 10**30}
    write("opaque", columns, [row])
    write("differ/0", {"x": "uint8", "a": "str"}, [{"x": 1, "a": "a"}])
    write("differ/1", {"x": "int16"}, [{"x": -1}])
    write("json_writer", {"id": "int"}, [{"id": 1}], writer=formats.JSONWriter)


def write_megatron():
    import torch
    from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder

    read = {}

    def write(prefix, documents, dtype=np.uint16, multimodal=False, ends_documents=True):
        Path("megatron", prefix).parent.mkdir(parents=True, exist_ok=True)
        builder = IndexedDatasetBuilder(f"megatron/{prefix}.bin", dtype, multimodal)
        for document in documents:
            for mode, sequence in enumerate(document):
                builder.add_item(torch.tensor(sequence), mode)
            if ends_documents:
                builder.end_document()
        builder.finalize(f"megatron/{prefix}.idx")
        if ends_documents:
            dataset = IndexedDataset(f"megatron/{prefix}", multimodal, mmap=False)
            sequences = [(dataset[n][0] if multimodal else dataset[n]).tolist() for n in range(len(dataset))]
            ends = dataset.document_indices.tolist()
            read[prefix] = [sequences[ends[n] : ends[n + 1]] for n in range(len(ends) - 1)]

    # The first two tokens make the bytes that an IDX file starts with.
    write("plain/corpus_text_document", [[[0, 264, 65535]], [], [[7]], [[8, 9]]])
    for dtype in (np.uint8, np.int8, np.int16, np.int32, np.int64, np.float32, np.float64):
        write(f"dtypes/{dtype.__name__}", [[[1, 2, 3]], [[100]]], dtype)
    write("sentences/corpus_text_sentence", [[[1, 2], [3]], [[4]]], np.int32)
    write("modes/corpus", [[[1, 2], [3]], [[4]]], multimodal=True)
    write("unended/corpus", [[[1, 2], [3]]], ends_documents=False)
    write("keys/chat_text_document", [[[1, 2]], [[3]]])
    write("keys/chat_label_document", [[[-100, 2]], [[3]]], np.int32)
    Path("megatron/read.json").write_text(json.dumps(read))


def write_hdf5():
    os.environ["KERAS_BACKEND"] = "torch"
    import anndata
    import h5py
    import hdf5plugin
    import hdf5storage
    import keras
    import pandas as pd
    import tables

    Path("hdf5").mkdir()
    frame = pd.DataFrame({"a": [1, 2], "s": ["x", "y"]})
    frame.to_hdf("hdf5/pandas_fixed.h5", key="frame")
    frame.to_hdf("hdf5/pandas_table.h5", key="frame", format="table")
    anndata.AnnData(np.zeros((3, 2))).write_h5ad("hdf5/cells.h5ad")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.save("hdf5/keras.h5")
    model.save_weights("hdf5/keras.weights.h5")
    with h5py.File("hdf5/zstd.h5", "w") as file:
        file.create_dataset("x", data=np.zeros((2, 500), "u1"), **hdf5plugin.Zstd())
    with tables.open_file("hdf5/pytables.h5", "w") as file:
        rows = np.array([(1, True, b"ab"), (2, False, b"c")], [("id", "i4"), ("ok", "?"), ("name", "S3")])
        file.create_table("/", "table", rows).cols.id.create_index()
        file.create_array("/", "flag", np.array([False, True]))
        file.create_earray("/", "grown", tables.Int8Atom(), (3, 0)).append(np.arange(6).reshape(3, 2))
        for name, atom, value in [("objects", tables.ObjectAtom(), {}), ("text", tables.VLUnicodeAtom(), "é")]:
            array = file.create_vlarray("/", name, atom)
            array.append(value)
            array.append(value)
    variables = {
        "X": np.arange(6.0).reshape(3, 2),
        "images": np.arange(24, dtype="u1").reshape(2, 4, 3),
        "ok": np.array([[True], [False], [True]]),
        "y": np.array([[7, 8, 9]]),
        "z": np.array([[1j], [2], [3]]),
        "title": "hé",
        "rate": 100.0,
        "nothing": np.zeros((0, 3)),
        "cells": np.array([1, "a", 2], object),
    }
    hdf5storage.savemat("hdf5/matlab.mat", variables, store_python_metadata=False)


def without_owner(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tarfile.open(TARGET, "w:xz") as tar, tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_mds()
        write_megatron()
        write_hdf5()
        for name in sorted(os.listdir()):
            tar.add(name, filter=without_owner)
