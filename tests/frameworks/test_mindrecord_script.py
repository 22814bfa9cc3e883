"""One script prints the same with MindSpore's classes and with recordfmt's."""

import subprocess
import sys

SCRIPT = """
import numpy as np
from {} import FileReader, FileWriter, MindPage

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
"""


def test_a_script_moves_by_changing_its_import(tmp_path):
    outputs = []
    for module in ("mindspore.mindrecord", "recordfmt.mindrecord"):
        (tmp_path / module).mkdir()
        command = [sys.executable, "-c", SCRIPT.format(module)]
        outputs.append(subprocess.check_output(command, cwd=tmp_path / module, text=True))
    assert outputs[0] == outputs[1] and outputs[0].startswith("12 True\n")
