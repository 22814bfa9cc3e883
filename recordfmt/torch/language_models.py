"""Collators that make the batches of a causal language model, from packs or from single documents."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from recordfmt.arguments import integer, suggestion
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.loader.fetch import VALID
from recordfmt.ragged import Ragged, join_rows
from recordfmt.schema.handles import refuse_handles
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal, describe
from recordfmt.torch.tensors import BatchConverter, TensorBatch, columns_of
from recordfmt.torch.token_rows import (
    COMPANIONS,
    IGNORED,
    LOSS_MASKS,
    TokenRows,
    check_has_tokens,
    masked_labels,
    token_rows,
)


class TokenCollator(ABC):
    """A collate function for tokens that can also take a batch as columns, as `recordfmt.torch.DataLoader` reads it."""

    def __init__(
        self,
        field: str | None = None,
        *,
        pad: int = 0,
        length: int | None = None,
        multiple_of: int | None = None,
        cut: bool | int = False,
    ) -> None:
        if not isinstance(field, str | None):
            raise ArgumentTypeError(f"field must be the name of the field of tokens, not {describe(field)}")
        self.field, self.pad = field, integer("pad", pad, 0)
        self.length = None if length is None else integer("length", length, 1)
        self.multiple_of = None if multiple_of is None else integer("multiple_of", multiple_of, 1)
        if cut is True and length is None:
            raise ArgumentError("cut=True cuts documents to length, so give that, or a size as in cut=512")
        self.cut = None if cut is False else self.length if cut is True else integer("cut", cut, 1)

    def __call__(self, records: Sequence[Record]) -> TensorBatch:
        """Return the batch of some records.

        Args:
            records: Records of a dataset, or any dicts whose tokens are lists, arrays or tensors.
        """
        refuse_handles(records[0] if records else {})
        if getattr(records, "schema", None) is not None:
            return self.from_columns(columns_of(records))
        field = self._field_among(records[0] if records else ())
        for record in records:
            check_has_tokens(field, record)
        if all(record.get("attention_mask") is None for record in records):  # as in packs of `huggingface.dataset`
            records = [{name: record[name] for name in record if name != "attention_mask"} for record in records]
        if any(name in record for record in records for name in LOSS_MASKS):  # which some records may lack
            records = [_with_masked_labels(record, field) for record in records]
        per_token = [name for name in (field, *COMPANIONS) if all(name in record for record in records)]
        others = [{name: value for name, value in record.items() if name not in per_token} for record in records]
        return self.from_columns({name: _sequences(name, records) for name in per_token} | self._other_columns(others))

    @abstractmethod
    def from_columns(self, batch: Batch) -> TensorBatch:
        """Return the same batch as a call does, from a dict of columns such as `Dataset.take` gives."""

    def _other_columns(self, records: Sequence[Record]) -> Batch:
        """Return the columns of records that have no schema, and no field with an item for each token."""
        return columns_of(records)

    def _token_rows(self, batch: Batch) -> TokenRows:
        return token_rows(batch, self._field_among(batch), self.pad, self.length, self.multiple_of, self.cut)

    def _field_among(self, names: Collection[str]) -> str:
        """Return the name of the field of tokens, for a record or a batch with these fields."""
        if self.field is not None:
            return self.field
        return "tokens" if "tokens" in names and "input_ids" not in names else "input_ids"


class NextTokenCollator(TokenCollator):
    """A collate function for your own GPT, with targets that are shifted already and never cross a document.

    A batch has these items, and then the records' other fields:

    - `input_ids`: the tokens, `int64 [rows, length]`.
    - `targets`: the token that follows each, or -100 at a document's last token and on padding. With a field `labels`,
      they are taken from that, which must be aligned with the tokens and not shifted. A token is no target where a
      `loss_mask`, `completion_mask` or `assistant_masks` is 0.
    - `position_ids`: `int64`, from 0 in each document.
    - `segment_ids`: `int32`, from 1 in each row and 0 on padding, for `document_mask`.
    - `cu_seqlens`, `int32`, and `max_seqlen`, an int: for variable-length attention over the rows laid end to end. A
      stretch of padding counts as a sequence, so that every output of the attention is written.

    Args:
        field: The name of the field of tokens. By default it is `input_ids`, or else `tokens`.
        pad: The token that fills up shorter documents. It takes no part in the loss.
        length: The length of a padded row. By default it is that of the batch's longest.
        multiple_of: A number to a multiple of which the length is rounded up.
        cut: True to cut off the end of a row that is longer than `length`, which is otherwise an error, or else the
            most tokens that a row may keep.
    """

    def from_columns(self, batch: Batch) -> TensorBatch:
        rows = self._token_rows(batch)
        targets = np.full_like(rows.labels, IGNORED)
        targets[:, :-1] = rows.labels[:, 1:]
        made = {
            "input_ids": rows.input_ids,
            "targets": targets,
            "position_ids": rows.position_ids(),
            "segment_ids": rows.segment_ids(),
            "cu_seqlens": rows.bounds.astype(np.int32),
            "max_seqlen": rows.longest_sequence,
        }
        used = (self._field_among(batch), *COMPANIONS)
        return _with_fields(made, batch, [name for name in batch if name not in used])


class TransformersCollator(TokenCollator):
    """A collate function for a causal language model of `transformers`, which takes a batch as `model(**batch)`.

    A batch has `input_ids` and `labels`, both `int64 [rows, length]`. The labels are the tokens or the field `labels`,
    with -100 at each document's first token, on padding, and where a `loss_mask`, `completion_mask` or
    `assistant_masks` is 0; the model shifts them. Single documents come with an `attention_mask`. Packs come with
    what keeps their documents apart:

    - `position_ids`, and `use_cache=False`. With a cache or an `attention_mask`, the model ignores the restarts.
    - `cu_seq_lens_q`, `cu_seq_lens_k`, `max_length_q` and `max_length_k`, as flash attention finds the restarts by
      itself only in a batch of one row.
    - `seq_idx`, for convolutions and state-space layers.

    Some architectures ignore all that, so call `check` before you train on packs.

    Args:
        field: The name of the field of tokens. By default it is `input_ids`, or else `tokens`.
        pad: The token that fills up shorter documents. It takes no part in the loss.
        length: The length of a padded row. By default it is that of the batch's longest.
        multiple_of: A number to a multiple of which the length is rounded up.
        cut: True to cut off the end of a row that is longer than `length`, which is otherwise an error, or else the
            most tokens that a row may keep.
        keep: The names of other fields to put in the batch. The rest are left out, as the model has no use for them.
    """

    def __init__(
        self,
        field: str | None = None,
        *,
        pad: int = 0,
        length: int | None = None,
        multiple_of: int | None = None,
        cut: bool | int = False,
        keep: str | Sequence[str] = (),
    ) -> None:
        super().__init__(field, pad=pad, length=length, multiple_of=multiple_of, cut=cut)
        self.keep = (keep,) if isinstance(keep, str) else tuple(keep)

    def from_columns(self, batch: Batch) -> TensorBatch:
        rows = self._token_rows(batch)
        made: Batch = {"input_ids": rows.input_ids, "labels": rows.labels}
        if rows.is_packed:
            bounds = rows.bounds.astype(np.int32)
            made |= {"position_ids": rows.position_ids(), "use_cache": False, "seq_idx": rows.sequence_numbers()}
            made |= {"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds.copy()}
            made |= {"max_length_q": rows.longest_sequence, "max_length_k": rows.longest_sequence}
        else:
            made["attention_mask"] = rows.is_token.astype(np.int64)
        return _with_fields(made, batch, self.keep)

    def check(self, model: Any) -> None:
        """Raise ArgumentError if, in a batch of packs, the model lets one document see another.

        It runs the model once on 64 tokens, on the model's device and with no gradients, and changes nothing in it.

        Args:
            model: A causal language model, as it is to be trained: the answer can depend on its attention's kernel.
        """
        first, other_first, second = list(range(3, 15)), list(range(26, 14, -1)), [27, 28, 29, 30]
        # Two packs differ in their first document. Two more rows have the same tokens as one document each.
        records = [
            {"input_ids": start + second, "position_ids": positions}
            for positions in ([*range(len(first)), *range(len(second))], list(range(len(first + second))))
            for start in (first, other_first)
        ]
        batch = TransformersCollator()(records).to(next(model.parameters()).device)
        del batch["labels"]  # given labels, some fused losses return no logits
        modes = {module: module.training for module in model.modules()}
        try:
            with torch.no_grad():
                logits = model.eval()(**batch).logits[:, len(first) :].float()
        finally:
            for module, is_training in modes.items():
                module.training = is_training
        # Rounding can depend on other tokens, as in a mixture of experts, so the influence need not be exactly 0.
        across, within = (logits[0] - logits[1]).abs().mean(), (logits[2] - logits[3]).abs().mean()
        if across > 0.1 * within:
            raise ArgumentError(
                f"{type(model).__name__} lets the documents of a pack see each other, whatever the batch says of their "
                "bounds; train it on documents that are not packed, or try another attn_implementation"
            )

    def _other_columns(self, records: Sequence[Record]) -> Batch:
        wanted = (*self.keep, *COMPANIONS, VALID)  # a companion is here if some records lack it, which is an error
        return columns_of([{name: value for name, value in record.items() if name in wanted} for record in records])


def document_mask(segment_ids: torch.Tensor) -> torch.Tensor:
    """Return the `attn_mask` of `scaled_dot_product_attention` that lets a token see its own document up to itself.

    It is `bool [rows, 1, length, length]`. Padding sees padding, so that no row of the mask is empty.

    Args:
        segment_ids: A batch's `segment_ids`. Move them first, as the mask is made on their device.
    """
    return (segment_ids[:, None, :, None] == segment_ids[:, None, None, :]).tril_()


def _with_masked_labels(record: Record, field: str) -> Record:
    """Return a record with labels to which its loss masks are applied. An empty document may be None."""
    is_none = record.get("labels", record[field]) is None
    return {**record, "labels": None if is_none else masked_labels(record, field)}


def _sequences(name: str, records: Sequence[Record]) -> Ragged:
    """Return the column of a field with a sequence of integers in each record, or None for an empty one."""
    rows = []
    for row, record in enumerate(records):
        try:
            rows.append(to_numbers([] if record[name] is None else record[name], np.dtype(np.int64)))
            if rows[-1].ndim != 1:
                raise Refusal(describe(record[name]))
        except Refusal as refusal:
            raise SchemaError(
                f"field {name!r} must have a sequence of integers in each row; row {row} of the batch has {refusal}",
                field=name,
            ) from None
    return join_rows(rows, np.dtype(np.int64), (-1,), nullable=False)


def _with_fields(made: Batch, batch: Batch, names: Sequence[str]) -> TensorBatch:
    """Return a collator's own items as tensors, followed by some fields of the batch."""
    for name in names:
        if name not in batch:
            raise SchemaError(f"keep names {name!r}, which is no field; {suggestion(name, batch)}", field=name)
        if name in made:
            raise SchemaError(f"field {name!r} has the name of an item that the collator makes; rename it", field=name)
    return BatchConverter().tensors(made | {name: batch[name] for name in names})
