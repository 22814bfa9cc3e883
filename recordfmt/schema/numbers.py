"""Convert numbers and arrays from any library to NumPy arrays of a field's dtype.

What counts is the value, not its type: 3.0 fits an integer field, and 3.5 does not. A float may be rounded to a
narrower float, and any other change of value is refused.
"""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel, limits
from recordfmt.schema.fields import numeric_dtype
from recordfmt.schema.float8 import is_float8, nearest_float8
from recordfmt.schema.refusal import Refusal, describe

Array = NDArray[Any]


def is_array(value: object) -> bool:
    """Return whether NumPy can read a value as an array, as it can a tensor or a PIL image."""
    return hasattr(value, "__array__") or hasattr(type(value), "__array_interface__")


def is_pil_image(value: object) -> bool:
    """Return whether a value is a PIL image, without importing Pillow."""
    return any(base.__module__ == "PIL.Image" and base.__name__ == "Image" for base in type(value).__mro__)


def load_image(image: Any) -> None:
    """Make a PIL image read its pixels, or raise `Refusal`.

    Pillow reads a file only when the pixels are wanted, and raises one of several errors if it is closed by then.
    """
    try:
        image.load()
    except (OSError, ValueError, SyntaxError, AssertionError, AttributeError) as error:
        raise Refusal(f"a PIL image that cannot be loaded: {str(error) or 'its file is closed'}") from error


def series_items(value: Any) -> list[Any] | None:
    """Return the items of an Arrow, pandas or Polars column, with None for a null, which NumPy would turn into NaN.

    Return None for any other value, and for a pandas column of a NumPy dtype, which has no nulls.
    """
    if hasattr(value, "to_pylist"):
        return list(value.to_pylist())
    if hasattr(value, "isna") and getattr(value, "ndim", 0) == 1:
        if isinstance(value.dtype, np.dtype) and value.dtype.kind != "O":
            return None  # its NaN is a number
        return [None if null else item for item, null in zip(value.tolist(), value.isna(), strict=True)]
    return list(value.to_list()) if hasattr(value, "null_count") and hasattr(value, "to_list") else None


def as_array(value: Any) -> Array:
    """Return an array or tensor as a NumPy array with its own dtype, sharing memory where it can."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise Refusal(f"{describe(value)} with masked items, which cannot be stored; fill them first")
    if any(item is None for item in series_items(value) or ()):
        raise Refusal(f"{type(value).__name__} with a null among its items")
    if is_pil_image(value):
        load_image(value)
    torch = sys.modules.get("torch")
    try:
        if torch is not None and isinstance(value, torch.Tensor):
            if value.dtype == torch.bfloat16:
                bits: Array = value.detach().resolve_neg().view(torch.int16).numpy(force=True)
                return bits.view(numeric_dtype("bfloat16"))
            # An 8-bit float is widened, which is exact, because release 1 infers float32 for such a tensor.
            has_8_bits = value.is_floating_point() and value.element_size() == 1
            return np.asarray((value.float() if has_8_bits else value).numpy(force=True))
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise Refusal(f"{type(value).__name__} that gives no array: {error}") from error


def kind_of(dtype: np.dtype[Any]) -> str:
    """Return NumPy's letter for a dtype's kind, counting those of ml_dtypes as integers, floats or complex numbers."""
    if dtype.type.__module__ == "ml_dtypes":
        # Most of them have the kind "V", so only their names tell.
        if dtype.name.startswith(("int", "uint")):
            return "i"
        return "c" if "complex" in dtype.name else "f"
    return dtype.kind


def to_numbers(value: Any, dtype: np.dtype[Any], rounding: bool = True) -> Array:
    """Return a value as an array of a dtype, or raise `Refusal` if that would change it.

    Args:
        value: A number, an array or tensor, or nested lists of those.
        dtype: The dtype of the result.
        rounding: Whether a float may be rounded to a narrower float. It may never overflow.
    """
    if isinstance(value, list | tuple | range):
        if (array := kernel.array_from_lists(value, dtype, rounding)) is not None:
            return array
        if (array := kernel.array_from_lists(value)) is not None:  # for the dtypes that the kernel does not know
            return _cast(array, dtype, rounding)
        return _from_sequence(value, dtype, rounding, 0)
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        return _from_huge_integer(value, dtype)
    if isinstance(value, str | bytes) or not (isinstance(value, int | float | complex) or is_array(value)):
        raise Refusal(describe(value))
    array = as_array(value)
    if array.dtype.kind == "O" and array.ndim:
        return _from_sequence(array.tolist(), dtype, rounding, 0) if array.size else np.empty(array.shape, dtype)
    if kind_of(array.dtype) not in "biufc":
        raise Refusal(describe(value))
    _check_size(array, dtype)
    return _cast(array, dtype, rounding)


def _from_sequence(items: Any, dtype: np.dtype[Any], rounding: bool, depth: int) -> Array:
    """Convert a list as `to_numbers` does, given that `depth` lists enclose it."""
    if depth >= limits.DIMENSIONS:
        raise Refusal(f"lists nested more than {limits.DIMENSIONS} deep")
    # NumPy converts the whole list only if its innermost items are of one type. For mixed items it would choose a
    # common dtype, and might round integers on the way, so those are converted one by one.
    leaves, leaf_types = items, set(map(type, items))
    for _ in range(limits.DIMENSIONS):
        if not leaf_types or not leaf_types <= {list, tuple} or len(leaves) > 1 << 24:
            break
        leaves = [leaf for inner in leaves for leaf in inner]
        leaf_types = set(map(type, leaves))
    try:
        if not leaf_types:
            return np.array(items, dtype)
        if len(leaf_types) == 1 and leaf_types <= {bool, int, float, complex}:
            return _cast(np.array(items, np.int64 if leaf_types == {int} else None), dtype, rounding)
    except OverflowError:
        pass  # an integer is beyond int64, so the items are converted one by one
    except ValueError:
        raise Refusal("lists of unequal lengths") from None
    parts = [
        _from_sequence(item, dtype, rounding, depth + 1)
        if isinstance(item, list | tuple)
        else to_numbers(item, dtype, rounding)
        for item in items
    ]
    if len({part.shape for part in parts}) > 1:
        raise Refusal("lists of unequal lengths")
    return np.array(parts, dtype)


def _from_huge_integer(value: int, dtype: np.dtype[Any]) -> Array:
    """Convert an integer beyond 64 bits, which fits only a float that equals it exactly."""
    if kind_of(dtype) not in "fc" or value.bit_length() > 1023 or int(float(value)) != value:
        raise Refusal(f"{describe(value)}, which {dtype.name} cannot hold")
    return _cast(np.array(float(value)), dtype, rounding=False)


def _cast(array: Array, dtype: np.dtype[Any], rounding: bool) -> Array:
    """Cast an array to a dtype, or raise a `Refusal` that names the first item that would change."""
    if array.dtype.kind == "b":  # a True may be any byte but 0, and must be stored as 1
        if not is_float8(dtype):  # which may have no zero
            return np.asarray(array.view(np.uint8) != 0, dtype)
        array = np.asarray(array.view(np.uint8) != 0, np.uint8)
    if array.dtype == dtype:
        return array
    if array.dtype.type.__module__ == "ml_dtypes":
        array = array.astype(np.complex64 if kind_of(array.dtype) == "c" else np.float32)
    from_kind, to_kind = array.dtype.kind, kind_of(dtype)
    if from_kind == "c" and to_kind != "c":
        raise Refusal(f"a value of {array.dtype.name}")
    with np.errstate(all="ignore"):
        cast, outside = _to_float8(array, dtype) if is_float8(dtype) else (array.astype(dtype), None)
        if to_kind in "biu":
            changed = _changed_as_integers(array, dtype)
        elif from_kind in "iu":
            round_trip = cast.real.astype(np.float64)
            changed = _changed_as_integers(round_trip, array.dtype) | (round_trip.astype(array.dtype) != array)
        else:
            changed = _changed_as_floats(array.real, cast.real, rounding)
            if from_kind == "c":
                changed |= _changed_as_floats(array.imag, cast.imag, rounding)
    if outside is not None:
        changed = changed | outside
    if np.any(changed):
        where = tuple(map(int, np.argwhere(changed)[0]))
        place = f" at {list(where)}" if where else ""
        raise Refusal(f"{array[where].item()!r}{place}, which {dtype.name} cannot hold")
    return cast


def _to_float8(array: Array, dtype: np.dtype[Any]) -> tuple[Array, NDArray[np.bool_]]:
    """Return real numbers rounded to an 8-bit float, and a mask of those that are out of its range."""
    nearest, outside = nearest_float8(array, dtype)
    return nearest.astype(np.float32).astype(dtype), outside


def _changed_as_integers(array: Array, dtype: np.dtype[Any]) -> Any:
    """Return a mask of the items that an integer or bool dtype cannot hold, or one False if it holds them all."""
    low, high = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    if array.dtype.kind == "f":
        wide = array.astype(np.result_type(array.dtype, np.float64))
        return ~((wide >= float(low)) & (wide < float(high + 1)) & (wide == np.floor(wide)))
    own = np.iinfo(array.dtype)
    if low <= own.min and own.max <= high:
        return np.False_
    return (array < array.dtype.type(max(low, own.min))) | (array > array.dtype.type(min(high, own.max)))


def _changed_as_floats(array: Array, cast: Array, rounding: bool) -> Any:
    """Return a mask of the floats that overflowed in `cast` or, without `rounding`, that changed at all."""
    if rounding:
        return np.isinf(cast) & np.isfinite(array)
    return (cast.astype(array.dtype) != array) & ~np.isnan(array)


def to_shape(array: Array, shape: tuple[int, ...], given: object) -> Array:
    """Return an array after checking that it has a field's shape, or raise `Refusal`.

    Args:
        array: The array.
        shape: The field's shape, in which -1 allows any size.
        given: The user's value that the array was made from.
    """
    given_shape = array.shape
    if (given_shape == shape or (shape == (-1,) and array.ndim == 1)) and 0 < array.nbytes <= limits.VALUE_BYTES:
        return array  # the usual cases, for which the checks below would take longer than converting a short list
    if array.size == 0 and array.ndim < len(shape) and (isinstance(given, list | tuple) or given_shape[-1] == 0):
        # An empty list cannot say what shape its items would have, and nor can an array that was made from one.
        array = array.reshape(*given_shape, *(max(size, 0) for size in shape[array.ndim :]))
    if array.ndim != len(shape) or any(want not in (-1, size) for want, size in zip(shape, array.shape, strict=True)):
        raise Refusal(f"{type(given).__name__} with shape {list(given_shape)}" if given_shape else describe(given))
    _check_size(array, array.dtype)
    return array


def _check_size(array: Array, dtype: np.dtype[Any]) -> None:
    """Refuse an array above the limit on a value. In an empty one, sizes of 0 count as 1, to bound the others."""
    if dtype.itemsize * (array.size or math.prod(size or 1 for size in array.shape)) > limits.VALUE_BYTES:
        raise Refusal(f"{describe(array)}, which is above the limit of 1 TiB")
