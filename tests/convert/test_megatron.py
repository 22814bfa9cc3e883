"""Converting the .bin and .idx files that Megatron's IndexedDatasetBuilder wrote."""

import json
import shutil
import struct
from itertools import chain

import numpy as np
import pytest
from support import array_samples
from support.sources import converted, refusals_of_damage, refused

from recordfmt.convert.formats.megatron import MegatronSource, token_file

pytestmark = pytest.mark.once

PLAIN = "plain/corpus_text_document"
DOCUMENTS = [[0, 264, 65535], [], [7], [8, 9]]


@pytest.fixture
def megatron(tmp_path):
    return array_samples.unpack("megatron", tmp_path)


def tokens(source, path, **options):
    return [row["tokens"].tolist() for row in converted(source, path, **options)[0]]


def copy(megatron, prefix, new_prefix):
    (megatron / new_prefix).parent.mkdir(exist_ok=True)
    for suffix in (".bin", ".idx"):
        shutil.copy(megatron / f"{prefix}{suffix}", megatron / f"{new_prefix}{suffix}")


@pytest.mark.parametrize("entries_per_read", [1, 1 << 16])
def test_documents_equal_the_library_s_reading(megatron, path, monkeypatch, entries_per_read):
    monkeypatch.setattr(token_file, "_ENTRIES_PER_READ", entries_per_read)
    for prefix, documents in json.loads((megatron / "read.json").read_text()).items():
        rows, outcome = converted(megatron / f"{prefix}.idx", path)
        assert [row["tokens"].tolist() for row in rows] == [list(chain(*document)) for document in documents]
        if prefix.startswith("dtypes/"):
            assert outcome.schema == {"tokens": f"{prefix.removeprefix('dtypes/')}[-1]"}


def test_either_file_or_the_folder(megatron, path):
    pair = [megatron / f"{PLAIN}.bin", megatron / f"{PLAIN}.idx"]
    for source in (*pair, pair, megatron / "plain"):
        assert tokens(source, path) == DOCUMENTS


def test_sentences_and_modes(megatron, path):
    rows, outcome = converted(megatron / "modes", path)
    assert [[values.tolist() for values in row.values()] for row in rows] == [
        [[1, 2, 3], [2, 1], [0, 1]],
        [[4], [1], [0]],
    ]
    assert list(outcome.schema) == ["tokens", "sequence_lengths", "sequence_modes"]
    assert list(converted(megatron / "sentences", path)[1].schema) == ["tokens", "sequence_lengths"]
    assert tokens(megatron / "unended", path) == [[1, 2], [3]]


def test_prefixes_and_splits(megatron, path):
    for source, name in [("uint8", "valid_0"), ("int32", "train_10"), ("int8", "train_2")]:
        copy(megatron, f"dtypes/{source}", f"in/{name}_text_document")
    rows, outcome = converted(megatron / "in", path)
    assert outcome.schema == {"tokens": "int32[-1]", "split": "string"} and not outcome.warnings
    assert [row["split"] for row in rows] == ["train"] * 4 + ["valid"] * 2
    assert "train_2_text_document, train_10_text_document" in outcome.notes[0]


def test_keys_are_fields(megatron, path):
    rows, _ = converted(megatron / "keys", path)
    assert [{key: value.tolist() for key, value in row.items()} for row in rows] == [
        {"label": [-100, 2], "text": [1, 2]},
        {"label": [3], "text": [3]},
    ]


def test_a_merged_file_beside_its_parts(megatron, path):
    (megatron / "in").mkdir()
    for name, count in [("c_0", 1), ("c_1", 1), ("c", 2)]:
        write_fairseq(megatron / "in" / name, [[1, 2]] * count)
    assert "c.bin has as many tokens" in converted(megatron / "in", path)[1].warnings[0]


def write_fairseq(prefix, sentences, code=9, dtype="<u4"):
    """Write fairseq's form of the index, which has no documents."""
    lengths = np.array(list(map(len, sentences)), "<i4")
    offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    header = struct.pack("<9sQBQ", b"MMIDIDX", 1, code, len(sentences))
    prefix.with_name(f"{prefix.name}.idx").write_bytes(header + lengths.tobytes() + offsets.tobytes())
    np.concatenate(sentences).astype(dtype).tofile(prefix.with_name(f"{prefix.name}.bin"))


@pytest.mark.parametrize(
    ("code", "dtype"), [(6, "float32"), (6, "uint16"), (7, "float64"), (7, "uint32"), (8, "uint64"), (9, "uint32")]
)
def test_the_dtype_codes_of_other_tools(tmp_path, path, code, dtype):
    write_fairseq(tmp_path / "a", [[1, 2], [3]], code, dtype)
    rows, outcome = converted(tmp_path / "a.idx", path)
    assert outcome.schema == {"tokens": f"{dtype}[-1]"} and [row["tokens"].tolist() for row in rows] == [[1, 2], [3]]


def test_fairseq_s_languages_are_fields(tmp_path, path):
    (folder := tmp_path / "in").mkdir()
    for name, token in [("train.de-en.de", 1), ("train.de-en.en", 2), ("test.de-en.de", 3)]:
        write_fairseq(folder / name, [[token]])
    rows, outcome = converted(folder, path)
    assert outcome.schema == {"de": "uint32[-1]", "en": "uint32[-1]?", "split": "string"}
    assert [tuple(row.values()) for row in rows] == [([1], [2], "train"), ([3], None, "test")]
    write_fairseq(folder / "train.de-en.en", [[1], [2]])
    refused(folder, path, "de.idx has 1 sentences but .*en.idx has 2")


def test_damage(megatron, path):
    data, index = megatron / f"{PLAIN}.bin", megatron / f"{PLAIN}.idx"
    assert refusals_of_damage(MegatronSource, index, range(index.stat().st_size)) > 2 * index.stat().st_size - 8
    for file, change, message in [
        (data, lambda whole: whole[:-2], "cut short: it has 10 bytes, and the index gives 12"),
        (data, lambda whole: whole[:6], "cut short"),
        (data, lambda whole: 2 * whole, "does not belong to its index"),
        (index, lambda whole: whole[:-8], "idx: cut short or damaged"),
        (index, lambda whole: b"TNTIDX\0\0" + whole, "--dataset-impl mmap"),
    ]:
        whole = file.read_bytes()
        file.write_bytes(change(whole))
        refused(megatron / "plain", path, message)
        file.write_bytes(whole)
    shutil.copy(data, data.with_name("more_text_document.bin"))
    refused(megatron / "plain", path, "no more_text_document.idx is beside it")
    data.unlink()
    refused(megatron / "plain", path, "corpus_text_document.bin, are missing")


def test_raw_tokens_are_neither_idx_nor_cifar(tmp_path, path):
    (folder := tmp_path / "in").mkdir()
    np.array([0, 264, 0, 9, 5], "<u2").tofile(folder / "val.bin")  # IDX's magic
    np.arange(50, 50 + 4 * 1537, dtype="<u2").tofile(folder / "train.bin")  # as large as four records of CIFAR-100
    for source in (folder, folder / "train.bin", folder / "val.bin"):
        refused(source, path, "nanoGPT")
    refused(folder / "val.bin", path, "no val.idx is beside it", kind="megatron")
