"""Hugging Face's `datasets` and Lance, reading what `to_arrow` gives, and `rf.write` reading theirs."""

import io
import os

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
from PIL import Image
from support.recordings import movie, sound
from support.strategies import png

import recordfmt as rf
from recordfmt.convert import convert

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}  # which are read when it is imported
import datasets
from datasets import ClassLabel, Features, List, Value

pytestmark = pytest.mark.once

PETS = ClassLabel(names=["cat", "dog"])
FEATURES = Features(
    {
        "n": Value("int32"),
        "image": datasets.Image(),
        "pages": List(datasets.Image()),
        "label": PETS,
        "tags": List(PETS),
        "objects": List({"category": PETS, "area": Value("float32"), "seen": Value("timestamp[ms, tz=UTC]")}),
        "vector": List(Value("float32"), length=2),
        "grid": datasets.Array2D((None, 2), "uint8"),
        "pair": {"de": Value("string"), "en": Value("large_string")},
    }
)


def file_of(content):
    return {"bytes": content, "path": None}


@pytest.fixture(scope="module")
def source():
    rows = [
        {
            "n": n,
            "image": file_of(png(n + 1, 2)),
            "pages": [file_of(png(1, 1))] * (n % 3),
            "label": n % 2,
            "tags": [0, 1][: n % 3],
            "objects": [{"category": 1, "area": 0.5, "seen": n}],
            "vector": [n, 1],
            "grid": [[n, 1]] * (n % 2 + 1),
            "pair": {"de": "ja", "en": "yes"},
        }
        for n in range(6)
    ]
    return datasets.Dataset.from_list(rows, FEATURES)


def to_datasets(ds):
    return datasets.Dataset(ds.to_arrow().read_all())


def stored(dataset):
    return dataset.with_format("arrow")[:].to_pylist()


def chats(path, rows):
    vectors = np.random.default_rng(0).normal(size=(rows, 16))
    records = (
        (n, [{"role": "user", "content": f"q{n}"}], vector, n % 2, png(2, 3)) for n, vector in enumerate(vectors)
    )
    schema = {"n": "int32", "chat": "msgpack", "vector": "float16[16]", "label": "uint8", "image": "image?"}
    rf.write(path, records, schema, metadata={"classes": ["cat", "dog"]})
    return rf.open(path)


def test_datasets_sees_chats_embeddings_labels_and_images(path, tmp_path):
    ds = chats(path, 3)
    support.command("export", path, tmp_path / "t.parquet", "--typed")
    from_file = datasets.Dataset.from_parquet(str(tmp_path / "t.parquet"), cache_dir=str(tmp_path / "cache"))
    for dataset in (to_datasets(ds), from_file):
        assert dataset.features == {
            "n": Value("int32"),
            "chat": List({"role": Value("string"), "content": Value("string")}),
            "vector": List(Value("float32"), length=16),
            "label": PETS,
            "image": datasets.Image(),
        }
        row = dataset[1]
        assert (row["chat"], row["label"], row["image"].size) == (ds[1]["chat"], 1, (2, 3))
        assert row["vector"] == ds[1]["vector"].tolist()


def test_datasets_decodes_the_place_that_no_type_holds(path):
    values = [[{"role": "user", "content": "7"}], [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]]
    rf.write(path, zip(values), {"chat": "msgpack"})
    with pytest.warns(RuntimeWarning, match="JSON"):
        assert to_datasets(rf.open(path))[:]["chat"] == values


def test_lance_searches_the_vectors(path, tmp_path):
    ds = chats(path, 300)
    table = lance.write_dataset(ds.to_arrow(), tmp_path / "lance")
    nearest = {"column": "vector", "q": ds[77]["vector"].astype(np.float32), "k": 1}
    assert table.to_table(["chat", "_distance"], nearest=nearest).to_pylist() == [
        {"chat": ds[77]["chat"], "_distance": 0}
    ]
    table.create_index("vector", "IVF_FLAT", num_partitions=1)
    assert table.to_table(["n", "_distance"], nearest=nearest)["n"].to_pylist() == [77]

    rf.write(tmp_path / "back", table.scanner().to_reader())
    assert rf.open(tmp_path / "back").metadata == ds.metadata
    assert rf.open(tmp_path / "back").to_arrow().read_all().equals(ds.to_arrow().read_all())


def test_a_dataset_is_written_with_its_types_and_class_names(source, path):
    assert rf.write(path, source) == 6
    ds = rf.open(path, images="bytes")
    assert ds.schema == {
        "n": "int32",
        "image": "image",
        "pages": "image[-1]",
        "label": "int64",
        "tags": "int64[-1]",
        "objects": "msgpack",
        "vector": "float32[2]",
        "grid": "uint8[-1,2]",
        "pair": "msgpack",
    }
    assert ds.metadata == {"classes": PETS.names, "field_classes": {"tags": PETS.names, "objects.category": PETS.names}}
    assert ds[2]["image"] == png(3, 2)


@pytest.mark.parametrize("way", ["rf.write", "save_to_disk", "to_parquet"])
def test_a_dataset_goes_back_with_its_features(source, path, tmp_path, way):
    if way == "rf.write":
        rf.write(path, source)
    else:
        getattr(source, way)(str(tmp_path / "saved"))
        support.run(
            "import sys; from recordfmt.convert import convert; convert(*sys.argv[1:])", tmp_path / "saved", path
        )
    support.command("export", path, tmp_path / "t.parquet", "--typed")
    from_file = datasets.Dataset.from_parquet(str(tmp_path / "t.parquet"), cache_dir=str(tmp_path / "cache"))
    for again in (to_datasets(rf.open(path)), from_file):
        assert again.features == FEATURES
        assert stored(again) == stored(source)
    renamed = rf.rename_fields(rf.open(path), {"objects": "things", "label": "pet", "image": "photo"})
    assert list(to_datasets(renamed).features.values()) == list(FEATURES.values())


def test_a_translation_goes_back(path):
    features = Features({"pair": datasets.Translation(["de", "en"])})
    rf.write(path, datasets.Dataset.from_list([{"pair": {"de": "ja", "en": "yes"}}], features))
    assert to_datasets(rf.open(path)).features == features


def test_recordings_go_to_datasets_and_back(path, tmp_path):
    schema, records = {"audio": "audio?", "clip": "video"}, [(sound("FLAC"), movie(frames=2)), (None, movie(frames=3))]
    rf.write(path, records, schema)
    support.command("export", path, tmp_path / "t.parquet", "--typed")
    loaded = datasets.Dataset.from_parquet(str(tmp_path / "t.parquet"), cache_dir=str(tmp_path / "cache"))
    assert loaded.features == Features({"audio": datasets.Audio(), "clip": datasets.Video()})
    rf.write(tmp_path / "back", loaded)
    assert (rf.open(tmp_path / "back").schema, list(rf.open(tmp_path / "back"))) == (schema, list(rf.open(path)))
    rf.write(tmp_path / "unopened", loaded, {"clip": "bytes"})
    assert rf.open(tmp_path / "unopened").schema == schema | {"clip": "bytes"}


def test_a_sound_keeps_its_path_and_its_rate(path, tmp_path):
    features = Features({"audio": datasets.Audio(sampling_rate=8000)})
    table = pa.table({"audio": [{"bytes": sound(frames=8), "path": "a.wav"}]}, features.arrow_schema)
    rf.write(path, datasets.Dataset(table))
    assert rf.open(path).schema == {"audio": "audio", "audio_path": "string"}
    assert list(rf.open(path)) == [{"audio": sound(frames=8), "audio_path": "a.wav"}]
    assert to_datasets(rf.open(path)).features == features
    pq.write_table(table, tmp_path / "t.parquet")
    convert(tmp_path / "t.parquet", tmp_path / "converted")
    assert rf.open(tmp_path / "converted").to_arrow().read_all().equals(table)


VIEWS = {
    "select": lambda source: source.select([4, 1, 1]),
    "shuffle": lambda source: source.shuffle(3),
    "filter": lambda source: source.filter(lambda n: n % 2, input_columns="n"),
    "no rows": lambda source: source.select([]),
    "format": lambda source: source.shuffle(1).with_format(columns=["n", "image"]),
    "iterable": lambda source: source.to_iterable_dataset(2).filter(lambda row: row["n"] != 2).skip(1),
    "iterable columns": lambda source: source.to_iterable_dataset(2).skip(1).take(3),
    "iterable map": lambda source: source.to_iterable_dataset().map(lambda row: {"n": -row["n"]}, features=FEATURES),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_the_rows_are_those_of_the_view(source, path, view):
    rf.write(path, view(source))
    assert rf.open(path).schema["n"] == "int32"
    expected = [(row["n"], np.asarray(row["image"]).shape) for row in view(source)]
    assert [(record["n"], record["image"].shape) for record in rf.open(path)] == expected


def test_an_iterable_dataset_keeps_its_epoch(source, path):
    shuffled = source.select_columns("n").to_iterable_dataset(3).shuffle(seed=0, buffer_size=4)
    first = list(shuffled)
    shuffled.set_epoch(1)
    rf.write(path, shuffled)
    assert list(rf.open(path)) == list(shuffled) != first


def test_a_format_chooses_the_columns(source, path):
    rf.write(path, source.with_format("numpy", columns=["label", "n"]))
    assert (rf.open(path).schema, rf.open(path).metadata) == ({"n": "int32", "label": "int64"}, {"classes": PETS.names})


def test_rows_that_differ_from_the_columns_are_written_as_rows(source, path):
    numbers = source.select_columns("n")
    for doubled in (
        numbers.with_transform(lambda batch: {"n": [2 * n for n in batch["n"]]}),
        numbers.to_iterable_dataset().map(lambda row: {"n": 2 * row["n"]}),
    ):
        rf.write(path, doubled, mode="overwrite")
        assert [record["n"] for record in rf.open(path)] == [0, 2, 4, 6, 8, 10]
    rf.write(path, source.select_columns("image"), {"image": "uint8[2,-1,3]"}, mode="overwrite")
    assert np.array_equal(rf.open(path)[3]["image"], source[3]["image"])


def test_what_release_1_wrote_from_the_rows_is_appended_to(source, path):
    simple = source.select_columns(["n", "image", "label", "vector", "pair"])
    rf.write(path, iter(simple))
    rf.write(path, simple, mode="append")
    support.assert_same(list(rf.open(path)[6:]), list(rf.open(path)[:6]))


def test_what_release_1_began_from_the_rows_is_resumed(source, path):
    simple = source.select_columns(["n", "vector"])
    with pytest.raises(ZeroDivisionError), rf.Writer(path, {"n": "int64", "vector": "float64[-1]"}) as writer:
        writer.write(simple[0])
        writer.checkpoint()
        raise ZeroDivisionError
    assert rf.write(path, simple, resume=True) == 6
    assert rf.open(path).to_arrow().read_all().to_pylist() == list(simple)


def test_images_are_read_by_path_and_turned_as_datasets_turns_them(path, tmp_path):
    exif, turned = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(turned, "JPEG", exif=exif)
    files = {"plain.png": png(4, 2), "turned.jpg": turned.getvalue()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    paths = [str(tmp_path / name) for name in files]
    dataset = datasets.Dataset.from_dict({"image": [*paths, None]}).cast_column("image", datasets.Image())
    rf.write(path, dataset, {"image_path": "string?"})
    assert rf.open(path, images="bytes")[0] == {"image": png(4, 2), "image_path": paths[0]}
    assert np.array_equal(rf.open(path)[1]["image"], dataset[1]["image"])
    assert rf.open(path)[2] == {"image": None, "image_path": None}
    os.remove(paths[1])
    with pytest.raises(rf.SchemaError, match="row 1: field 'image': cannot read the file .*turned.jpg"):
        rf.write(tmp_path / "other", dataset)


def test_json_is_stored_as_the_values_that_the_rows_have(path):
    rows = [{"chat": [{"role": "user"}, {"calls": [1]}], "any": {"a": 1}}, {"chat": [], "any": [2]}]
    features = Features({"chat": List(datasets.Json()), "any": datasets.Json()})
    rf.write(path, datasets.Dataset.from_list(rows, features))
    assert list(rf.open(path)) == rows
    again = to_datasets(rf.open(path))
    assert (again.features, list(again)) == (features, rows)


def test_a_dict_of_splits_is_refused(source, path):
    with pytest.raises(TypeError, match=r"splits \['train', 'test'\].*splits\['train'\]"):
        rf.write(path, source.train_test_split(0.5))


def test_text_that_looks_like_json_stays_text_in_an_iterable_dataset(path):
    features = Features({"answer": datasets.Json()})
    source = datasets.Dataset.from_dict({"answer": ['"123"', '"true"', {"a": 1}]}, features).to_iterable_dataset()
    rf.write(path, source.map(lambda row: row, features=features).filter(lambda row: True))
    assert [row["answer"] for row in rf.open(path)] == ["123", "true", {"a": 1}]


@pytest.mark.parametrize("is_iterable", [False, True])
def test_a_format_of_arrays_gives_the_shapes_that_its_rows_have(path, tmp_path, is_iterable):
    features = {"ids": List(Value("int32")), "more": List(Value("int32")), "grid": datasets.Array2D((1, 2), "uint8")}
    columns = {"ids": [[1, 2], [3, 4]], "more": [[1], [2, 3]], "grid": [[[1, 2]]] * 2}
    source = datasets.Dataset.from_dict(columns, Features(features))
    formatted = (source.to_iterable_dataset() if is_iterable else source).with_format("numpy")
    rf.write(path, formatted)
    assert rf.open(path).schema == {"ids": "int32[2]", "more": "int32[-1]", "grid": "uint8[1,2]"}
    rf.write(path, formatted, mode="append")
    assert to_datasets(rf.open(path)).features == source.features
    assert to_datasets(rf.open(path)).to_list() == source.to_list() * 2


def test_a_format_of_arrays_gives_images_as_its_rows_have_them(source, path):
    pictures = source.select([0]).with_format("torch", columns=["image"])
    rf.write(path, pictures)
    assert rf.open(path)[0]["image"].tolist() == pictures[0]["image"].tolist()


def test_a_column_that_the_features_lack_is_refused(source, path):
    numbers = source.select_columns("n").to_iterable_dataset()
    mapped = numbers.map(lambda row: {"twice": 2 * row["n"]}, features=numbers.features)
    with pytest.raises(rf.SchemaError, match="rows have 'twice', which its features lack"):
        rf.write(path, mapped)
    rf.write(path, iter(mapped))
    assert list(rf.open(path)) == list(mapped)


def test_a_list_of_structs_beside_such_images(source, path):
    chats = source.select_columns("image").add_column("chat", [[{"role": "user"}]] * len(source))
    rf.write(path, chats.with_format("numpy"))  # whose rows have arrays of dicts
    assert rf.open(path).schema["chat"] == "msgpack"
    assert rf.open(path)[0]["chat"] == [{"role": "user"}]
