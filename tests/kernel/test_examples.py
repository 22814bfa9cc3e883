"""Both kernels find the same TFRecord records, and parse them to the same columns."""

import random

import numpy as np
import pytest
from support.examples import blobs, example, floats, framed, ints, sized, varint

from recordfmt.kernel import native, twin

pytestmark = pytest.mark.once


def outcome(module, data, decode):
    buffer = np.frombuffer(data, np.uint8)
    bounds = module.find_tfrecords(buffer)
    columns = module.parse_examples(buffer, bounds, decode)
    return bounds.tolist(), columns and {name: list(map(plain, column)) for name, column in columns.items()}


def plain(value):
    return (value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else value


def any_list(draw, kind):
    count = draw.choice([0, 1, 1, 2, 20])
    numbers = [draw.choice([-1, 1]) * draw.getrandbits(draw.randrange(64)) for _ in range(count)]
    return [
        blobs(*(draw.randbytes(draw.randrange(5)) for _ in numbers)),
        floats(*numbers),
        sized(2, b"".join(b"\x0d" + draw.randbytes(4) for _ in numbers)),
        ints(*numbers),
        sized(3, b"".join(b"\x08" + varint(number) for number in numbers)),
    ][kind]


def any_example(draw):
    """Mostly as writers make them, but also with repeated names, lists and messages, which protobuf allows."""
    entries = []
    for kind in draw.choices(range(5), k=draw.randrange(5)):
        kinds = [kind if draw.random() < 0.95 else draw.randrange(5) for _ in range(draw.choice([0, 1, 1, 1, 2]))]
        parts = [sized(1, f"é{kind}".encode()), sized(2, b"".join(any_list(draw, one) for one in kinds))]
        entries.append(sized(1, b"".join(parts if draw.random() < 0.9 else draw.choices(parts, k=3))))
    cut = draw.randint(0, len(entries))
    return sized(1, b"".join(entries[:cut])) + sized(1, b"".join(entries[cut:])) + draw.choice([b"", sized(2, b"")])


def damaged(draw, data):
    at = draw.randrange(len(data))
    new = draw.choice([b"", draw.randbytes(1), b"\x80", b"\xff" * 9 + b"\x01", b"\x80" * 9 + b"\x02", b"\x80" * 10])
    return data[:at] + new + data[at + draw.choice([0, 1, len(new)]) :]


def test_the_kernels_agree_on_any_records():
    draw, parsed = random.Random(0), 0
    for _ in range(2000):
        records = [any_example(draw) for _ in range(draw.randint(1, 3))]
        if draw.random() < 0.5:
            records[-1] = damaged(draw, records[-1])
        data = framed(*records) if draw.random() < 0.9 else damaged(draw, framed(*records))
        decode = draw.random() < 0.8
        found = outcome(native, data, decode)
        assert found == outcome(twin, data, decode)
        parsed += bool(found[1])
    assert 600 < parsed < 1400


@pytest.mark.parametrize("module", [native, twin])
def test_columns(module):
    data = framed(example(a=ints(-1, 300), b=blobs(b"x")), example(c=b""), example(b=ints(), a=ints(2**63 - 1)))
    buffer = np.frombuffer(data + data[:20], np.uint8)
    bounds = module.find_tfrecords(buffer)
    assert (len(bounds), bounds[-1]) == (4, len(data))
    columns = module.parse_examples(buffer, bounds, True)
    assert {name: [np.asarray(part).tolist() for part in column] for name, column in columns.items()} == {
        "a": ["int64", [0, 2], [2, 1], [-1, 300, 2**63 - 1]],
        "b": ["bytes", [0, 2], [1, 0], [b"x"]],
        "c": [None, [], [], None],
    }
    for wrong in ([0, len(buffer) + 1], [-1, 40], [40, 0], [0, 15]):
        with pytest.raises(ValueError, match="no record there"):
            module.parse_examples(buffer, np.array(wrong), True)


def test_many_names():
    data = framed(*(example(**{f"f{n}": ints(n) for n in range(row, 600, 3)}) for row in range(6)))
    assert outcome(native, data, True) == outcome(twin, data, True)
    assert len(outcome(native, data, True)[1]) == 600
