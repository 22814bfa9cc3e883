"""Pascal VOC datasets in the layouts that people have."""

import io

import numpy as np
import pytest
from PIL import Image
from support.detection import HEIGHT, WIDTH, voc, voc_object

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once

ANT, BEE = voc(voc_object("ant")), voc(voc_object("bee"))


def palette_png(numbers):
    image, file = Image.fromarray(numbers), io.BytesIO()
    image.putpalette(bytes(range(255, -1, -1)) * 3)
    image.save(file, "PNG")
    return file.getvalue()


def year(folder, lists, names="abc"):
    files = {f"{folder}/ImageSets/{name}.txt": text for name, text in lists.items()}
    for name in names:
        files |= {f"{folder}/JPEGImages/{name}.jpg": None, f"{folder}/Annotations/{name}.xml": voc(voc_object("dog"))}
    return files


def test_several_years_with_all_their_lists(run):
    lists = {"Main/train": "a\n", "Main/val": "b\n", "Main/trainval": "a\nb\n", "Main/dog_train": "a  1\nb -1\n"}
    files = year("VOCdevkit/VOC2007", lists | {"Main/test": "c\r\n", "Layout/train": "c 1\n"})
    done = run(
        files | year("VOCdevkit/VOC2012", {"Main/train": "b", "Main/trainval": "a\nb", "Segmentation/val": "b\nc"})
    )
    splits = {file[13:17] + file[-5]: (row["split"], row["segmentation_split"]) for file, row in done.rows.items()}
    assert splits == {
        "2007a": ("train", None),
        "2007b": ("val", None),
        "2007c": ("test", None),
        "2012a": ("trainval", None),
        "2012b": ("train", "val"),
        "2012c": (None, "val"),
    }
    assert len(done.metadata["classes"]) == 20 and done.rows["VOCdevkit/VOC2007/JPEGImages/a.jpg"]["labels"] == [11]
    assert "split is None for pictures that no list has (1)" in done.notes


def test_masks_by_class_and_by_object(run, tmp_path):
    objects = np.zeros((HEIGHT, WIDTH), np.uint8)
    objects[2:8, 2:8], objects[10:15, 20:30], objects[0] = 1, 2, 255
    classes = np.select([objects == 1, objects == 2], [12, 8], objects.astype(int)).astype(np.uint8)
    files = year("VOC2012", {"Segmentation/train": "a", "Segmentation/val": "b"}, "ab") | {
        "VOC2012/Annotations/a.xml": voc(voc_object("dog", (3, 3, 8, 8)), voc_object("cat", (21, 11, 30, 15))),
        "VOC2012/SegmentationObject/a.png": palette_png(objects),
        "VOC2012/SegmentationClass/a.png": palette_png(classes),
    }
    done = run(files)
    first, second = done.rows.values()
    assert np.array_equal(first["masks"], [objects == 1, objects == 2]) and np.array_equal(first["class_mask"], classes)
    assert (second["split"], second["masks"], second["class_mask"]) == ("val", None, None)
    described = done.metadata["masks"]["class_mask"]
    assert (described["kind"], described["image"], described["ignore"]) == ("classes", "image", 255)
    assert described["classes"][12] == "dog"
    assert np.array_equal(rf.open(tmp_path / "out0")[0]["class_mask"][..., 0], classes)

    files["VOC2012/Annotations/a.xml"] = voc(voc_object("cat", (21, 11, 30, 15)), voc_object("dog", (3, 3, 8, 8)))
    with pytest.raises(BadInput, match="object 1 of .*a.png lies outside box 1 of the XML; --drop masks"):
        run(files)
    assert run(files, drop="masks").outcome.rows == 2


def test_masks_in_the_colours_of_a_labelmap_and_no_xml(run):
    colours, file = np.zeros((HEIGHT, WIDTH, 3), np.uint8), io.BytesIO()
    colours[:5] = 250, 50, 83
    Image.fromarray(colours).save(file, "PNG")
    files = {"JPEGImages/a.jpg": None, "SegmentationClass/a.png": file.getvalue()}
    done = run(
        files | {"labelmap.txt": "# label:color_rgb:parts:actions\nant:1,2,3::\nbackground:0,0,0::\nbee:250,50,83::"}
    )
    assert done.metadata["masks"]["class_mask"]["classes"] == ["background", "ant", "bee"]
    assert done.only["class_mask"][[0, 9], 0].tolist() == [2, 0] and "boxes" not in done.schema
    with pytest.raises(BadInput, match=r"the colour \(250, 50, 83\), which stands for nothing"):
        run(files)


@pytest.mark.parametrize(
    ("pictures", "annotations"),
    [("{}", "{}"), ("{}/images", "{}/annotations"), ("images/{}", "Annotations/{}"), ("{}_images", "{}_xmls")],
)
def test_folders_of_splits(run, pictures, annotations):
    files = {}
    for split, content in (("valid", BEE), ("train", ANT)):
        files |= {f"{pictures.format(split)}/a.png": None, f"{annotations.format(split)}/a.xml": content}
    done = run(files)
    assert list(done.column("split").values()) == ["train", "valid"]
    assert list(done.class_names().values()) == [["ant"], ["bee"]]


def test_a_file_s_own_name_goes_before_its_filename(run):
    files = {f"images/{name}.png": None for name in ("a", "b", "c", "unlabelled")} | {
        "annotations/a.xml": voc(voc_object("ant"), filename="b.png"),
        "annotations/b.xml": voc(filename="a.png"),
        "annotations/3.xml": voc(voc_object("cat"), filename="c.png"),
        "annotations/project.xml": "<project/>",
    }
    done = run(files)
    assert done.class_names() == {"images/a.png": ["ant"], "images/b.png": [], "images/c.png": ["cat"]}
    assert "converts them too, but no boxes (1)" in done.notes and "not Pascal VOC (1)" in done.notes
    with pytest.raises(BadInput, match="gone.xml: no picture has this file's name"):
        run(files | {"annotations/gone.xml": ANT})


def test_nothing_of_an_object_is_lost_and_parts_are_not_objects(run):
    hand = voc_object("hand", (5, 5, 6, 6)).replace("object>", "part>")
    flags = "<pose>Left</pose><difficult>1</difficult><truncated>Unspecified</truncated><occluded>0.4</occluded>"
    content = voc(
        voc_object("person", (1.5, 2, " 30.25 ", 4), hand + flags), voc_object(), size=(0, 0), more="<owner/>"
    )
    done = run({"a.jpg": None, "a.xml": content})
    row = done.only
    assert done.class_names() == {"a.jpg": ["person", "ant"]}
    assert row["boxes"].tolist() == [[1.5, 2, 30.25, 4], [1, 2, 3, 4]]
    assert [row[flag].tolist() for flag in ("difficult", "truncated", "occluded")] == [[1, 0], [0, 0], [1, 0]]
    assert row["pose"] == ["Left", "Unspecified"]
    assert (row["attributes"][0]["part"][0]["name"], row["attributes"][0]["occluded"]) == ("hand", "0.4")
    assert "elements of the XML files: owner" in done.notes


def test_the_order_of_the_classes(run):
    files = {"a.jpg": None, "a.xml": voc(voc_object("cat"), voc_object("bee"))}
    assert run(files).only["labels"].tolist() == [1, 0]
    assert run(files, classes=["cat", "ant", "bee"]).only["labels"].tolist() == [0, 2]
    assert run(files | {"classes.txt": "dog\ncat"}).metadata["classes"] == ["dog", "cat", "bee"]


def test_another_encoding(run):
    files = {"a.jpg": None, "a.xml": voc(voc_object("蚂蚁")).encode("gbk")}
    with pytest.raises(BadInput, match="a.xml: this is not intact XML .*--encoding"):
        run(files)
    assert run(files, encoding="gbk").metadata["classes"] == ["蚂蚁"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ANT[:-5], "not intact XML"),
        ('<!DOCTYPE a [<!ENTITY e "ant">]>' + voc(voc_object("&e;")), "defines entities"),
        (voc(voc_object("")), "object 1: it should have one <name>"),
        (voc(voc_object(box=(9, 2, 3, 4))), "ends before it starts"),
        (voc(voc_object(box=("", 2, 3, 4))), "should be finite numbers"),
        (voc("<object><name>ant</name><robndbox/></object>"), "<robndbox> is not read"),
        (voc(voc_object(), size=(80, 40)), "annotated at 80x40, but the picture is 40x20"),
    ],
)
def test_bad_xml_makes_a_bad_row(run, content, message):
    done = run({"a.jpg": None, "a.xml": ANT, "b.jpg": None, "b.xml": content}, skip_bad=True)
    [skipped] = done.outcome.skipped
    assert skipped.place.endswith("b.xml") and message in skipped.reason


@pytest.mark.parametrize(
    ("listed", "numbered"),
    [
        ("ant", ["background", "ant"]),
        ("__ignore__\n_background_\nant", ["_background_", "ant"]),
        ("ant\nbg", ["ant", "bg"]),
    ],
)
def test_a_class_list_names_the_numbers_of_a_mask(run, listed, numbered):
    mask = palette_png(np.zeros((HEIGHT, WIDTH), np.uint8))
    done = run(
        {"JPEGImages/a.jpg": None, "Annotations/a.xml": ANT, "SegmentationClass/a.png": mask, "labels.txt": listed}
    )
    assert (done.metadata["classes"], done.metadata["masks"]["class_mask"]["classes"]) == (["ant"], numbered)


def test_photos_with_no_xml_get_a_warning_whose_advice_works(run, tmp_path, path):
    files = {f"images/{name}.png": None for name in "abc"} | {"annotations/all.csv": "id,y\na,0\nb,1\nc,0\n"}
    files |= {f"annotations/xmls/{name}.xml": voc(voc_object("cat")) for name in "ab"}
    assert "--from folder" in run(files).outcome.warnings[0]
    for kind in ("folder", "images"):
        assert convert(tmp_path / "in0", path, kind=kind, mode="overwrite").rows == 3
