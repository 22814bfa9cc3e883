"""Converting Hugging Face's folders: saved datasets, the cache of `datasets`, and repositories."""

import io
import json
import tarfile

import pytest
from support.sources import converted, refused
from support.strategies import png
from support.tables import column, save, write_files

import recordfmt as rf

pytestmark = pytest.mark.once

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
LANGUAGES = """
configs:
- config_name: en
  data_files: en/*
- config_name: no
  data_dir: norsk
"""


def saved(folder, **files):
    """Write what `Dataset.save_to_disk` does, with each file's numbers, and what a later `map` adds."""
    for name, numbers in {**files, "cache-0123": [-1]}.items():
        save(folder / f"{name}.arrow", {"n": numbers})
    state = {"_data_files": [{"filename": f"{name}.arrow"} for name in files]}
    return write_files(folder, {"state.json": json.dumps(state), "dataset_info.json": "{}"})


def repository(folder, card, files):
    """Write a card, and files with one row each that has the number given for it."""
    for name, number in files.items():
        if name.endswith((".parquet", ".arrow")):
            save(folder / name, {"n": [number]})
        else:
            write_files(folder, {name: f"n\n{number}\n" if name.endswith(".csv") else f'{{"n": {number}}}\n'})
    return write_files(folder, {"README.md": f"---{card}---\n# A card\n\n---\n"})


def numbers_and_splits(source, path, **options):
    return [(row["n"], row.get("split")) for row in converted(source, path, **options)[0]]


def test_state_json_says_which_files_count_and_their_order(tmp_path, path):
    source = saved(tmp_path / "in", b=[1, 2], a=[3])
    features = {"n": {"_type": "ClassLabel", "names": ["a", "b", "c", "d"]}}
    write_files(source, {"dataset_info.json": json.dumps({"features": features})})
    rows, outcome = converted(source, path)
    assert (rows, outcome.classes) == ([{"n": 1}, {"n": 2}, {"n": 3}], {"n": ["a", "b", "c", "d"]})
    assert outcome.left_out == [str(source / "cache-0123.arrow")]
    assert "cached the results of map" in converted(sorted(source.glob("*.arrow")), path)[1].warnings[0]
    (source / "a.arrow").unlink()
    refused(source, path, "state.json lists .*a.arrow, which is missing")


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"_data_files": [{"filename": "../outside.arrow"}]}, "not a path within"),
        ({"_data_files": [{"filename": "a.arrow"}], "_indices_data_files": [{"filename": "i"}]}, "selects some"),
        ({"_data_files": 3}, "damaged"),
        ({"_data_files": []}, "has no rows"),
    ],
)
def test_a_state_that_cannot_be_followed(tmp_path, path, state, message):
    save(tmp_path / "outside.arrow", {"n": [1]})
    refused(write_files(saved(tmp_path / "in", a=[1]), {"state.json": json.dumps(state)}), path, message)


def test_the_splits_of_a_dataset_dict_have_any_names(tmp_path, path):
    for number, split in enumerate(["wild", "tame", "stale"]):
        saved(tmp_path / "in/deep" / split, data=[number])
    write_files(tmp_path / "in/deep", {"dataset_dict.json": '{"splits": ["wild", "tame"]}'})
    assert numbers_and_splits(tmp_path / "in", path) == [(0, "wild"), (1, "tame")]
    assert numbers_and_splits(tmp_path / "in", path, exclude="wild") == [(1, None)]
    assert numbers_and_splits(tmp_path / "in/deep/tame", path) == [(1, None)]


def test_saved_folders_are_joined_only_as_splits_or_shards(tmp_path, path):
    for number, name in enumerate(["a/test", "a/train", "b/part10", "b/part2", "c/v1", "c/v2"]):
        saved(tmp_path / name, data=[number])
    assert numbers_and_splits(tmp_path / "a", path) == [(1, "train"), (0, "test")]
    assert numbers_and_splits(tmp_path / "b", path) == [(3, None), (2, None)]
    refused(tmp_path / "c", path, "holds 2 datasets: v1, v2; .*--subset")
    assert numbers_and_splits(tmp_path / "c", path, subset="v2") == [(5, None)]
    assert numbers_and_splits([tmp_path / "c/v2", tmp_path / "c/v1"], path) == [(5, None), (4, None)]


def test_a_saved_folder_among_images_is_not_the_data(tmp_path, path):
    write_files(tmp_path / "in", {f"cat/{number}.png": png(2, 1) for number in range(60)})
    saved(tmp_path / "in/cat/embeddings", data=[1])
    assert converted(tmp_path / "in", path)[1].kind == "images"


def test_the_cache_of_datasets(tmp_path, path):
    names = ["a-b-train-00000-of-00002", "a-b-train-00001-of-00002", "a-b-unsupervised", "cache-0123"]
    for number, name in enumerate(names):
        save(tmp_path / f"in/0.0.0/abc/{name}.arrow", {"n": [number]})
    write_files(tmp_path / "in/0.0.0/abc", {"dataset_info.json": '{"splits": {"train": {}, "unsupervised": {}}}'})
    assert numbers_and_splits(tmp_path / "in", path) == [(0, "train"), (1, "train"), (2, "unsupervised")]


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "csv"])
def test_the_card_decides_files_and_splits(tmp_path, path, suffix):
    card = f"""
configs:
- config_name: default
  data_files:
  - split: easy
    path: [./z.{suffix}, data/*]
  - split: hard
    path: "**/h*.{suffix}"
dataset_info:
  features:
  - name: n
    dtype:
      class_label:
        names: {{'0': no, '1': '007'}}
"""
    files = {"z": 0, "data/a10": 2, "data/a9": 1, "data/old/a": -1, "x/y/h1": 3, "test": -1}
    source = repository(tmp_path / "in", card, {f"{name}.{suffix}": number for name, number in files.items()})
    rows, outcome = converted(source, path)
    assert [(row["n"], row["split"]) for row in rows] == [(0, "easy"), (1, "easy"), (2, "easy"), (3, "hard")]
    assert outcome.left_out == [str(source / f"data/old/a.{suffix}"), str(source / f"test.{suffix}")]
    assert (outcome.classes, outcome.warnings) == ({"n": ["no", "007"]}, [])


def test_the_card_decides_for_tar_files(tmp_path, path):
    source = repository(tmp_path / "in", "\nconfigs:\n- config_name: a\n  data_files: {x: '**.tar'}\n", {})
    (source / "deep").mkdir()
    with tarfile.open(source / "deep/0.tar", "w") as archive:
        member = tarfile.TarInfo("k.txt")
        member.size = 2
        archive.addfile(member, io.BytesIO(b"hi"))
    assert converted(source, path)[0] == [{"key": "k", "txt": "hi"}]


def test_configurations_are_never_mixed(tmp_path, path):
    files = {"en/a.parquet": 0, "norsk/test.parquet": 2, "norsk/train.parquet": 1}
    source = repository(tmp_path / "in/repo", LANGUAGES, files)
    refused(source, path, "2 configurations; choose one with --subset: en, no")
    refused(source.parent, path, "2 configurations")
    assert numbers_and_splits(source, path, subset="no") == [(1, "train"), (2, "test")]
    with pytest.raises(rf.Error, match="no configuration 'de'"):
        converted(source, path, subset="de")

    repository(source, LANGUAGES.replace("en/*", "en/*\n  default: true"), {})
    rows, outcome = converted(source, path)
    assert rows == [{"n": 0}]
    assert "converted the configuration 'en'; --subset picks another: no" in outcome.notes


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_card_with_other_line_ends(tmp_path, path, line_end):
    card = repository(tmp_path / "in", LANGUAGES, {"en/a.csv": 0, "norsk/a.csv": 1}) / "README.md"
    card.write_text(card.read_text(), "utf-8-sig", newline=line_end)
    assert converted(card.parent, path, subset="no")[0] == [{"n": 1}]


def test_a_partial_download(tmp_path, path):
    source = repository(tmp_path / "in", LANGUAGES.replace("en/*", "[en/a*, en/b*]"), {"en/a.parquet": 0})
    rows, outcome = converted(source, path)
    assert rows == [{"n": 0}]
    assert "match no file: en/b*" in outcome.warnings[0]
    refused(source, path, "norsk, which is missing", subset="no")


def test_the_configurations_of_older_cards(tmp_path, path):
    card = "\ndataset_info:\n- config_name: en\n- config_name: fr\n"
    source = repository(tmp_path / "a", card, {"en/train/0000.parquet": 0, "fr/train/0000.parquet": 1})
    refused(source, path, "--subset: en, fr")
    assert column(converted(source, path, subset="fr")[0], "n") == [1]
    source = repository(tmp_path / "b", card, {"data/english.jsonl": 0, "data/french.jsonl": 1})
    refused(source, path, "does not say which files are whose; --include")
    assert column(converted(source, path, include="french*")[0], "n") == [1]


def test_the_features_of_a_repository_from_before_cards(tmp_path, path):
    save(tmp_path / "in/data/train-00000-of-00001.parquet", {"image": [{"bytes": png(2, 1), "path": "a"}], "n": [0]})
    features = {"image": {"_type": "Image"}, "n": {"_type": "ClassLabel", "names": ["a"]}}
    write_files(tmp_path / "in", {"dataset_infos.json": json.dumps({"ann--pics": {"features": features}})})
    _, outcome = converted(tmp_path / "in", path)
    assert (outcome.schema["image"], outcome.classes) == ("image", {"n": ["a"]})


def test_the_cache_of_the_hub_is_made_of_links(tmp_path, path):
    card = "\nconfigs:\n- config_name: default\n  data_files: {train: data/a*, test: data/b*}\n"
    source = tmp_path / "datasets--ann--words"
    repository(source / "blobs", card, {"x.parquet": 7})
    write_files(source, {"refs/main": "new"})
    for snapshot in (source / "snapshots/old", source / "snapshots/new"):
        (snapshot / "data").mkdir(parents=True)
        (snapshot / "README.md").symlink_to(source / "blobs/README.md")
        for name in "ab":
            (snapshot / f"data/{name}.parquet").symlink_to(source / "blobs/x.parquet")
    assert numbers_and_splits(source, path) == numbers_and_splits(snapshot, path) == [(7, "train"), (7, "test")]


def test_lfs_pointers_are_not_data(tmp_path, path):
    source = repository(tmp_path / "in", LANGUAGES, {"en/a.csv": 0})
    write_files(source, {"norsk/a.csv": POINTER})
    assert column(converted(source, path, subset="en")[0], "n") == [0]
    refused(source, path, "norsk.a.csv is a Git LFS pointer.*`git lfs pull`", subset="no")
    refused(write_files(tmp_path, {"t.parquet": POINTER}) / "t.parquet", path, "git lfs pull")
    refused(write_files(tmp_path / "pictures", {"cat/a.png": POINTER}), path, "git lfs pull")


def test_a_loading_script_is_never_run(tmp_path, path):
    script = "raise SystemExit\nclass Words(datasets.GeneratorBasedBuilder):\n    pass\n"
    source = write_files(tmp_path / "in", {"words.py": script, "dataset_infos.json": '{"default": {}}'})
    refused(source, path, "loading script words.py, which is never run")
    rows, outcome = converted(write_files(source, {"data/a.jsonl": '{"n": 1}\n'}), path)
    assert rows == [{"n": 1}]
    assert "never run" in outcome.warnings[0]


def test_a_repository_of_images_is_laid_out_as_such(tmp_path, path):
    source = repository(tmp_path / "in", "\nconfigs:\n- config_name: default\n  data_files: '**'\n", {})
    write_files(source, {"cat/a.png": png(2, 1), "dog/b.png": png(2, 1)})
    assert converted(source, path)[1].classes == {"label": ["cat", "dog"]}


def test_the_card_s_settings_for_reading_are_warned_of(tmp_path, path):
    card = "\nconfigs:\n- config_name: default\n  data_files: a.csv\n  skiprows: 1\n"
    assert "skiprows" in converted(repository(tmp_path / "in", card, {"a.csv": 1}), path)[1].warnings[0]


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ("[", "YAML cannot be read"),
        ("[{data_files: a.csv}]", "should have a `config_name`"),
        ("[{config_name: a, data_files: [{split: [x], path: a.csv}]}]", "should have a `config_name`"),
        ("[{config_name: a, data_files: ../outside.csv}]", "match no file"),
        ("[{config_name: a, data_dir: ..}]", "not a path within"),
        ("&0 [x]\n" + "\n".join(f"k{n}: &{n + 1} [*{n}, *{n}]" for n in range(40)), "not a dataset card"),
    ],
    ids=["syntax", "no name", "odd split", "pattern outside", "folder outside", "aliases"],
)
def test_a_card_that_cannot_be_followed(tmp_path, path, configs, message):
    write_files(tmp_path, {"outside.csv": "n\n1\n"})
    refused(repository(tmp_path / "in", f"\nconfigs: {configs}\n", {"a.csv": 1}), path, message)


def test_a_card_may_list_json_arrays(tmp_path, path):
    splits = "".join(f"  - split: {split}\n    path: {name}.json\n" for split, name in (("train", "b"), ("test", "a")))
    source = repository(tmp_path / "in", f"\nconfigs:\n- config_name: default\n  data_files:\n{splits}", {})
    arrays = {"a.json": [{"n": 1}], "b.json": [{"n": 2}, {"n": 3}], "old.json": [{"n": 4}]}
    write_files(source, {name: json.dumps(rows, indent=1) for name, rows in arrays.items()})
    assert numbers_and_splits(source, path) == [(2, "train"), (3, "train"), (1, "test")]
