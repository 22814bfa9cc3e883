"""Settle the Arrow type of one field, by looking at all its values if need be, and then convert its batches."""

import bisect
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from recordfmt.arrow.nesting import LeafPath, is_list, map_leaves, nested_fields
from recordfmt.arrow.origin import Origin
from recordfmt.errors import SchemaError
from recordfmt.export.arrow import BatchWithNulls
from recordfmt.export.typed.casting import Misfit
from recordfmt.export.typed.features import column_feature
from recordfmt.export.typed.forms import Form
from recordfmt.export.typed.inference import Place
from recordfmt.export.typed.labels import Classes
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field


class TypedColumn:
    """One field as an Arrow column.

    While `needs_pass` is true, call `survey` for each batch of the fields in `names`, and then `end_pass`. After that,
    `arrow_field` is settled, and `array` converts batches.

    Args:
        field: The field.
        remembered: The form of the column that it came from, if there is one. It is used only if it holds all rows.
        classes: The class names within the field. They are used only if every label has one.

    Attributes:
        needs_pass: Whether all the rows must be looked at, or looked at again.
        is_remembered: Whether the column has the type that the field came from.
    """

    def __init__(self, field: Field, remembered: Form | None, classes: Classes) -> None:
        self.field, self._all_classes = field, classes
        self.is_remembered = remembered is not None
        self._has_failed = False
        if remembered is None:
            self._use_default()
        else:
            self._use(remembered)
            self.needs_pass |= remembered.is_in_doubt

    @property
    def names(self) -> list[str]:
        """The fields that the column is made of."""
        return [self.field.name] if isinstance(self._form, Place) else self._form.names

    def survey(self, batch: BatchWithNulls, first_row: int) -> None:
        """Take one batch into account."""
        if isinstance(self._form, Place):
            self._form.add(batch[self.field.name][0])
        elif not self._has_failed:
            try:
                array = self._converted(batch, first_row)
            except SchemaError as error:
                if not self.is_remembered:
                    raise
                warn_caller(f"{error}, so it does not go back to the type that it came from")
                self._has_failed = True
            else:
                if self._classes:
                    map_leaves(array, self._check_labels)

    def end_pass(self) -> None:
        """Settle what the batches so far have shown, which were all."""
        self.needs_pass = False
        if isinstance(self._form, Place):
            self._use(self._inferred_form(self._form))
        elif self._has_failed:
            self._has_failed = self.is_remembered = False
            self._use_default()

    def arrow_field(self) -> pa.Field:
        """Return the column's name, type, nullability and metadata."""
        column = self._settled_form.origin.column
        # `datasets` passes over the feature of a column that is not nullable.
        is_nullable = column.nullable or self.field.nullable or self.feature() is not None
        return pa.field(self.field.name, self._type, is_nullable, column.metadata)

    def feature(self) -> Mapping[str, Any] | None:
        """Return Hugging Face's description of the column, or None if its type says all."""
        labels = {path: {"_type": "ClassLabel", "names": names} for path, names in self._classes.items()}
        return column_feature(self._type, {**self._settled_form.origin.features, **labels})

    def array(self, batch: BatchWithNulls, first_row: int) -> pa.Array:
        """Return the column of one batch."""
        array = self._converted(batch, first_row)
        return array if array.type == self._type else array.cast(self._type)

    @property
    def _settled_form(self) -> Form:
        assert isinstance(self._form, Form)
        return self._form

    @property
    def _type(self) -> pa.DataType:
        own = self._settled_form.origin.column.type
        return _with_int64(own) if () in self._classes else own

    def _use_default(self) -> None:
        self._form: Form | Place = Place()  # which stands for a form that is yet to be inferred
        self.needs_pass = True
        if self.field.type != "msgpack":
            self._use(Form.default(self.field))

    def _use(self, form: Form) -> None:
        """Take a form, with the class names for those of its places that can be a `ClassLabel`."""
        self._form, self._classes = form, dict[LeafPath, list[str]]()
        inside = list(nested_fields(form.origin.column))
        if not any(types.is_dictionary(one.type) or types.is_run_end_encoded(one.type) for _, one in inside):
            for path, one in inside:
                names = self._all_classes.get(".".join((self.field.name, *path)))
                if names and (one.type == pa.int64() or (types.is_integer(one.type) and not path)):
                    self._classes[path] = names
        for path, names in list(self._classes.items()):
            if len(set(names)) < len(names):
                self._drop_classes(path, f"two classes named {max(names, key=names.count)!r}")
        self.needs_pass = bool(self._classes)

    def _inferred_form(self, place: Place) -> Form:
        packed = []
        for path, what, fits_json in place.encoded_places():
            packed += [] if fits_json else [path]
            where = f" at {'.'.join(path)!r}" if path else ""
            warn_caller(
                f"field {self.field.name!r} has {what}{where}, for which Arrow has no type; those values are given as "
                f"{'JSON' if fits_json else 'bytes in MessagePack'}"
            )
        return Form(self.field, Origin(pa.field("", place.arrow_type()), has_json_values=True), packed)

    def _check_labels(self, path: LeafPath, leaves: pa.Array) -> pa.Array:
        if path in self._classes:
            for label in filter(None, pc.min_max(leaves).as_py().values()):
                if path in self._classes and not -1 <= label < len(self._classes[path]):  # -1 stands for no label
                    self._drop_classes(path, f"the label {label} and only {len(self._classes[path])} class names")
        return leaves

    def _drop_classes(self, path: LeafPath, what: str) -> None:
        warn_caller(f"field {'.'.join((self.field.name, *path))!r} has {what}, so it is no ClassLabel")
        del self._classes[path]

    def _converted(self, batch: BatchWithNulls, first_row: int) -> pa.Array:
        """Return a batch's column in the present form, or raise a `SchemaError` with the first row that has none."""
        form = self._settled_form
        values = form.values(batch)
        try:
            return form.array(values)
        except Misfit as misfit:
            at = bisect.bisect_left(
                range(len(values)), True, key=lambda row: _misfit(form, values[: row + 1]) is not None
            )
            row, what = first_row + at, _misfit(form, values[at : at + 1]) or misfit
            message = f"row {row}: field {self.field.name!r} has {what}, which {form.origin.column.type} does not hold"
            raise SchemaError(message, row=row, field=self.field.name) from None


def _misfit(form: Form, values: list[Any] | pa.Array) -> Misfit | None:
    try:
        form.array(values)
    except Misfit as misfit:
        return misfit
    return None


def _with_int64(own: pa.DataType) -> pa.DataType:
    """Return a type of labels, or of lists of them, with the only type of integer that a `ClassLabel` can have."""
    if types.is_integer(own):
        return pa.int64()
    if not is_list(own):
        return own
    items = own.value_field.with_type(_with_int64(own.value_type))
    return pa.large_list(items) if types.is_large_list(own) else pa.list_(items, getattr(own, "list_size", -1))
