"""Which files of a folder belong, in what order and in which split, whatever their format."""

import gzip
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
from click.testing import CliRunner
from freeze_release import conversions
from PIL import Image

import recordfmt as rf
from recordfmt.cli import main
from recordfmt.convert import BadInput, convert
from recordfmt.convert.layout.options import matches
from recordfmt.errors import ArgumentError

pytestmark = pytest.mark.once


def save(file, number):
    """Write one row, in the format that the file's name asks for."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if ".parquet" in file.name:
        pq.write_table(pa.table({"n": [number]}), file)
    elif ".csv" in file.name:
        content = b"n\n%d\n" % number
        file.write_bytes(gzip.compress(content) if file.suffix == ".gz" else content)
    elif ".json" in file.name:
        content = b'{"n": %d}\n' % number
        file.write_bytes(gzip.compress(content) if file.suffix == ".gz" else content)
    elif file.suffix == ".npz":
        np.savez(file, n=[number])
    elif file.suffix == ".png":
        Image.new("L", (1, 1)).save(file)
    else:
        file.write_text("other")


@pytest.fixture
def folder(tmp_path):
    def make(names):
        for number, name in enumerate(names.split()):
            save(tmp_path / "in" / name, number)
        return tmp_path / "in"

    return make


def rows(source, path, **options):
    """Each row as its number and any split, such as "0:train", and the outcome."""
    outcome = convert(source, path, mode="overwrite", **options)
    return " ".join(":".join(map(str, row.values())) for row in rf.open(path)), outcome


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train-00000-of-00001.parquet test-00000-of-00001.parquet", "0:train 1:test"),
        ("train.jsonl test.jsonl dev.jsonl", "0:train 2:dev 1:test"),
        ("train/part.csv test/part.csv", "0:train 1:test"),
        ("Train.csv TEST.csv", "0:train 1:test"),
        ("train.json test.json", "0:train 1:test"),
        ("train/a.npz val/a.npz", "0:train 1:val"),
        ("c4-validation.00000-of-00001.json.gz c4-train.00000-of-00001.json.gz", "1:train 0:validation"),
        ("wiki.train.jsonl wiki.valid.jsonl", "0:train 1:valid"),
        ("wiki.train.jsonl wiki.validation.jsonl wiki.Test.jsonl", "0:train 1:validation 2:test"),
        ("trainSet.csv testset.csv", "0:train 1:test"),
        ("training_data/x_train.csv training_data/x_val.csv", "0:train 1:val"),
        ("train/train.csv train/val.csv test/0.csv", "0:train 1:val 2:test"),
        ("train.csv unsupervised.csv test.csv", "0:train 2:test 1:unsupervised"),
        (
            "train-00000-of-00001.parquet test_matched-00000-of-00001.parquet hard-00000-of-00001.parquet",
            "0:train 1:test_matched 2:hard",
        ),
        ("train.csv dev_matched.csv dev_mismatched.csv", "0:train 1:dev_matched 2:dev_mismatched"),
        ("qa_train_v1.1.json qa_dev_easy_v1.json qa_dev_hard_v1.json", "0:train 1:dev_easy 2:dev_hard"),
        ("train_aa.csv train_ab.csv test_aa.csv", "0:train 1:train 2:test"),
        ("news_train.csv wiki_train.csv wiki_test.csv", "0:train 1:train 2:test"),
        ("split=train/a.parquet split=test/a.parquet", "0:train 1:test"),
        ("year=2023/a.csv year=2024/a.csv", "0:2023 1:2024"),
        ("part-10.csv part-2.csv part-1.csv", "2 1 0"),
        ("10/a.jsonl 9/a.jsonl", "1 0"),
        # One split needs no field, and some words only look like one.
        ("train-0.csv train-1.csv", "0 1"),
        ("train.csv more.csv", "1 0"),
        ("contest.csv latest.csv restrain.csv", "0 1 2"),
        # What tools leave behind
        ("part-0.parquet _temporary/0/part-1.parquet _SUCCESS .part-0.parquet.crc", "0"),
        ("a.csv .ipynb_checkpoints/a-checkpoint.csv ~$a.csv __MACOSX/a.csv", "0"),
        ("a.csv a.csv.gz b.csv.gz", "0 2"),
        ("a.jsonl dataset_info.json", "0"),
        ("a.json dataset_infos.json", "0"),
        ("train.csv test.csv sample_submission.csv", "0:train 1:test"),
        ("train.csv val.csv trainval.csv", "0:train 1:val"),
        ("_a.csv b.csv", "0 1"),
        ("part-0.csv _started.csv", "0"),
        ("a/train.csv a/val.csv b/trainval.csv", "0:train 2:trainval 1:val"),
        ("data/a.parquet load.py README.md", "0"),
    ],
)
def test_layouts(folder, path, names, expected):
    found, outcome = rows(folder(names), path)
    assert found == expected
    assert not outcome.warnings


@pytest.mark.parametrize(
    ("names", "expected", "warning"),
    [
        ("train.csv test.csv all.csv", "0:train 1:test", "in none .*all.csv"),
        ("data.csv test.csv", "1:test 0:None", "is None for .*data.csv"),
        ("art.csv blood_test.csv web_dev.csv", "0 1 2", "named like splits: .*blood_test.csv"),
        ("a-00000-of-00003.csv a-00002-of-00003.csv", "0 1", "has 2 of its 3 files; it lacks 1"),
        ("a-00000-of-00001.csv a-00000-of-00002.csv a-00001-of-00002.csv", "0 1 2", "the same rows twice"),
        ("train.parquet test.csv", "0", "--from csv"),
        ("dev_tools.csv test_tools.csv games.csv", "0:dev 1:test 2:None", "is None for .*games.csv"),
        ("a.npz log.csv", "0", "--from csv"),
        ("a.npz preview/1.png preview/2.png", "0", "--from images"),
        ("train.jsonl train-labels.lst", "0", "may hold the rows' labels.*train-labels.lst"),
        ("a.json a_no_sorry.json", "0 1", "versions of the same rows"),
        ("a.csv raw/a.csv", "0 1", "versions of the same rows"),
        ("a.jsonl b.json", "0", r"left out \.json files"),
        ("a.npz old/a.npz", "0", "in subfolders"),
    ],
)
def test_a_doubtful_layout_is_a_warning(folder, path, names, expected, warning):
    found, outcome = rows(folder(names), path)
    assert found == expected
    assert len(outcome.warnings) == 1
    assert re.search(warning, outcome.warnings[0])


@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
@pytest.mark.parametrize("form", ["{split}/0{suffix}", "set-{split}-000{suffix}"])
def test_splits_of_records_and_tars(tmp_path, path, kind, form):
    conversions.SOURCES[kind][0](tmp_path)
    [made] = tmp_path.glob("a.*")
    for split in ("test", "train"):
        (file := tmp_path / "in" / form.format(split=split, suffix=made.suffix)).parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_bytes(made.read_bytes())
    outcome = convert(tmp_path / "in", path)
    assert (outcome.kind, outcome.splits) == (kind, {"train": 100, "test": 100})
    assert rf.open(path).where(split="test").row_ids().tolist() == list(range(100, 200))


def test_named_files(folder, path):
    root = folder("p1.csv p2.csv p10.csv train.csv test.csv all.csv")
    assert rows(sorted(root.glob("p*")), path)[0] == "0 1 2"  # as a shell gives them
    assert rows([root / "p2.csv", root / "p1.csv", root / "p10.csv"], path)[0] == "1 0 2"
    assert rows([root / "test.csv", root / "train.csv", root / "all.csv"], path)[0] == "4:test 3:train 5:None"


def test_options_override_the_layout(folder, path):
    root = folder("en/train.csv en/test.csv fr/train.csv fr/test.csv")
    assert "joined the folders en, fr" in " ".join(rows(root, path)[1].notes)
    assert rows(root, path, include="fr")[0] == "2:train 3:test"
    assert rows(root, path, exclude=["fr", "test*"])[0] == "0"
    assert rows(root, path, splits=False)[0] == "1 0 3 2"
    found, outcome = rows(root, path, splits={"mine": "en/*", "theirs": ["fr/test.csv"]})
    assert (found, outcome.left_out) == ("1:mine 0:mine 3:theirs", [str(root / "fr/train.csv")])
    for options in ({"exclude": "tset*"}, {"splits": {"a": "en", "b": "de"}}):
        with pytest.raises(ArgumentError, match="matches no file"):
            rows(root, path, **options)
    with pytest.raises(BadInput, match="holds no files that --include matches"):
        rows(root, path, include="*.tsv")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("b", True),
        ("a/b", True),
        ("b/*.csv", True),
        ("a/*.csv", False),
        ("a/**/*.csv", True),
        ("./a/", True),
        ("**/c.csv", True),
        ("b/**/c.csv", True),
        ("x/**/c.csv", False),
        ("c", False),
        ("*.CSV", False),
    ],
)
def test_patterns(pattern, expected):
    assert matches(pattern, ("a", "b", "c.csv")) == expected


def test_an_append_with_and_without_the_field(folder, path, tmp_path):
    root = folder("train.csv test.csv more/validation.csv")
    convert(root / "train.csv", path)
    outcome = convert([root / "train.csv", root / "test.csv"], path, mode="append")
    assert list(rf.open(path)) == [{"n": 0}, {"n": 0}, {"n": 1}]
    assert "has no field 'split'" in outcome.warnings[0]
    convert([root / "train.csv", root / "test.csv"], tmp_path / "both")
    convert(root / "more", tmp_path / "both", mode="append")
    assert rf.open(tmp_path / "both").counts("split") == {"train": 1, "test": 1, "validation": 1}


@pytest.mark.parametrize(("values", "added"), [(("tr", "te"), []), (("train", "train"), ["file_split"])])
def test_files_with_a_split_column_of_their_own(tmp_path, path, values, added):
    for name, value in zip(("train", "test"), values, strict=True):
        (tmp_path / f"{name}.csv").write_text(f"n,split\n1,{value}\n")
    convert([tmp_path / "train.csv", tmp_path / "test.csv"], path)
    assert [list(row.values()) for row in rf.open(path)] == [
        [1, values[0], *["train"] * len(added)],
        [1, values[1], *["test"] * len(added)],
    ]
    assert list(rf.open(path).schema) == ["n", "split", *added]


def test_a_readme_s_pictures_and_a_stray_array_are_not_the_data(folder, path, tmp_path):
    root = folder("cat/1.png dog/2.png")
    pq.write_table(pa.table({"n": range(2000)}), root / "a.parquet")
    assert convert(root, path).kind == "parquet"
    (root / "a.parquet").unlink()
    np.save(root / "mean.npy", np.zeros(3))
    assert convert(root, path, mode="overwrite").kind == "images"


def test_a_readme_s_pictures_beside_a_small_table(folder, path):
    assert convert(folder("a.json assets/1.png assets/2.png README.md"), path).kind == "jsonl"


def test_plain_text_is_named_and_may_be_a_table(folder, path):
    root = folder("a.data b.names")
    for source in (root, root / "a.data"):
        with pytest.raises(BadInput, match="if the text is a table.*pass its rows to rf.write"):
            convert(source, path)
    assert rows(root, path, kind="csv", header=False, include="*.data")[0] == "other"


def test_files_with_no_header(tmp_path, path):
    (tmp_path / "a.csv").write_text("|a comment\n1,2\n3,4\n")
    (tmp_path / "b.csv").write_text("5,6,7\n")
    found, outcome = rows([tmp_path / "a.csv", tmp_path / "b.csv"], path, header=False, skip_bad=True)
    assert (found, outcome.skipped_rows) == ("1:2:None 3:4:None 5:6:7", 1)
    assert "differ in their number" in outcome.warnings[0]


def test_a_dry_run_shows_the_decisions_and_writes_nothing(folder, path):
    root = folder("train-0.csv train-1.csv test.csv notes.md")
    output = support.command("convert", root, path, "--dry-run")
    for shown in ("split   string", "splits: train (2), test (1)", "train-1.csv", "notes.md", "Would convert 3 rows"):
        assert shown in output
    report = convert(root, path, dry_run=True)
    assert not path.exists()
    done = convert(root, path)
    assert vars(report) == vars(done) | {"dry_run": True}


def test_a_dry_run_finds_what_would_stop_the_job(folder, path):
    with pytest.raises(BadInput, match="line 2: .*expected bool"):
        convert(folder("a.csv b.csv c.csv"), path, schema={"n": "bool"}, dry_run=True)
    with pytest.raises(rf.SchemaError, match="no field 'm'"):
        convert(folder("a.csv"), path, index=["m"], dry_run=True)


def test_notes_go_to_standard_error(folder, path):
    result = CliRunner().invoke(main, ["convert", str(folder("train.csv test.csv all.csv")), str(path), "--json"])
    assert json.loads(result.stdout)["splits"] == {"train": 1, "test": 1}
    assert result.stderr.startswith("note: converted the splits train, test")
    assert result.stderr.splitlines()[-1].startswith("WARNING: left out")


def test_the_command_s_options(folder, path):
    root = folder("a.csv b.csv c.csv")
    support.command("convert", root, path, "--split", "train=a.*", "--split", "train=b.*", "--split", "test=c*")
    assert rf.open(path).counts("split") == {"train": 2, "test": 1}
    assert "use --include" in support.command("convert", root, path, "--split", "train", status=2)
    assert "together" in support.command("convert", root, path, "--split", "a=b", "--no-splits", status=2)


def test_arrays_in_named_partitions_and_by_year(tmp_path, path):
    for name in ("year=1/a", "year=2/a", "prices/price_2023", "prices/price_2024"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, [len(name)])
    assert rows([tmp_path / "year=1/a.npy", tmp_path / "year=2/a.npy"], path)[0] == "8 8"
    assert list(rows(tmp_path / "prices", path)[1].schema) == ["price_2023", "price_2024"]


def test_a_resume_in_another_order_is_refused(tmp_path, path):
    (tmp_path / "in").mkdir()
    for start, split in ((0, "train"), (100, "test")):
        np.savez(tmp_path / "in" / split, x=np.arange(start, start + 100))

    def interrupt(done, total):
        if done > 100:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        convert(tmp_path / "in", path, drop="split", shard_size=500, progress=interrupt)
    with pytest.raises(rf.UnfinishedError, match="have changed"):
        convert(tmp_path / "in", path, splits=False, resume=True)
