"""Find splits in the names of arrays and groups, as in x_train, test_images or train/x."""

from collections import defaultdict

from recordfmt.convert.layout.arrays.names import UNNAMED_FIELD, names_side_value, pattern_of, take_split
from recordfmt.convert.layout.arrays.plan import Entry, Names


def splits_named(entries: list[Entry]) -> set[str]:
    """Return the splits that the names of these arrays hold, whether or not they mean them."""
    return {split for entry in entries if entry.array.has_rows and (split := _take_split(entry)[0])}


def separate_splits(entries: list[Entry], has_other_splits: bool, keeps_given: bool) -> tuple[list[Entry], list[Entry]]:
    """Move the splits from the names of one file's or folder's arrays to their parts, if the names do mean splits.

    Args:
        entries: The arrays.
        has_other_splits: Whether the source as a whole has several splits, so that one alone here is one too.
        keeps_given: Whether the parts' splits are the user's, and stay.

    Returns:
        The arrays that may hold rows, and those that lie beside the splits and are in none.
    """
    may_be_minor = len(splits_named(entries)) > 1
    found = [(entry, *_take_split(entry, may_be_minor)) for entry in entries]
    by_split: dict[str | None, list[Entry]] = defaultdict(list)
    for entry, split, names in found:
        if entry.array.has_rows and not names_side_value(names[-1]):
            by_split[split].append(entry._replace(names=names))
    unsplit = by_split.pop(None, [])
    is_training_unnamed = _is_training_unnamed(by_split, unsplit)
    if not (is_training_unnamed or _are_splits(by_split, unsplit, has_other_splits)):
        return entries, []

    within, beside = [], []
    spellings: dict[str, Names] = {}  # X_train and x_test are one field
    for entry, split, names in found:
        split = split or ("train" if is_training_unnamed else None)
        if split is None:
            beside.append(entry)
        else:
            part = entry.part._replace(split=entry.part.split if keeps_given else split, member=split)
            within.append(entry._replace(names=names, part=part))
    if not any(_has_names_differing_in_case(own) for own in by_split.values()):
        within = [one._replace(names=spellings.setdefault(one.name.lower(), one.names)) for one in within]
    return within, beside


def are_splits_of_release_1(within: list[Entry], entries: list[Entry]) -> bool:
    """Return whether release 1 found the splits too: if each name has a field as well, and each split the same ones."""
    fields: dict[str | None, set[Names]] = defaultdict(set)
    for entry in within:
        fields[entry.part.member].add(entry.names)
    has_fields = all(take_split(entry.names[-1])[1] for entry in entries)
    return has_fields and len(fields) > 1 and len(set(map(frozenset, fields.values()))) == 1


def _take_split(entry: Entry, may_be_minor: bool = False) -> tuple[str | None, Names]:
    """Return the first split in an array's names, and the names without it. A single value's own name has none."""
    own = () if entry.array.has_rows else entry.names[-1:]
    taken = [take_split(name, may_be_minor) for name in entry.names[: len(entry.names) - len(own)]]
    split = next((split for split, _ in taken if split), None)
    rest = [rest if found == split else name for (found, rest), name in zip(taken, entry.names, strict=False)]
    return split, (*filter(None, rest), *own) or (UNNAMED_FIELD,)


def _is_training_unnamed(by_split: dict[str | None, list[Entry]], unsplit: list[Entry]) -> bool:
    """Return whether the arrays are named like x, y, x_test and y_test. With one length, they are fields."""
    named = [entry for own in by_split.values() for entry in own]
    return (
        bool(named)
        and by_split.keys().isdisjoint({"train", "training"})
        and {entry.names for entry in named} <= {entry.names for entry in unsplit}
        and len({entry.array.shape[0] for entry in named + unsplit}) > 1
    )


def _are_splits(by_split: dict[str | None, list[Entry]], unsplit: list[Entry], has_other_splits: bool) -> bool:
    """Return whether names mean splits, as they do not in train_loss beside epoch, or train_mask beside x."""
    named = [entry for own in by_split.values() for entry in own]
    if len(by_split) < 2:
        return bool(named) and has_other_splits and not unsplit
    if unsplit:
        has_one_length = len({entry.array.shape[0] for entry in named + unsplit}) == 1
        if has_one_length or sum(one.array.nbytes for one in unsplit) > sum(one.array.nbytes for one in named):
            return False
    fields = [{pattern_of(entry.names[-1]).lower() for entry in own} for own in by_split.values()]
    are_groups = all(len(entry.names) < len(entry.array.names) for entry in named)
    return are_groups or bool(set.intersection(*fields)) or len({entry.array.shape[0] for entry in named}) > 1


def _has_names_differing_in_case(entries: list[Entry]) -> bool:
    return len({entry.name.lower() for entry in entries}) < len({entry.name for entry in entries})
