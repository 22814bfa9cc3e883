"""Advice for a value that `update` cannot store. A stored field's type is fixed, so the value has to change."""

import contextlib
import reprlib
from collections.abc import Iterator

import recordfmt as rf
from recordfmt.schema import Field, Schema
from recordfmt.schema.classes import class_names

_FILE_OWNERS = {"image": "an image's", "audio": "a sound's", "video": "a video's"}


@contextlib.contextmanager
def advising_on_misfits(dataset: rf.Dataset, for_none: str) -> Iterator[None]:
    """Reword an error of the `with` block about a value that does not fit its field, so that it says what to do.

    It goes by the message, "field 'a': expected T, got V", as that is all that the readers of tables have in common.

    Args:
        dataset: The dataset that is being updated.
        for_none: What to do about None for a field that cannot be None.
    """
    try:
        yield
    except rf.Error as error:
        fields = list(Schema.parse(dataset.schema))
        for field in fields:
            place, problem, got = str(error).partition(f"field {field.name!r}: expected {field}, got ")
            if problem:
                classes = class_names(fields, dataset.metadata).get(field.name, {})
                message = place + problem + _with_advice(field, got, classes, for_none)
                raise rf.SchemaError(message, field=field.name) from None
        raise


def _with_advice(field: Field, got: str, classes: dict[int, str], for_none: str) -> str:
    """Return the end of a message, which describes the value, with any advice."""
    if got.startswith("None, which"):
        return f"None, which the field cannot hold; {for_none}"
    if field.type in _FILE_OWNERS:
        return f"{got}; {_FILE_OWNERS[field.type]} file is set from Python, with rf.update and the file's bytes"
    if numbers := [str(number) for number, name in classes.items() if reprlib.repr(name) in got]:
        return f"{got}; write the number of that class, which is {' or '.join(numbers)}"
    return got
