"""Pair the .bin and .idx files of Megatron's datasets, and tell the pairs that are fields from those that are parts."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path

from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.splits import find_split
from recordfmt.convert.source import BadInput, Part

TOKENS = "tokens"

# Megatron's preprocess_data.py writes a pair for each JSON key, and fairseq one for each language of a translation.
_KEYED_NAME = re.compile(r"(?P<prefix>.+?)_(?P<key>(?:input_|loss_|attention_)?[^\W\d_]+)_(?:document|sentence)")
_TRANSLATION_NAME = re.compile(r"(?P<prefix>.+\.(?P<from>\w+)-(?P<to>\w+))\.(?P<key>(?P=from)|(?P=to))")


def index_parts(layout: Layout) -> list[Part]:
    """Return a part for each .idx file that is in a layout or belongs to one of its .bin files."""
    parts: dict[str, Part] = {}
    for part in layout.parts:
        index = part.path.with_suffix(".idx")
        if not index.is_file():
            raise BadInput(
                f"{part.path}: no {index.name} is beside it, and raw numbers, such as nanoGPT's tokens, do not say "
                "their dtype or where a row ends; read them with np.memmap and pass the rows to rf.write"
            )
        if not index.with_suffix(".bin").is_file():
            raise BadInput(
                f"{index}: its tokens, {index.stem}.bin, are missing; if they came in pieces, join those first"
            )
        parts.setdefault(os.path.abspath(index), part._replace(path=index))
    return list(parts.values())


def fields_by_part(parts: list[Part], documents: Callable[[Path], int]) -> dict[Part, dict[str, Path]]:
    """Return the .idx file of each field, for each run of rows.

    Files are the fields of the same rows if their names differ only in a key, and they have as many documents.
    """
    groups: dict[Hashable, list[tuple[str, Part]]] = defaultdict(list)
    for part in parts:
        match = _TRANSLATION_NAME.fullmatch(part.path.stem) or _KEYED_NAME.fullmatch(part.path.stem)
        if match and not find_split(match["key"]):
            groups[part.path.parent, match["prefix"], part.split].append((match["key"], part))
        else:
            groups[part].append((TOKENS, part))
    runs = {}
    for group in groups.values():
        fields = {key: part.path for key, part in group}
        has_one_length = len(set(map(documents, fields.values()))) == 1
        if len(fields) == len(group) > 1 and has_one_length:
            runs[group[0][1]] = fields
        elif len(group) > 1 and _TRANSLATION_NAME.fullmatch(group[0][1].path.stem):
            raise BadInput(" but ".join(f"{path} has {documents(path):,} sentences" for path in fields.values()))
        else:
            runs |= {part: {TOKENS: part.path} for _, part in group}
    keys = {key for fields in runs.values() for key in fields} - {TOKENS}
    for part, fields in runs.items():  # a split may lack some of the keys that the others have
        match = _TRANSLATION_NAME.fullmatch(part.path.stem) or _KEYED_NAME.fullmatch(part.path.stem)
        if match and match["key"] in keys and TOKENS in fields:
            runs[part] = {match["key"]: part.path}
    return runs
