"""Numbers and arrays from any library, converted by value: a float may round, and nothing else may change."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import limits
from recordfmt.schema.fields import numeric_dtype
from recordfmt.schema.refusal import Refusal, describe

Array = NDArray[Any]


def is_array(value: Any) -> bool:
    """Whether it is an array, a tensor or a PIL image."""
    return hasattr(value, "__array__") or hasattr(type(value), "__array_interface__")


def is_pil_image(value: Any) -> bool:
    return any(kind.__module__ == "PIL.Image" and kind.__name__ == "Image" for kind in type(value).__mro__)


def load_image(image: Any) -> None:
    """PIL reads a file only when its pixels are wanted, and has no one error for a file that is closed by then."""
    try:
        image.load()
    except (OSError, ValueError, SyntaxError, AssertionError, AttributeError) as error:
        raise Refusal(f"a PIL image that cannot be loaded: {str(error) or 'its file is closed'}") from error


def series_items(value: Any) -> list[Any] | None:
    """The items of an Arrow, pandas or Polars column, with None for a null, of which NumPy would make NaN."""
    if hasattr(value, "to_pylist"):
        return list(value.to_pylist())
    if hasattr(value, "isna") and getattr(value, "ndim", 0) == 1:
        if isinstance(value.dtype, np.dtype) and value.dtype.kind != "O":
            return None  # its NaN is a number
        return [None if null else item for item, null in zip(value.tolist(), value.isna(), strict=True)]
    return list(value.to_list()) if hasattr(value, "null_count") and hasattr(value, "to_list") else None


def as_array(value: Any) -> Array:
    """An array or tensor as a NumPy array with its own dtype, sharing memory where it can."""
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
            narrow = value.is_floating_point() and value.element_size() == 1
            return np.asarray((value.float() if narrow else value).numpy(force=True))
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise Refusal(f"{type(value).__name__} that gives no array: {error}") from error


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for a dtype's kind, with those of ml_dtypes counted as floats or integers."""
    if dtype.type.__module__ == "ml_dtypes":
        return "i" if "int" in dtype.name else "c" if "complex" in dtype.name else "f"
    return dtype.kind


def to_numbers(value: Any, dtype: np.dtype[Any], rounding: bool = True) -> Array:
    """`value` as an array of `dtype`. Without `rounding`, even floats must stay as they are."""
    if isinstance(value, list | tuple | range):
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
    if depth >= limits.DIMENSIONS:
        raise Refusal(f"lists nested more than {limits.DIMENSIONS} deep")
    # NumPy would choose a common dtype for mixed items, and might round integers on the way.
    leaves, kinds = items, set(map(type, items))
    for _ in range(limits.DIMENSIONS):
        if not kinds or not kinds <= {list, tuple} or len(leaves) > 1 << 24:
            break
        leaves = [leaf for inner in leaves for leaf in inner]
        kinds = set(map(type, leaves))
    try:
        if not kinds:
            return np.array(items, dtype)
        if len(kinds) == 1 and kinds <= {bool, int, float, complex}:
            return _cast(np.array(items, np.int64 if kinds == {int} else None), dtype, rounding)
    except OverflowError:
        pass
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
    if kind_of(dtype) not in "fc" or value.bit_length() > 1023 or int(float(value)) != value:
        raise Refusal(f"{describe(value)}, which {dtype.name} cannot hold")
    return _cast(np.array(float(value)), dtype, rounding=False)


def _cast(array: Array, dtype: np.dtype[Any], rounding: bool) -> Array:
    if array.dtype.kind == "b":
        return np.asarray(array.view(np.uint8) != 0, dtype)
    if array.dtype == dtype:
        return array
    if array.dtype.type.__module__ == "ml_dtypes":
        array = array.astype(np.complex64 if kind_of(array.dtype) == "c" else np.float32)
    source, target = array.dtype.kind, kind_of(dtype)
    if source == "c" and target != "c":
        raise Refusal(f"a value of {array.dtype.name}")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        if target in "biu":
            changed = _changed_as_integers(array, dtype)
        elif source in "iu":
            back = cast.real.astype(np.float64)
            changed = _changed_as_integers(back, array.dtype) | (back.astype(array.dtype) != array)
        else:
            changed = _changed_as_floats(array.real, cast.real, rounding)
            if source == "c":
                changed |= _changed_as_floats(array.imag, cast.imag, rounding)
    if np.any(changed):
        where = tuple(map(int, np.argwhere(changed)[0]))
        place = f" at {list(where)}" if where else ""
        raise Refusal(f"{array[where].item()!r}{place}, which {dtype.name} cannot hold")
    return cast


def _changed_as_integers(array: Array, dtype: np.dtype[Any]) -> Any:
    low, high = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    if array.dtype.kind == "f":
        wide = array.astype(np.result_type(array.dtype, np.float64))
        return ~((wide >= float(low)) & (wide < float(high + 1)) & (wide == np.floor(wide)))
    own = np.iinfo(array.dtype)
    if low <= own.min and own.max <= high:
        return np.False_
    return (array < array.dtype.type(max(low, own.min))) | (array > array.dtype.type(min(high, own.max)))


def _changed_as_floats(array: Array, cast: Array, rounding: bool) -> Any:
    if rounding:
        return np.isinf(cast) & np.isfinite(array)
    return (cast.astype(array.dtype) != array) & ~np.isnan(array)


def to_shape(array: Array, shape: tuple[int, ...], given: Any) -> Array:
    """`array`, once it is known to have the declared shape."""
    if array.size == 0 and isinstance(given, list | tuple) and array.ndim < len(shape):
        # An empty list cannot say what shape its items would have.
        array = array.reshape(*array.shape, *(max(size, 0) for size in shape[array.ndim :]))
    if array.ndim != len(shape) or any(want not in (-1, size) for want, size in zip(shape, array.shape, strict=True)):
        raise Refusal(f"{type(given).__name__} with shape {list(array.shape)}" if array.ndim else describe(given))
    _check_size(array, array.dtype)
    return array


def _check_size(array: Array, dtype: np.dtype[Any]) -> None:
    if dtype.itemsize * (array.size or math.prod(size or 1 for size in array.shape)) > limits.VALUE_BYTES:
        raise Refusal(f"{describe(array)}, which is above the limit of 1 TiB")
