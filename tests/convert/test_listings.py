"""Converting folders as public datasets lay them out, with tables that list their files, and `--files`."""

import json
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from support.recordings import movie, sound
from support.sources import converted, refused
from support.strategies import png

import recordfmt as rf
from recordfmt.cli import main
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once


def content_for(name, number):
    """A file of the medium that its name tells, which differs for each number."""
    if name.endswith(("wav", "mp3")):
        return sound(frames=number)
    if name.endswith("mp4"):
        return movie(frames=number)
    return png(number, 1) if name.endswith(("png", "jpg")) else name.encode()


@pytest.fixture
def make(tmp_path):
    """Return a function that makes a folder of files and tables. Each picture and each sound is unlike the others."""

    class Folder:
        root = tmp_path / "in"

        def __call__(self, files, tables):
            contents = {name: content_for(name, number) for number, name in enumerate(files.split(), 1)}
            for name, content in (contents | tables).items():
                (file := self.root / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, pa.Table):
                    pq.write_table(content, file)
                else:
                    file.write_bytes(content.encode() if isinstance(content, str) else content)
            self.names = {content: name for name, content in contents.items()}
            return self.root

        def rows(self, sources=None, **options):
            """Return each row's values, with the name of each file in place of its content."""
            rows, self.outcome = converted(sources or self.root, tmp_path / "data", **options)
            return [tuple(map(self.named, row.values())) for row in rows]

        def named(self, value):
            if isinstance(value, list):
                return list(map(self.named, value))
            return self.names[value] if isinstance(value, bytes) else value

    return Folder()


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def array(*rows):
    return json.dumps(rows, indent=1)


LAYOUTS = {
    "audio folder": (
        "a.wav logo.png",
        {"metadata.csv": "file_name,text\na.wav,silence\n"},
        "audio file_name text",
        [("a.wav", "a.wav", "silence")],
    ),
    "a metadata table for each split": (
        "data/train/1.png data/test/1.png",
        {"data/train/metadata.csv": "file_name,y\n1.png,7\n", "data/test/metadata.csv": "file_name\n1.png\n"},
        "image file_name y split",
        [("data/train/1.png", "1.png", 7, "train"), ("data/test/1.png", "1.png", None, "test")],
    ),
    "one table for all splits": (
        "train/1.mp4 test/1.mp4 train/2.mp4",
        {"metadata.parquet": pa.table({"file_name": ["test/1.mp4", "train/2.mp4", "train\\1.mp4"]})},
        "video file_name split",
        [
            ("train/2.mp4", "train/2.mp4", "train"),
            ("train/1.mp4", "train\\1.mp4", "train"),
            ("test/1.mp4", "test/1.mp4", "test"),
        ],
    ),
    "several files in a row": (
        "a.png b.png m.png",
        {
            "metadata.jsonl": lines(
                {"file_names": ["b.png", "a.png"], "mask_file_name": "m.png", "old_file_name": "x.png"},
                {"file_names": [], "mask_file_name": None, "old_file_name": "y.png"},
            )
        },
        "images mask file_names mask_file_name old_file_name",
        [(["b.png", "a.png"], "m.png", ["b.png", "a.png"], "m.png", "x.png"), ([], None, [], None, "y.png")],
    ),
    "Kaggle": (
        "train_images/0.jpg train_images/1.jpg test_images/0.jpg",
        {"train.csv": "label,id\n0,1\n1,0\n", "test.csv": "id\n0\n", "sample_submission.csv": "id,label\n0,0\n"},
        "image label id split",
        [
            ("train_images/1.jpg", 0, 1, "train"),
            ("train_images/0.jpg", 1, 0, "train"),
            ("test_images/0.jpg", None, 0, "test"),
        ],
    ),
    "labels beside test.csv": (
        "train/a.jpg test/b.jpg",
        {"labels.csv": "id,breed\na,pug\n", "test.csv": "id\nb\n"},
        "image id breed split",
        [("train/a.jpg", "a", "pug", "train"), ("test/b.jpg", "b", None, "test")],
    ),
    "Common Voice": (
        "clips/1.mp3 clips/2.mp3 clips/3.mp3",
        {
            f"{name}.tsv": "path\tsentence\n" + "".join(f"{n}.mp3\tsay {n}\n" for n in numbers)
            for name, numbers in {"train": "1", "dev": "2", "test": "3", "validated": "123", "other": "3"}.items()
        }
        | {"clip_durations.tsv": "clip\tduration[ms]\n1.mp3\t400\n"},
        "audio path sentence split",
        [(f"clips/{n}.mp3", f"{n}.mp3", f"say {n}", split) for n, split in enumerate(["train", "dev", "test"], 1)],
    ),
    "Flickr8k": (
        "Images/a.jpg",
        {"captions.txt": 'image,caption\na.jpg,A dog .\na.jpg,"A dog , wet"\n'},
        "image image_path caption",
        [("Images/a.jpg", "a.jpg", "A dog ."), ("Images/a.jpg", "a.jpg", "A dog , wet")],
    ),
    "UrbanSound": (
        "audio/fold1/a.wav audio/fold2/b.wav",
        {"metadata/sounds.csv": "slice,fold\nb.wav,2\na.wav,1\n"},
        "audio slice fold",
        [("audio/fold2/b.wav", "b.wav", 2), ("audio/fold1/a.wav", "a.wav", 1)],
    ),
    "LJSpeech": (
        "wavs/LJ001-0001.wav wavs/LJ001-0002.wav",
        {"metadata.csv": 'LJ001-0001|"In 1, out|"In one, out\nLJ001-0002|No."|No."\n'},
        "audio column0 column1 column2",
        [
            ("wavs/LJ001-0001.wav", "LJ001-0001", '"In 1, out', '"In one, out'),
            ("wavs/LJ001-0002.wav", "LJ001-0002", 'No."', 'No."'),
        ],
    ),
    "LLaVA": (
        "coco/train2017/1.jpg gqa/images/1.jpg",
        {
            "mix.json": array(
                {"id": 1}, {"id": 2, "image": "gqa/images/1.jpg"}, {"id": 3, "image": "coco/train2017/1.jpg"}
            )
        },
        "image id image_path",
        [
            (None, 1, None),
            ("gqa/images/1.jpg", 2, "gqa/images/1.jpg"),
            ("coco/train2017/1.jpg", 3, "coco/train2017/1.jpg"),
        ],
    ),
    "Roboflow": (
        "train/a.jpg valid/a.jpg",
        {"train/_classes.csv": "filename,cat\na.jpg,1\n", "valid/_classes.csv": "filename,cat\na.jpg,0\n"},
        "image filename cat split",
        [("train/a.jpg", "a.jpg", 1, "train"), ("valid/a.jpg", "a.jpg", 0, "valid")],
    ),
    "CheXpert, whose folders are patients": (
        "train/p1/v.jpg train/p2/v.jpg valid/p3/v.jpg",
        {"train.csv": "Path,y\nX/train/p1/v.jpg,1\nX/train/p2/v.jpg,0\n", "valid.csv": "Path,y\nX/valid/p3/v.jpg,1\n"},
        "image Path y split",
        [
            (f"{name}/v.jpg", f"X/{name}/v.jpg", y, name[:5])
            for name, y in {"train/p1": 1, "train/p2": 0, "valid/p3": 1}.items()
        ],
    ),
    "pictures in folders for the starts of their hashes": (
        "images/3f/3f91.jpg images/a0/a07c.jpg",
        {"t.csv": "hash,y\n3f91,0\na07c,1\n"},
        "image hash y",
        [("images/3f/3f91.jpg", "3f91", 0), ("images/a0/a07c.jpg", "a07c", 1)],
    ),
    "a card that names the metadata table": (
        "a.png",
        {
            "metadata.csv": "file_name,y\na.png,1\n",
            "README.md": "---\nconfigs:\n- config_name: default\n  data_files: metadata.csv\n---\n",
        },
        "image file_name y",
        [("a.png", "a.png", 1)],
    ),
    "Caffe's lists": (
        "images/a.jpg images/b.jpg",
        {"train.txt": "a.jpg 0\n", "val.txt": "b.jpg 1\n"},
        "image column0 column1 split",
        [("images/a.jpg", "a.jpg", 0, "train"), ("images/b.jpg", "b.jpg", 1, "val")],
    ),
    "pairs, from another machine": (
        "images/a.png masks/a.png",
        {"pairs.csv": "image_path,mask\n/kaggle/x/images/a.png,C:\\x\\masks\\a.png\n"},
        "image mask image_path mask_path",
        [("images/a.png", "masks/a.png", "/kaggle/x/images/a.png", "C:\\x\\masks\\a.png")],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_public_layouts(make, name):
    files, tables, fields, rows = LAYOUTS[name]
    make(files, tables)
    assert make.rows() == rows
    assert (make.outcome.kind, list(make.outcome.schema), make.outcome.warnings) == ("folder", fields.split(), [])


def test_splits_follow_the_options(make):
    make(*LAYOUTS["one table for all splits"][:2])
    assert [row[0] for row in make.rows(splits=False)] == ["test/1.mp4", "train/2.mp4", "train/1.mp4"]
    assert [row[0] for row in make.rows(exclude="test")] == ["train/2.mp4", "train/1.mp4"]
    assert make.rows(splits={"a": "2.mp4"}) == [("train/2.mp4", "train/2.mp4", "a")]
    make(
        "train/1.mp4 test/1.mp4",
        {"metadata.jsonl": lines(*({"file_name": f"{name}.mp4"} for name in ("test/1", "gone", "train/1")))},
    )
    assert [row[2] for row in make.rows(skip_bad=True)] == ["train", "test"]
    assert (make.outcome.skipped_rows, make.outcome.schema["split"]) == (1, "string")


def test_folders_named_together(make):
    root = make(*LAYOUTS["Roboflow"][:2])
    assert make.rows([root / "valid", root / "train"]) == LAYOUTS["Roboflow"][3]


def test_what_is_not_converted_is_counted(make):
    make("train/a.jpg train/b.jpg train/c.jpg test/d.jpg test/e.jpg", {"train.csv": "id,y\na,0\nb,1\na,2\n"})
    assert len(make.rows()) == 3
    unlisted, of_test = sorted(make.outcome.warnings)
    assert "no row lists" in unlisted and "(1): " in unlisted
    assert "split test, which no table lists" in of_test and "(2): " in of_test


def test_a_trifle_of_unlisted_files_is_only_a_note(make):
    names = [f"{n}.wav" for n in range(101)]
    make(" ".join(names), {"t.csv": "name,y\n" + "".join(f"{name},0\n" for name in names[1:])})
    assert len(make.rows()) == 100 and not make.outcome.warnings and "no row lists" in make.outcome.notes[0]


def test_bare_lists_of_splits_do_not_displace_the_labels(make):
    make("x/a.jpg x/b.jpg", {"all.csv": "name,y\na.jpg,0\nb.jpg,1\n", "train.txt": "a.jpg\n", "test.txt": "b.jpg\n"})
    assert make.rows() == [("x/a.jpg", "a.jpg", 0), ("x/b.jpg", "b.jpg", 1)]
    assert "no field tells that split (2)" in make.outcome.warnings[0]


def test_tables_that_share_files_get_a_warning(make):
    make("x/a.jpg x/b.jpg", {"train.csv": "id,y\na,0\nb,1\n", "test.csv": "id,y\nb,1\n"})
    make.rows()
    assert "more than one table" in make.outcome.warnings[0]


def test_a_missing_file_is_not_replaced_by_its_namesake(make, path):
    root = make("train/1.wav train/2.txt test/2.wav", {"train.csv": "id,y\n1,0\n2,1\n"})
    refused(root, path, "line 3: there is no file '2'")


def test_tables_that_compete_are_an_error_whose_advice_works(make, path):
    tables = {"list_attr.csv": "image_id,Bald\n1.jpg,-1\n", "list_eval_partition.csv": "image_id,partition\n1.jpg,0\n"}
    refused(make("img/img/1.jpg", tables), path, "several tables")
    assert [row["Bald"] for row in follow_advice(make.root, path)] == [-1]
    assert make.rows(include="list_attr.csv", files="image_id") == [("img/img/1.jpg", "1.jpg", -1)]
    assert make.outcome.left_out == [str(make.root / "list_eval_partition.csv")]
    assert make.rows(exclude="list_attr.csv") == [("img/img/1.jpg", "1.jpg", 0)]


@pytest.mark.parametrize(
    ("photo", "mask"), [("images/a.jpg", "annotations/trimaps/a.png"), ("seg/images/a.png", "seg/annotations/x/a.png")]
)
def test_an_id_never_takes_the_mask_for_its_photo(make, photo, mask):
    root = make(f"{photo} {mask}", {mask.rsplit("/", 2)[0] + "/labels.csv": "id,y\na,0\n"})
    assert make.rows(kind="folder") == [(photo, "a", 0)]
    assert mask in make.outcome.warnings[0]
    assert make.rows(files={"id": (root / mask).parent}) == [(mask, "a", 0)]


def test_names_that_fit_several_files_need_a_folder(make, path):
    root = make("images/a.jpg fine/x/a.png", {"fine/labels.csv": "id,y\na,0\n"})
    refused(root, path, "'a' may be any of .*--files", kind="folder")


def test_a_guess_that_does_not_work_out_gives_way_to_images(make):
    tables = {"scenes.txt": "ADE_1 airport\nADE_2 beach\n", "objects.txt": "Idx\tName\n1\twall\n"}
    root = make("images/ADE_1.jpg images/ADE_2.jpg annotations/ADE_1.png annotations/ADE_2.png", tables)
    assert make.rows()[0][:2] == ("images/ADE_1.jpg", "annotations/ADE_1.png")
    assert make.outcome.kind == "images" and "scenes.txt" in make.outcome.warnings[0]
    assert make.rows(files={"column0": root / "images"})[1] == ("images/ADE_2.jpg", "ADE_2", "beach")


def follow_advice(source, path, **options):
    """Run the command that the error for a source spells out, and return the records."""
    with pytest.raises(BadInput) as caught:
        convert(source, path, **options)
    words = shlex.split(re.search("`recordfmt (convert .*?)`", str(caught.value))[1])
    result = CliRunner().invoke(main, [str(path) if word == "DEST" else word for word in words])
    assert result.exit_code == 0, result.output
    return list(rf.open(path, images="bytes"))


@pytest.mark.parametrize(
    "tables",
    [
        {"meta/train.txt": "pie/10\n", "meta/test.txt": "soup/11\n"},  # Food-101
        {"images.txt": "1 pie/10.jpg\n2 soup/11.jpg\n"},  # CUB
        {"val_annotations.txt": "10.jpg\tpie\t0\n11.jpg\tsoup\t3\n"},  # Tiny ImageNet
    ],
)
def test_the_command_that_is_advised_for_a_txt_list_works(make, path, tables):
    rows = follow_advice(make("images/pie/10.jpg images/soup/11.jpg", tables), path, kind="folder")
    assert [make.named(row["image"]) for row in rows] == ["images/pie/10.jpg", "images/soup/11.jpg"]


def test_pictures_that_a_table_has_by_path_are_not_called_left_out(make):
    table = pa.table({"image": [{"bytes": None, "path": "x/a.png"}]})
    features = {"info": {"features": {"image": {"_type": "Image"}}}}
    table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
    root = make("x/a.png x/b.png", {"t.parquet": table})
    for card in ("", "---\nlicense: mit\n---\n"):
        (root / "README.md").write_text(card)
        assert make.rows()[0][0] == "x/a.png"
        assert make.outcome.left_out == [str(root / "README.md"), str(root / "x/b.png")]


def test_a_card_that_chooses_among_metadata_tables_says_how_to_store_the_files(make):
    configs = "".join(f"- config_name: {name}\n  data_files: {name}/metadata.csv\n" for name in "ab")
    tables = {f"{name}/metadata.csv": "file_name,y\n1.png,0\n" for name in "ab"}
    make("a/1.png b/1.png", tables | {"README.md": f"---\nconfigs:\n{configs}---\n"})
    make.rows(subset="b")
    assert "--files file_name" in make.outcome.warnings[0]
    assert make.rows(subset="b", files="file_name") == [("b/1.png", "1.png", 0)]


def test_resuming_notices_that_a_listed_file_has_changed(make, path):
    root = make("a.wav b.wav", {"t.csv": "name,y\na.wav,0\nb.wav,1\ngone.wav,2\n"})
    options = {"files": "name", "shard_size": 1}
    for resume in (None, True):
        with pytest.raises(BadInput, match="gone.wav"):
            convert(root / "t.csv", path, resume=resume, **options)
    (root / "a.wav").write_bytes(b"another sound")
    with pytest.raises(rf.UnfinishedError, match="changed"):
        convert(root / "t.csv", path, resume=True, skip_bad=True, **options)


def test_no_file_at_all_is_one_error(make, path):
    root = make("other.png", {"metadata.csv": "file_name\na.png\nb.png\n"})
    refused(root, path, "no cell of the column 'file_name' leads to one file.*there is no file 'a.png'", skip_bad=True)


@pytest.mark.parametrize(
    ("files", "table"),
    [
        ("cat/1.jpg dog/2.jpg", "path,width\ncat/1.jpg,1\ndog/2.jpg,2\n"),
        ("train/mask/1.jpg train/no_mask/2.jpg", "path,width\n1.jpg,1\n2.jpg,2\n"),
        ("Data/CLS/train/n1/n1_0.jpg Data/CLS/train/n2/n2_0.jpg", "ImageId,boxes\nn1_0,n1 1 1 9 9\n"),
        ("images/cat/1.jpg images/dog/2.jpg", "path,width\n1.jpg,1\n2.jpg,2\n"),
        ("x/1.jpg x/2.jpg", "path,width\nthumbs/1.jpg,1\nold/2.jpg,2\n"),
        ("1.jpg 2.jpg", "epoch,loss\n1,0.5\n2,0.4\n"),
        ("1.jpg 2.jpg", "1.jpg\n2.jpg\n"),
    ],
)
def test_pictures_with_some_table_beside_them_stay_images(make, files, table):
    make(files, {"some.csv": table})
    assert len(make.rows()) == 2 and make.outcome.kind == "images"


def test_the_options_for_csv_reach_the_table(make):
    make("a.jpg", {"labels.csv": "name:cafe\na.jpg:é\n".encode("utf-16")})
    assert make.rows(encoding="utf-16", delimiter=":") == [("a.jpg", "a.jpg", "é")]


def test_a_title_may_stand_above_the_table(make):
    make("x/a.jpg x/b.jpg", {"labels.csv": "Exported: today\n\nname,y\na.jpg,0\nb.jpg,1\n"})
    assert make.rows() == [("x/a.jpg", "a.jpg", 0), ("x/b.jpg", "b.jpg", 1)]


def test_metadata_may_have_no_column_but_the_names(make):
    make("a(1).png b(2).png", {"metadata.csv": "file_name\nb(2).png\na(1).png\n"})
    assert make.rows() == [("b(2).png", "b(2).png"), ("a(1).png", "a(1).png")]


def test_sounds_may_still_be_stored_as_the_field_image(make):
    make(*LAYOUTS["audio folder"][:2])
    make.rows(kind="folder", schema={"image": "bytes"})
    assert make.outcome.schema == {"image": "bytes", "file_name": "string", "text": "string"}


def test_an_append_reads_a_column_that_is_named_as_its_field(make, path):
    root = make(*LAYOUTS["Flickr8k"][:2])
    for mode in ("create", "append"):
        convert(root, path, mode=mode)
    assert [row["image"] for row in rf.open(path, images="bytes")] == [png(1, 1)] * 4


def test_a_table_by_itself_takes_files_only_when_asked(make):
    table = make("x/a.png x/b.png x/c.png", {"t.parquet": pa.table({"p": ["x/b.png", None, "x/a.png"]})}) / "t.parquet"
    assert make.rows(table) == [("x/b.png",), (None,), ("x/a.png",)]
    assert "--files p stores them" in make.outcome.notes[0]
    assert make.rows(table, files="p") == [("x/b.png", "x/b.png"), (None, None), ("x/a.png", "x/a.png")]
    assert (make.outcome.kind, make.outcome.schema) == ("parquet", {"image": "image?", "p": "string?"})
    assert "no row lists (1)" in make.outcome.warnings[0]


def test_files_of_any_kind_in_a_given_folder(make, path):
    root = make("docs/1.txt docs/2.txt a.png b.png c.pdf", {"meta/t.csv": "n,scan\n2,a.png\n1,b.png\n1,c.pdf\n"})
    table, files = root / "meta/t.csv", {"n": root / "docs", "scan": root}
    refused(table, path, "line 4: .*c.pdf is not a picture; --schema 'scan=bytes'", files=files)
    rows = make.rows(table, files=files, schema={"scan": "bytes"})
    assert rows == [
        ("docs/2.txt", "a.png", 2, "a.png"),
        ("docs/1.txt", "b.png", 1, "b.png"),
        ("docs/1.txt", "c.pdf", 1, "c.pdf"),
    ]
    refused(table, path, "--files scan=FOLDER", files="scan")
    with pytest.raises(rf.SchemaError, match="no column 'scans'"):
        convert(table, path, mode="overwrite", files="scans")
