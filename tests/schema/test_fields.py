"""How types are spelled, and which names and schemas are allowed."""

import pytest

import recordfmt as rf
from recordfmt.schema import Field

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("spelling", "canonical"),
    [
        (" Float32 [ -1 , 4 ] ? ", "float32[-1,4]?"),
        ("int8[]", "int8[]"),
        ({"type": "int32", "shape": [-1]}, "int32[-1]"),
        ({"type": "float32", "shape": (2, 3)}, "float32[2,3]"),
        ({"type": "string"}, "string"),
        ({"type": "string?"}, "string?"),
        ({"type": "image", "shape": [-1], "nullable": True}, "image[-1]?"),
    ],
)
def test_spellings(path, spelling, canonical):
    rf.write(path, [], {"x": spelling})
    assert rf.open(path).schema == {"x": canonical}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"x": "flaot32"}, "'x'.*did you mean 'float32'"),
        ({"x": "str"}, "did you mean 'string'"),
        ({"x": "int32[-2]"}, "-1 if it varies"),
        ({"x": "int32[1.5]"}, "cannot read the type"),
        ({"x": int}, "cannot read the type"),
        ({"x": {"type": "int32", "shpe": [1]}}, "cannot read the type"),
        ({"x": {"type": "int32", "shape": [None]}}, "-1 if it varies"),
        ({"x": "string[2]"}, r"only the shape \[-1\]"),
        ({"x": "int8[2,0]?"}, "could not tell None"),
        ({"x": "msgpack[-1]"}, "takes no shape"),
        ({"x": f"int8{[1] * 33}"}, "at most 32 dimensions"),
        ({"x": f"int64[{2**38}]"}, "1 TiB"),
        ({"x" * 4097: "int8"}, "4096 bytes"),
        ({1: "int8"}, "must be a string"),
        ({"\ud800": "int8"}, "Unicode"),
        ({}, "from 1 to 65,536 fields"),
        (dict.fromkeys(map(str, range(65_537)), "int8"), "from 1 to 65,536 fields"),
        (["x"], "maps names to types"),
    ],
)
def test_bad_schemas_leave_nothing_behind(path, schema, cause):
    with pytest.raises(rf.SchemaError, match=cause):
        rf.Writer(path, schema)
    assert not path.exists()


@pytest.mark.parametrize(
    ("spelling", "properties"),
    [
        ("bool", {"is_numeric", "is_scalar"}),
        ("uint8?", {"is_numeric", "is_scalar", "is_integer"}),
        ("int64[]", {"is_numeric", "is_integer"}),
        ("bfloat16[2,-1]", {"is_numeric", "is_float", "varies"}),
        ("float64[2,0]", {"is_numeric", "is_float"}),
        ("complex64", {"is_numeric", "is_scalar", "is_complex"}),
        ("string", set()),
        ("image[-1]", {"varies"}),
    ],
)
def test_a_field_s_properties(spelling, properties):
    field = Field.parse("x", spelling)
    names = ("is_numeric", "is_scalar", "is_integer", "is_float", "is_complex", "varies")
    assert {name for name in names if getattr(field, name)} == properties


def test_any_name_that_a_csv_header_might_hold(path):
    names = ["a", "A", "", " ", "two words", 'say "x"', "it's", "[b]", "a.b", "select", "rowid", "_row", "_ROW", "1"]
    names += ["_offset", "_0_a", "_len_a", "größe", "价格", "tab\t", "line\n", "nul\0", "x); DROP TABLE records;--"]
    schema = {name: "int64[-1]" if at % 2 else "int64" for at, name in enumerate(names)}
    rf.write(path, [{name: [at] if at % 2 else at for at, name in enumerate(names)}], schema, index=names)
    dataset = rf.open(path)
    assert dataset.schema == schema
    assert [value.item() if at % 2 else value for at, value in enumerate(dataset[0].values())] == [*range(len(names))]


def test_more_fields_than_sqlite_has_columns(path):
    schema = {f"n{at}": "float32" for at in range(2500)} | {f"s{at}": "string" for at in range(2500)}
    record = {name: 1.5 if name[0] == "n" else name for name in schema}
    rf.write(path, [record], schema)
    assert rf.open(path)[0] == record
