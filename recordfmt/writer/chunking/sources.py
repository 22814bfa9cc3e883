"""Reading a user's value for a chunked field in blocks: from an array, a file or an iterator.

A user's value may be of nearly any type, which is why `Any` stands for one here. What does not fit raises `Refusal`.
"""

import contextlib
import functools
import itertools
import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordfmt import limits
from recordfmt.format.chunking import Chunking, chunk_shape
from recordfmt.format.chunks import ChunkGrid
from recordfmt.schema import Field
from recordfmt.schema.numbers import Array, to_numbers, to_shape
from recordfmt.schema.refusal import Refusal, describe
from recordfmt.writer.chunking.spool import using_temporary_file

BLOCK_BYTES = 2 << 20


def checked_chunk_shape(chunking: Chunking, shape: tuple[int, ...], item_size: int) -> tuple[int, ...]:
    """Return the shape of a value's chunks, unless they or the value would be above a limit."""
    steps = chunk_shape(chunking, shape, item_size)
    if item_size * math.prod(shape) > limits.VALUE_BYTES:
        raise Refusal("a value above the limit of 1 TiB")
    if item_size * math.prod(steps) > limits.CHUNK_BYTES:
        raise Refusal(f"a value whose chunks, of shape {list(steps)}, would be above the limit of 1 GiB")
    return steps


def sliceable_array(field: Field, value: Any, rounding: bool) -> Any:
    """Return a value as an array of the field's shape. A large one that can be sliced is neither read nor cast yet."""
    if isinstance(value, os.PathLike):
        value = _mapped_npy(value)
    shape, declared = _shape_if_sliceable(value), field.shape or ()
    if shape is None or field.dtype.itemsize * math.prod(shape) <= BLOCK_BYTES:
        return to_shape(to_numbers(value, field.dtype, rounding), declared, value)
    if len(shape) != len(declared) or any(want not in (-1, size) for want, size in zip(declared, shape, strict=True)):
        raise Refusal(f"{type(value).__name__} with shape {list(shape)}")
    return value


def _shape_if_sliceable(value: Any) -> tuple[int, ...] | None:
    is_sliceable = all(hasattr(value, name) for name in ("shape", "dtype", "__getitem__"))
    if not is_sliceable or hasattr(value, "iloc") or value.shape is None:  # pandas may slice by label
        return None
    return tuple(value.shape) if all(isinstance(size, int) for size in value.shape) else None


def _mapped_npy(path: os.PathLike[str]) -> Array:
    try:
        mapped: Array = np.lib.format.open_memmap(os.fspath(path), "r")
    except (OSError, ValueError) as error:
        raise Refusal(f"the path {os.fspath(path)!r}, which cannot be read as a .npy file: {error}") from None
    return mapped


def array_blocks(field: Field, array: Any, steps: tuple[int, ...], rounding: bool) -> Iterator[Array]:
    """Yield a sliceable array in blocks of about `BLOCK_BYTES`, or else of one chunk, cast to the field's dtype."""
    shape, block_shape = tuple(array.shape), list(steps)
    for axis in reversed(range(len(shape))):
        chunks = max(BLOCK_BYTES // (field.dtype.itemsize * math.prod(block_shape)), 1)
        block_shape[axis] = min(chunks * steps[axis], shape[axis])
        if block_shape[axis] < shape[axis]:
            break
    for region in ChunkGrid(shape, block_shape, field.dtype.itemsize).regions():
        part = array[region if len(region) > 1 else region[0]]
        try:
            block = to_shape(to_numbers(part, field.dtype, rounding), tuple(s.stop - s.start for s in region), part)
        except Refusal as refusal:
            raise Refusal(f"{refusal}, in the part that starts at {[span.start for span in region]}") from None
        yield block


def array_slabs(field: Field, items: Iterator[Any], rounding: bool) -> Iterator[Array]:
    """Yield an iterator's items as *slabs*: arrays that follow each other along the first axis.

    An item with one dimension fewer than the field is one step along that axis, such as a frame.
    """
    declared = field.shape or ()
    wanted = (-1, *declared[1:])
    for number, item in enumerate(_at_least_one(items, "an iterator", "an empty array")):
        try:
            slab = to_numbers(item, field.dtype, rounding)
            is_one_step = slab.ndim == len(declared) - 1 and slab.shape != (0,)
            slab = to_shape(slab[None] if is_one_step else slab, wanted, item)
        except Refusal as refusal:
            unlike = f", after items of shape {list(wanted)}" if number else ""
            raise Refusal(f"an iterator whose item {number} is {refusal}{unlike}") from None
        if len(slab):
            wanted = (-1, *slab.shape[1:])
            yield slab


def _at_least_one(items: Iterator[Any], source: str, empty_value: str) -> Iterator[Any]:
    """Yield the items of a source that can be read only once. One that has none was most likely used before."""
    try:
        yield next(items)
    except StopIteration:
        raise Refusal(
            f"{source} that gives nothing, as when it has been read already; for an empty value, pass {empty_value}"
        ) from None
    yield from itertools.chain(items)  # the chain keeps the user's generator from being closed with this one


def is_stream(value: object) -> bool:
    """Return whether a value is a path, a file object or an iterator."""
    return isinstance(value, os.PathLike | Iterator) or hasattr(value, "read")


@contextlib.contextmanager
def opened(value: Any) -> Iterator[Any]:
    """Provide a path as an open file, and anything else as it is."""
    if not isinstance(value, os.PathLike):
        yield value
        return
    try:
        file = open(value, "rb")  # noqa: SIM115
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Refusal(f"the path {os.fspath(value)!r}, which cannot be read: {reason}") from None
    with file:
        yield file


def can_be_read_once(value: Any) -> bool:
    """Return whether a value is an iterator, or a file that cannot seek."""
    if not hasattr(value, "read"):
        return isinstance(value, Iterator)
    if getattr(value, "closed", False):
        return False
    return not (hasattr(value, "seekable") and value.seekable())


@contextlib.contextmanager
def able_to_seek(value: Any) -> Iterator[Any]:
    """Provide a source of bytes that can be read only once as a temporary file, and anything else as it is."""
    if not can_be_read_once(value):
        yield value
        return
    with using_temporary_file():
        copy = tempfile.TemporaryFile()  # noqa: SIM115
    with copy:
        for slab in byte_slabs(value):
            with using_temporary_file():
                copy.write(slab.data)
                copy.flush()
        yield copy


def byte_slabs(source: Any) -> Iterator[Array]:
    """Yield a file or an iterator's pieces of bytes as slabs. A file that can seek is read from its start."""
    if getattr(source, "closed", False):
        raise Refusal("a file that is closed")
    if not can_be_read_once(source):
        source.seek(0)
    is_file = hasattr(source, "read")
    pieces = iter(functools.partial(source.read, BLOCK_BYTES), b"") if is_file else source
    if can_be_read_once(source):
        pieces = _at_least_one(pieces, "an unseekable file" if is_file else "an iterator", "b''")
    for number, piece in enumerate(pieces):
        if not isinstance(piece, bytes | bytearray) and not (isinstance(piece, memoryview) and piece.itemsize == 1):
            if is_file:
                raise Refusal(f"a file that gives {type(piece).__name__}; open it with mode 'rb'")
            raise Refusal(f"an iterator whose item {number} is {describe(piece)}, not bytes")
        if len(piece):
            yield np.frombuffer(piece.tobytes() if isinstance(piece, memoryview) else piece, np.uint8)


def regrouped(slabs: Iterable[Array], chunking: Chunking) -> Iterator[Array]:
    """Yield copies of some slabs, cut and joined so that each but the last is a whole number of chunks deep."""
    slabs = iter(slabs)
    if (first := next(slabs, None)) is None:
        return
    step_shape, item_size = tuple(max(size, 1) for size in first.shape[1:]), first.itemsize
    chunk_depth = chunk_shape(chunking, (limits.VALUE_BYTES, *step_shape), item_size)[0]
    depth = chunk_depth * max(BLOCK_BYTES // (chunk_depth * item_size * math.prod(step_shape)), 1)
    parts, held = list[Array](), 0
    for slab in itertools.chain([first], slabs):
        while len(slab):
            parts.append(slab[: depth - held].copy())  # a generator may fill the same buffer again
            slab, held = slab[depth - held :], held + len(parts[-1])
            if held == depth:
                yield joined(parts)
                held = 0
    if parts:
        yield joined(parts)


def joined(parts: list[Array]) -> Array:
    """Empty a list of slabs, and return them as one."""
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    parts.clear()
    return whole
