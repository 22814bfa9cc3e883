"""Find the Arrow type that holds all the values of a `msgpack` field."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from recordfmt.arrow.nesting import LeafPath
from recordfmt.kernel.contract import EXACT_INTEGERS

MOST_MEMBERS = 1000  # of a struct; dicts that have more keys between them make a map
DEEPEST = 16  # levels of lists and dicts, of which Parquet and other readers allow only so many
_LARGE = 1 << 28  # items, bytes or characters in one batch, from which 32-bit offsets are not safe
_KINDS = {bool: "bools", int: "integers", float: "floats", str: "text", bytes: "bytes", list: "lists", dict: "dicts"}


class Place:
    """What the values at one place in a field have been: the field itself, a list's items, or a key of its dicts.

    Args:
        depth: The number of lists and dicts around it.
    """

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._kinds: set[type] = set()
        self._least = self._most = 0  # of the integers
        self._is_large = self._has_odd_floats = False
        self._items: Place | None = None
        self._members: dict[str, Place] = {}
        self._entries: tuple[Place, Place] | None = None  # keys and values, once the dicts are known to make no struct

    def add(self, values: list[Any]) -> None:
        """Take more values into account. All of one level are looked at together, which is far quicker than each."""
        kinds = set(map(type, values))
        for kind in kinds - {type(None)}:
            own: list[Any] = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
            self._kinds.add(kind)
            if kind is int:
                self._least, self._most = min(self._least, min(own)), max(self._most, max(own))
            elif kind is float:
                self._has_odd_floats = self._has_odd_floats or not all(map(math.isfinite, own))
            elif kind is not bool:
                self._is_large |= sum(map(len, own)) >= _LARGE
            if kind is list:
                self._item_place().add(list(itertools.chain.from_iterable(own)))
            elif kind is dict:
                self._add_dicts(own)

    def arrow_type(self) -> pa.DataType:
        """Return the type that holds the values. Where there is none, it is that of their JSON or MessagePack."""
        if self._misfit() is not None:
            if not self._fits_json():
                return pa.large_binary()
            return pa.json_(pa.large_string()) if any(place._is_large for place in self._places()) else pa.json_()
        if self._items is not None:
            return (pa.large_list if self._is_large else pa.list_)(self._items.arrow_type())
        if self._entries is not None:
            return pa.map_(*(place.arrow_type() for place in self._entries))
        if self._members:
            return pa.struct({name: place.arrow_type() for name, place in self._members.items()})
        if float in self._kinds:
            return pa.float64()
        if int in self._kinds:
            return pa.int64() if self._most < 2**63 else pa.uint64()
        if str in self._kinds:
            return pa.large_string() if self._is_large else pa.string()
        if bytes in self._kinds:
            return pa.large_binary() if self._is_large else pa.binary()
        return pa.bool_() if self._kinds else pa.null()

    def encoded_places(self, path: LeafPath = ()) -> Iterator[tuple[LeafPath, str, bool]]:
        """Yield each place that no type holds, with the words for what it has, and whether JSON can hold that."""
        if (misfit := self._misfit()) is not None:
            yield path, misfit, self._fits_json()
        elif self._items is not None:
            yield from self._items.encoded_places(path)
        elif self._entries is not None:
            yield from self._entries[1].encoded_places((*path, "value"))
        else:
            for name, place in self._members.items():
                yield from place.encoded_places((*path, name))

    def _misfit(self) -> str | None:
        """Return why no Arrow type holds the values here, whatever is inside them, or None if one does."""
        if self._kinds == {int, float}:
            is_exact = max(-self._least, self._most) <= EXACT_INTEGERS
            return None if is_exact else "floats, and integers that no float holds"
        if len(self._kinds) > 1:
            return " and ".join(words for kind, words in _KINDS.items() if kind in self._kinds)
        if self._least < 0 and self._most >= 2**63:
            return "negative integers, and some too large for int64"
        if self._kinds & {list, dict} and self._depth >= DEEPEST:
            return f"values nested more than {DEEPEST} deep"
        if self._entries is not None:
            keys = self._entries[0]
            is_one_type = len(keys._kinds) == 1 and type(None) not in keys._kinds and keys._misfit() is None
            return None if is_one_type else "dicts with None or several types as keys"
        return "only empty dicts" if dict in self._kinds and not self._members else None

    def _fits_json(self) -> bool:
        return not any(
            bytes in place._kinds or place._has_odd_floats or (place._entries and place._entries[0]._kinds != {str})
            for place in self._places()
        )

    def _places(self) -> Iterator["Place"]:
        """Yield this place and all those inside it."""
        yield self
        for inner in filter(None, [self._items, *self._members.values(), *(self._entries or ())]):
            yield from inner._places()

    def _item_place(self) -> "Place":
        self._items = self._items or Place(self._depth + 1)
        return self._items

    def _add_dicts(self, dicts: list[dict[Any, Any]]) -> None:
        if self._entries is None:
            names = dict.fromkeys(itertools.chain.from_iterable(dicts))
            if len(names.keys() | self._members.keys()) <= MOST_MEMBERS and all(map(_is_member_name, names)):
                for name in names:
                    self._member_place(name).add(list(map(dict.get, dicts, itertools.repeat(name))))
                return
        keys, values = self._entry_places()
        all_keys = list(itertools.chain.from_iterable(dicts))
        keys.add(all_keys)
        if None in all_keys:  # which a map cannot have as a key
            keys._kinds.add(type(None))
        values.add(list(itertools.chain.from_iterable(map(dict.values, dicts))))

    def _member_place(self, name: str) -> "Place":
        if name not in self._members:
            self._members[name] = Place(self._depth + 1)
        return self._members[name]

    def _entry_places(self) -> tuple["Place", "Place"]:
        """Return the places of the dicts' keys and values. The first call turns the members so far into those."""
        if self._entries is None:
            keys, values = self._entries = Place(self._depth + 1), Place(self._depth + 1)
            keys.add(list(self._members))
            for place in self._members.values():
                values._absorb(place)
            self._members = {}
        return self._entries

    def _absorb(self, other: "Place") -> None:
        """Take into account all the values that another place at the same depth has had."""
        self._kinds |= other._kinds
        self._least, self._most = min(self._least, other._least), max(self._most, other._most)
        self._is_large |= other._is_large
        self._has_odd_floats |= other._has_odd_floats
        if other._items is not None:
            self._item_place()._absorb(other._items)
        if self._entries or other._entries or len(self._members | other._members) > MOST_MEMBERS:
            for own, others in zip(self._entry_places(), other._entry_places(), strict=True):
                own._absorb(others)
        for name, place in other._members.items():
            self._member_place(name)._absorb(place)


def _is_member_name(key: object) -> bool:
    """Return whether a key can name a struct's member. Arrow's C interface would cut a name at a NUL."""
    return type(key) is str and "\0" not in key
