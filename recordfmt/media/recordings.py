"""What the transforms of audio and video share: their options, their choice of a span, and their columns."""

import dataclasses
import math
import numbers
import reprlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentError, ArgumentTypeError, CorruptError
from recordfmt.format.record.columns import masked
from recordfmt.media.transform import BadFile, Files, FileTransform, Uniforms
from recordfmt.ragged import join_rows
from recordfmt.recordings import File, Undecodable
from recordfmt.schema import Field, Schema
from recordfmt.schema.refusal import describe

PLACEMENTS = ("start", "center", "random")


@dataclasses.dataclass(frozen=True)
class RecordingTransform(FileTransform):
    """Decodes an `audio` or `video` field. A subclass's attributes are the options that users give in a dict."""

    @classmethod
    def by_field(cls, type_name: str, argument: object, schema: Schema) -> dict[str, Self]:
        """Return the transform of each field for `rf.open`'s argument `audio` or `video`, which `type_name` names."""
        if not isinstance(argument, Mapping):
            raise ArgumentTypeError(
                f"{type_name} must be a dict of options, which may be empty, not {reprlib.repr(argument)}"
            )
        if not is_by_field(argument):
            transform = cls._from_options(type_name, argument)
            if not (names := [field.name for field in schema if field.type == type_name]):
                raise ArgumentError(
                    f"{type_name}= has no field to decode, as none has the type {type_name}; if a field of bytes holds "
                    "such files, write it again with that type"
                )
            return dict.fromkeys(names, transform)
        transforms = {}
        for name, options in argument.items():
            if not isinstance(options, Mapping | None):
                raise ArgumentError(
                    f"{type_name} mixes options with fields: give {name!r} inside the dict of each field that it is for"
                )
            if schema[name].type != type_name:
                raise ArgumentError(f"{type_name} names field {name!r}, which is {schema[name]} and not {type_name}")
            if options is not None:
                transforms[name] = cls._from_options(f"{type_name}[{name!r}]", options)
        return transforms

    @classmethod
    def _from_options(cls, argument: str, options: Mapping[str, Any]) -> Self:
        known = [option.name for option in dataclasses.fields(cls)]
        for name in options:
            if name not in known:
                raise ArgumentError(f"{argument} has no option {name!r}; {suggestion(name, known)}")
        try:
            return cls(**options)
        except (ArgumentError, ArgumentTypeError) as error:
            raise type(error)(f"in {argument}, {error}") from None

    @abstractmethod
    def decode(self, file: File, uniform: float) -> NDArray[Any]:
        """Return one file's result, or raise `Undecodable`. `uniform` places a random span."""

    def column(self, stored: Field, files: Files, uniforms: Uniforms) -> Any:
        field, values = self.result_field(stored), files[stored.name]
        assert field.shape is not None
        results = self._results(values, uniforms[:, 0].tolist() if self.draws else [0.0] * len(values))
        if field.varies:
            return join_rows(list(results), field.dtype, field.shape, field.nullable)
        column = np.empty((len(values), *field.shape), field.dtype)
        for at, result in enumerate(results):
            column[at] = 0 if result is None else result
        return masked(column, np.array([value is None for value in values], bool)) if field.nullable else column

    def _results(self, files: Any, uniforms: list[float]) -> Iterator[NDArray[Any] | None]:
        for at, (file, uniform) in enumerate(zip(files, uniforms, strict=True)):
            try:
                yield None if file is None else self.decode(file, uniform)
            except Undecodable as error:
                raise BadFile(at, str(error)) from error


def is_by_field(argument: Mapping[str, object]) -> bool:
    """Return whether an argument `audio` or `video` has options for each field, and not one set for all."""
    return any(isinstance(value, Mapping) for value in argument.values())


def for_fields(
    type_name: str, argument: Mapping[str, Any] | None, schema: Schema, new_names: Mapping[str, str]
) -> Mapping[str, Any] | None:
    """Return an argument `audio` or `video` for another version's schema, as `ValueForms.for_schema` describes."""
    names = {field.name for field in schema if field.type == type_name}
    if argument is None or not is_by_field(argument):
        return argument if names else None
    kept = {new_names[name]: options for name, options in argument.items() if new_names.get(name) in names}
    return kept if is_by_field(kept) else None


def span_start(placement: str | None, length: int, total: int, uniform: float) -> int:
    """Return where a span of some length starts among `total` frames, for one of `PLACEMENTS`."""
    spare = max(total - length, 0)
    if placement == "random":
        return min(int(uniform * (spare + 1)), spare)
    return spare // 2 if placement == "center" else 0


def checked_seconds(name: str, value: object) -> float:
    """Return an argument that is a time or a duration as a float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a number of seconds, not {reprlib.repr(value)}")
    if not 0 <= float(value) < math.inf:
        raise ArgumentError(f"{name} must be finite and at least 0, not {value}")
    return float(value)


@contextmanager
def users_file(value: Any) -> Iterator[File]:
    """Give the argument `file` of a public function. `Undecodable` within the block becomes a `CorruptError`."""
    file = bytes(value) if isinstance(value, bytearray | memoryview) else value
    if not isinstance(file, bytes) and not (hasattr(file, "read") and hasattr(file, "seek")):
        raise ArgumentTypeError(f"file must be a file's bytes or a seekable binary file, not {describe(value)}")
    try:
        yield file
    except Undecodable as error:
        raise CorruptError(f"cannot decode the value, which is {error}") from None
