"""The conversion of a record to the row that Hugging Face's models and collators expect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import SchemaError
from recordfmt.format.record import Record
from recordfmt.torch.token_rows import IGNORED, LOSS_MASKS, masked_labels

_CHAT_FIELDS = ("messages", "conversations", "prompt")


@dataclass(frozen=True)
class Transforms:
    """A chain of functions from a row to a row, which are applied in turn."""

    functions: tuple[Callable[[Record], Record], ...]

    def __call__(self, row: Record) -> Record:
        for function in self.functions:
            row = function(row)
        return row

    def then(self, function: Callable[[Record], Record]) -> "Transforms":
        """Return these transforms and one more."""
        return Transforms((*self.functions, function))

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the functions by value, as TRL's are local ones and a worker that is not forked needs them."""
        return _unpickled_transforms, (cloudpickle.dumps(self.functions),)


def _unpickled_transforms(pickled: bytes) -> Transforms:
    return Transforms(cloudpickle.loads(pickled))


@dataclass(frozen=True)
class ModelRow:
    """A function that gives a record `input_ids`, and a pack `labels` too. Arrays stay, with dtypes that torch takes.

    Attributes:
        packed_fields: The fields that the view packs, if it is one of packs.
    """

    packed_fields: Sequence[str]

    @classmethod
    def of(cls, dataset: Dataset) -> "ModelRow":
        """Return the function for a dataset's records."""
        return cls([field for settings in plan_of(dataset).properties.packs for field in settings.fields])

    def __call__(self, record: Record) -> Record:
        if not isinstance(record, Mapping):
            raise SchemaError(f"Hugging Face needs each record to be a dict, and a map gave a {type(record).__name__}")
        if self.packed_fields and not is_pack(record):
            raise SchemaError(
                "these packs have lost 'position_ids' or 'segment_ids', which tell documents and padding apart; "
                "keep both in select and map"
            )
        row = {name: _widened(value) for name, value in record.items()}
        if "input_ids" not in row:
            for name in ("tokens", *self.packed_fields[:1]):
                if _is_integers(row.get(name)):
                    row["input_ids"] = row[name]
                    break
        if is_pack(row) and "input_ids" in row:
            row["labels"] = np.where(np.asarray(row["position_ids"]) > 0, masked_labels(row), IGNORED)
        return row


@dataclass(frozen=True)
class DatasetsRow:
    """A function that gives what `ModelRow` does in the forms of `datasets`: lists for vectors, and PIL images.

    Attributes:
        model_row: The function that comes first.
        image_fields: The fields whose arrays are pictures.
    """

    model_row: ModelRow
    image_fields: Sequence[str]

    @classmethod
    def of(cls, dataset: Dataset) -> "DatasetsRow":
        """Return the function for a dataset's records."""
        schema = plan_of(dataset).properties.schema
        return cls(ModelRow.of(dataset), [field.name for field in schema or () if field.type == "image"])

    def __call__(self, record: Record) -> Record:
        row = self.model_row(record)
        if is_pack(row):
            # TRL finds the documents by their lengths. Any mask would make a model ignore the positions' restarts, so
            # this one is None: Trainer's default collator leaves it out, and those that would make up one refuse it.
            row |= {"seq_lengths": _run_lengths(np.asarray(row["segment_ids"])), "attention_mask": None}
        elif "input_ids" not in record and any(name in record for name in _CHAT_FIELDS):
            row.pop("input_ids", None)  # with it, TRL would not look at who said what
        elif "loss_mask" in row and "input_ids" in row:  # the one mask that TRL does not know
            row["labels"] = masked_labels(row)
        return {name: _pictures(value) if name in self.image_fields else _listed(value) for name, value in row.items()}


def is_pack(row: Mapping[str, object]) -> bool:
    """Return whether a row is a pack, be it of a view or of packs that were written."""
    return "position_ids" in row and "segment_ids" in row


def has_loss_mask(row: Mapping[str, object]) -> bool:
    """Return whether a row has tokens, and says which of them count in the loss."""
    return "input_ids" in row and any(name in row for name in LOSS_MASKS)


def _is_integers(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.kind in "iu"
    return isinstance(value, list) and bool(value) and type(value[0]) is int


def _widened(value: Any) -> Any:
    """Return an array with a dtype that embeddings and losses take. Several dimensions of uint8 are pixels."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "iu" and not (value.dtype == np.uint8 and value.ndim > 1):
        if value.dtype == np.uint64 and value.max(initial=0) > np.iinfo(np.int64).max:
            return value
        return value.astype(np.int64, copy=False)
    return value.astype(np.float32) if "float" in value.dtype.name and value.dtype.itemsize < 4 else value


def _listed(value: Any) -> Any:
    """Return a vector as a list. An array of more dimensions stays, as collators stack those far sooner than lists."""
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim <= 1 else value


def _pictures(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_pictures, value))
    return Image.fromarray(value) if isinstance(value, np.ndarray) and value.dtype == np.uint8 else value


def _run_lengths(segment_ids: NDArray[Any]) -> NDArray[np.intp]:
    """Return the length of each document in a pack, and then that of the padding if it has any."""
    return np.diff(np.flatnonzero(np.diff(segment_ids, prepend=-1, append=-1)))
