"""Read what the name of an array, a group or a folder says: its split, its number, and the sort of thing it holds."""

import re
from collections.abc import Collection
from functools import lru_cache

from recordfmt.convert.layout.splits import find_minor_split, find_split

UNNAMED_FIELD = "data"

_SEPARATORS = "-_. "
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NUMBER = re.compile("[0-9]+")
_SHARD_COUNT = re.compile(r"(?<=[0-9])[-_]of[-_][0-9]+")
_LETTER_AND_SPLIT = re.compile(r"[xy](train|valid|val|test)|(train|valid|val|test)[xy]", re.IGNORECASE)

_PART_WORDS = frozenset({"part", "shard", "chunk", "batch", "rank", "worker", "partition"})
_SAMPLE_WORDS = frozenset(
    {"case", "clip", "demo", "episode", "example", "frame", "image", "img", "item", "patient", "sample", "scan"}
    | {"slice", "subject", "traj", "trajectory", "utt", "utterance"}
)
_LABEL_WORDS = frozenset({"y", "label", "target", "gt"})
_VECTOR_WORDS = frozenset({"emb", "embed", "embedding", "feat", "feature", "token"})
_CONTENT_WORDS = frozenset(
    {*_LABEL_WORDS, *_VECTOR_WORDS, "x", "action", "annotation", "audio", "caption", "data", "depth"}
    | {
        "id",
        "image",
        "img",
        "input",
        "latent",
        "mask",
        "mel",
        "output",
        "reward",
        "rgb",
        "seg",
        "segmentation",
        "state",
    }
    | {"text", "obs", "observation", "hr", "lr"}
)
_SIDE_WORDS = frozenset(
    {"classes", "classnames", "categories", "columns", "mean", "std", "stddev", "variance", "vocab", "vocabulary"}
    | {"meta", "metadata"}
)
_CLASS_NAMES = re.compile(r"(list.?)?classes|categories|(class|label|target|category).?(names|list)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def take_split(name: str, may_be_minor: bool = False) -> tuple[str | None, str]:
    """Return the split in a name, or None, and the name without it: ("train", "x") for x_train, trainx or xTrain."""
    if match := _LETTER_AND_SPLIT.fullmatch(name):
        split = (match[1] or match[2]).lower()
    elif (found := find_split(name) or (find_minor_split(name) if may_be_minor else None)) and found.split != "pred":
        split = found.split
    else:
        return None, name

    def touches_letters(match: re.Match[str]) -> bool:
        before, after = name[: match.start()][-1:], name[match.end() :][:1]
        return (before.islower() and match[0].islower()) or after.islower()

    word = min(re.finditer(split, name, re.IGNORECASE), key=touches_letters, default=None)
    if word is None:  # the name has two splits, as in train_test_ratio
        return None, name
    before, after = name[: word.start()], name[word.end() :]
    return split, before + after.lstrip(_SEPARATORS) if after else before.rstrip(_SEPARATORS)


def numbers_in(name: str) -> tuple[int, ...]:
    """Return the numbers in a name, but for the count in 00001-of-00004."""
    return tuple(map(int, _NUMBER.findall(_SHARD_COUNT.sub("", name))))


@lru_cache(maxsize=4096)
def pattern_of(name: str) -> str:
    """Return a name with a 0 for each number, which is the same for all of a numbered series."""
    return _NUMBER.sub("0", _SHARD_COUNT.sub("", name))


def varying_numbers(series: Collection[str]) -> list[bool]:
    """Return, for each number in names of one pattern, whether it differs between them."""
    return [len(set(numbers)) > 1 for numbers in zip(*map(numbers_in, series), strict=True)]


def shared_name(series: Collection[str]) -> str:
    """Return what names of one pattern share, without words such as "part": "resnet50" for resnet50_part_3."""
    varies = iter(varying_numbers(series))
    first = _SHARD_COUNT.sub("", next(iter(series)))
    unnumbered = _NUMBER.sub(lambda number: "" if next(varies) else number[0], first)
    pieces = re.findall(r"([^-_. ]+)([-_. ]?)", unnumbered)
    return "".join(word + after for word, after in pieces if word.lower() not in _PART_WORDS).rstrip(_SEPARATORS)


def has_shard_count(name: str) -> bool:
    """Return whether a name is numbered like 00001-of-00004."""
    return bool(_SHARD_COUNT.search(name))


def has_attached_number(name: str) -> bool:
    """Return whether a name ends as x1 does, with one digit straight after a letter."""
    return bool(re.search(r"[^\W\d_][0-9]$", name))


def names_parts(name: str) -> bool:
    """Return whether a name has a word such as "shard"."""
    return not _PART_WORDS.isdisjoint(_words(name))


def names_a_sample(name: str) -> bool:
    """Return whether a name is one word such as "episode", and perhaps numbers."""
    return bool(words := _words(name)) and _SAMPLE_WORDS.issuperset(words)


def names_content(name: str) -> bool:
    """Return whether a name says what sort of data it holds, as "masks" and "text_emb" do and a class does not."""
    return any(word.removesuffix("s") in _CONTENT_WORDS for word in _words(name))


def names_vectors(name: str) -> bool:
    """Return whether a name is one such as "embeddings", whose array has rows even if it is square."""
    return any(word.removesuffix("s") in _VECTOR_WORDS for word in _words(name))


def names_labels(name: str) -> bool:
    """Return whether a name is one such as "y" or "labels"."""
    return not names_side_value(name) and any(word.removesuffix("s") in _LABEL_WORDS for word in _words(name)[-1:])


def names_side_value(name: str) -> bool:
    """Return whether a name is one such as "mean" or "class_names", which describe all the rows at once."""
    words = _words(name)
    return not _SIDE_WORDS.isdisjoint(words) or names_classes(name) or words == ["feature", "names"]


def names_classes(name: str) -> bool:
    """Return whether a name is one for the list of the classes' names."""
    return bool(_CLASS_NAMES.fullmatch(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
