"""A plain Python model of paths into `msgpack` fields, and awkward values to test them with."""

import collections
import math
import operator

NUMBERS = [False, True, 0, 1, 2, -1, 1.0, -0.0, 0.5, 2**53 + 1, 2.0**53, -(2**63), 2**63 - 1, 2**63, 2**63 + 1]
NUMBERS += [2.0**63, 2**64 - 1, 2.0**64, 1e300, math.inf, -math.inf]
TEXTS = ["", "1", "1.0", "a", "A", "a\0b", "é", "😀", "09223372036854775808"]
BYTES = [b"", b"1", b"a", b"\0", b"\1", b"\6", b"\xff"]
VALUES = [*NUMBERS, *TEXTS, *BYTES]
OPERANDS = [*VALUES, 2**64, 2**63 + 2, -(2**63) - 1, 10**400, -(10**400), 10**300, 0.25]
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def at(value, *keys):
    """What a path leads to."""
    if isinstance(value, list):
        results = [result for result in (at(item, *keys) for item in value) if result is not None]
        flat = [item for result in results for item in (result if isinstance(result, list) else [result])]
        return flat if results or not keys else None
    if not keys:
        return value
    return at(value.get(keys[0]), *keys[1:]) if isinstance(value, dict) else None


def items(found):
    return found if isinstance(found, list) else [found]


def equals(found, value):
    """SQL's three-valued answer."""
    return None if found is None else any(item == value for item in items(found))


def ordered(found, symbol, value):
    def family(one):
        return float if isinstance(one, int) else type(one)

    return None if found is None else family(found) is family(value) and ORDERINGS[symbol](found, value)


def counts(results):
    distinct = ({math.nan if item != item else item for item in items(found)} for found in results)
    return collections.Counter(item for own in distinct for item in own)


def random_meta(random):
    """A value whose `x` is of any kind, whose `n.deep` is a small number, and whose `turns` is a list of maps."""
    if random.random() < 0.1:
        return random.choice([None, 5, "x", [], {}])
    single = [*VALUES, math.nan, None]
    meta = {
        "x": random.choice(single) if random.random() < 0.9 else random.choices(single, k=random.randrange(4)),
        "n": {"deep": random.randrange(4)},
        "turns": [{"role": random.choice(["user", "bot", None])} for _ in range(random.randrange(4))],
    }
    return {key: value for key, value in meta.items() if random.random() < 0.9}
