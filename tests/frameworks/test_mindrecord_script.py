"""One script prints the same with MindSpore's classes and with recordfmt's."""

import subprocess
import sys

import mindspore.mindrecord
import pytest

import recordfmt.mindrecord

SCRIPT = """
import numpy as np
from {} import FAILED, SUCCESS, FileReader, FileWriter, MindPage
import {} as module

def rows(start):
    numbers = range(start, start + 6)
    return [dict(name=f"n{{n}}", label=[10, 2, 2][n % 3], data=b"x" * n, ids=np.arange(n)) for n in numbers]

def show(records):
    print([sorted((name, np.array(value).tolist()) for name, value in record.items()) for record in records])

writer = FileWriter("a.mindrecord", 1, overwrite=True)
types = dict(name=dict(type="string"), label=dict(type="int32"), data=dict(type="bytes"))
types["ids"] = dict(type="int64", shape=[-1])
writer.add_schema(types, "about")
writer.add_index(["name", "label"])
writer.set_page_size(1 << 20)
writer.write_raw_data(rows(1))
writer.commit()
writer = FileWriter.open_for_append("a.mindrecord")
writer.write_raw_data(rows(7))
writer.commit()
reader = FileReader("a.mindrecord")
print(reader.len(), reader.schema() == types)
show(reader.get_next())
reader.close()
page = MindPage("a.mindrecord")
page.category_field = "label"
print(page.candidate_fields, page.read_category_info())
show(page.read_at_page_by_id(0, 0, 3) + page.read_at_page_by_name("2", 2, 3))

print(SUCCESS, FAILED, repr(SUCCESS), int(SUCCESS), int(FAILED), bool(SUCCESS), SUCCESS == 0, SUCCESS == FAILED)
reader = FileReader(file_name="a.mindrecord", num_consumer=1, columns=["name"], operator=None)
for seen, row in enumerate(reader.get_next(), 1):
    if seen == 5:
        reader.close()
print(seen, reader.close(), list(reader.get_next()), reader.len())

for run in range(2):
    writer = FileWriter(file_name="b.mindrecord", shard_num=11, overwrite=True)
    writer.add_schema(types)
    writer.write_raw_data(rows(run) + rows(10))
    print(writer.commit() != FAILED)
for name in ("b.mindrecord00", "b.mindrecord10", [f"b.mindrecord{{n:02}}" for n in range(11)]):
    print(sorted(row["name"] for row in FileReader(name).get_next()))

def new_writer():
    writer = FileWriter("c.mindrecord")
    writer.add_schema(types)
    return writer

for error, mistake in [
    (module.ParamValueError, lambda: FileWriter("c.mindrecord", 0)),
    (module.ParamValueError, lambda: page.read_at_page_by_id(0, 0, 0)),
    (module.ParamTypeError, lambda: new_writer().write_raw_data(rows(0)[0])),
    (module.MRMInvalidSchemaError, lambda: FileWriter("d.mindrecord").add_schema(dict(n=dict(type="number")))),
    (module.MRMDefineCategoryError, lambda: setattr(page, "category_field", "ids")),
    (module.MindRecordException, lambda: new_writer().add_schema(types)),
]:
    try:
        mistake()
    except error as caught:
        print(isinstance(caught, module.MindRecordException))
"""


def test_a_script_moves_by_changing_its_import(tmp_path):
    outputs = []
    for module in ("mindspore.mindrecord", "recordfmt.mindrecord"):
        (tmp_path / module).mkdir()
        command = [sys.executable, "-c", SCRIPT.format(module, module)]
        outputs.append(subprocess.check_output(command, cwd=tmp_path / module, text=True))
    assert outputs[0] == outputs[1] and outputs[0].startswith("12 True\n")


def test_each_public_name_is_there_or_says_what_to_write():
    errors = [name for name in dir(mindspore.mindrecord) if name.endswith(("Error", "Exception"))]
    for name in {*mindspore.mindrecord.__all__, *errors} - set(recordfmt.mindrecord.__all__):
        with pytest.raises(ImportError, match=f"has no {name}; (call|catch|remove) "):
            getattr(recordfmt.mindrecord, name)
