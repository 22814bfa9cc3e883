"""The interface of a transform: something that `rf.open` is given to turn a field's stored files into arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.schema import Field

Uniforms = NDArray[np.float64]  # [rows, draws], each from 0 up to but not including 1
# By field, a value for each row: a file's bytes, a seekable file, a list of files' bytes, or None.
Files = Mapping[str, Sequence[Any]]


class BadFile(Exception):
    """A transform cannot decode a file. The plan, which knows its shard and row, turns this into an error for users.

    Attributes:
        at: The row's place among those of the call.
        problem: Words that complete the sentence "the field holds ...".
        is_damage: False if the file is sound, but cannot be given in the form that was asked for.
        field: The field with that file, if it is not the one that the transform is for.
    """

    def __init__(self, at: int, problem: str, is_damage: bool = True, field: str | None = None) -> None:
        super().__init__(problem)
        self.at, self.problem, self.is_damage, self.field = at, problem, is_damage, field


class FileTransform(ABC):
    """Decodes one field's files, a batch at a time. It never changes, so threads share it, and it can be pickled.

    Its `repr` says all that decides its results, as a job that is resumed compares that.
    """

    @property
    def draws(self) -> int:
        """How many random numbers it needs for each row."""
        return 0

    @property
    def seeks(self) -> bool:
        """Whether it reads only parts of a file, and so wants a seekable file in place of bytes."""
        return False

    def inputs(self, name: str) -> tuple[str, ...]:
        """Return the stored fields that it reads in order to give the field `name`."""
        return (name,)

    @abstractmethod
    def result_field(self, stored: Field) -> Field:
        """Return the type of its results, as a field with the stored one's name."""

    @abstractmethod
    def column(self, stored: Field, files: Files, uniforms: Uniforms) -> Any:
        """Return some rows' results in the form that a batch has for `result_field`, or raise `BadFile`.

        Args:
            stored: The field to decode.
            files: The rows' values of the fields that `inputs` names.
            uniforms: The rows' random numbers. All fields of a row get the same.
        """
