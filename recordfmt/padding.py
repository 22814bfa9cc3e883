"""The geometry of padding: the shape of a padded row, and the place of each row's data in it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import choice, integer
from recordfmt.errors import ArgumentError

Side = Literal["right", "left"]
Shape = int | Sequence[int | None] | None
Axes = int | Sequence[int] | None
Region = tuple[slice, ...]

_LARGE_MASK = 2048  # items in a row, from which filling its region is faster than comparing each place with a size


class PadLayout:
    """Where the rows of a ragged column go in a padded array. It checks the arguments, which are `Ragged.pad`'s.

    Args:
        shapes: A table with the shape of each row.
        declared: The field's shape, with -1 for each axis whose size varies.

    Attributes:
        shape: The shape of a padded row.
        static_shape: The same with None for each size that depends on the batch.
        kept: A table with the shape of each row after any cutting.
        cuts: Whether any row loses data.
    """

    def __init__(
        self,
        shapes: NDArray[np.int64],
        declared: tuple[int, ...],
        shape: Shape = None,
        multiple_of: Shape = None,
        side: Side = "right",
        cut: bool | Shape = False,
    ) -> None:
        choice("side", side, ("right", "left"))
        self._shapes, self._declared, self._side = shapes, declared, side
        sizes = self._sizes("shape", shape)
        limits = self._limits(cut, sizes)
        steps = self._for_each_axis("multiple_of", multiple_of if _is_list(multiple_of) else _step(multiple_of))
        self.kept, self.cuts = shapes, False
        if any(limit is not None for limit in limits):
            self.kept = np.minimum(shapes, [np.iinfo(np.int64).max if limit is None else limit for limit in limits])
            self.cuts = bool((self.kept != shapes).any())
        self.shape = tuple(
            self._padded_size(axis, sizes[axis], limits[axis], _step(steps[axis])) for axis in range(len(declared))
        )
        self.static_shape = tuple(
            None if own < 0 and asked is None else size
            for size, own, asked in zip(self.shape, declared, sizes, strict=True)
        )

    def regions(self) -> Iterator[tuple[Region, Region]]:
        """Return, for each row, the part of it that is kept and the part of the padded row that this fills."""
        targets = [self._region(kept, self.shape) for kept in self.kept.tolist()]
        if self._side == "right":
            return zip(targets, targets, strict=True)
        return zip(map(self._region, self.kept.tolist(), self._shapes.tolist()), targets, strict=True)

    def mask(self, axes: Axes = None) -> NDArray[np.bool_]:
        """Return the array that is True for data, over all of a row's axes or only these."""
        kept, shape = self.kept, list(self.shape)
        if axes is not None:
            picked = self._axes(axes)
            kept = kept[:, picked] * kept.all(axis=1, keepdims=True)  # a row that is empty along any axis has no data
            shape = [shape[axis] for axis in picked]
        if math.prod(shape) >= _LARGE_MASK:
            mask = np.zeros((len(kept), *shape), bool)
            for row, sizes in zip(mask, kept.tolist(), strict=True):
                row[self._region(sizes, shape)] = True
            return mask
        mask = np.ones((len(kept), *shape), bool)
        for axis, full in enumerate(shape):
            places = np.arange(full) if self._side == "right" else np.arange(full)[::-1]
            inside = places < kept[:, axis, None]
            mask &= inside.reshape(len(kept), *(full if other == axis else 1 for other in range(len(shape))))
        return mask

    def lengths(self) -> NDArray[np.int64]:
        """Return each row's size along the axis that varies or, if several do, a table with a column for each."""
        varying = [axis for axis, size in enumerate(self._declared) if size < 0]
        return self.kept.take(varying[0] if len(varying) == 1 else varying, axis=1)

    def _axes(self, axes: Any) -> list[int]:
        """Return the axes of a mask, counted from 0."""
        count = len(self.shape)
        given = [integer("an axis of a mask", axis) for axis in (axes if _is_list(axes) else [axes])]
        picked = [axis + count if axis < 0 else axis for axis in given]
        if not picked or picked != [axis for axis in range(count) if axis in picked]:
            raise ArgumentError(f"a mask's axes must be some of a row's, {list(range(count))}, in order, not {given}")
        return picked

    def _region(self, sizes: Sequence[int], within: Sequence[int]) -> Region:
        """Return the corner of an array that lies opposite the side of the padding."""
        if self._side == "right":
            return tuple(map(slice, sizes))
        return tuple(slice(full - size, full) for size, full in zip(sizes, within, strict=True))

    def _for_each_axis(self, name: str, value: Any) -> list[Any]:
        """Return an argument with an item for each axis. A single value stands for every axis that varies."""
        items = list(value) if _is_list(value) else [value if size < 0 else None for size in self._declared]
        if len(items) != len(self._declared):
            raise ArgumentError(f"{name} is that of one row and needs {len(self._declared)} sizes, not {items}")
        return items

    def _sizes(self, name: str, value: Shape) -> list[int | None]:
        """Return the size that an argument gives each axis, or None where it gives none."""
        items = self._for_each_axis(name, value)
        return [None if size in (None, -1) else integer(f"a size in {name}", size, 0) for size in items]

    def _limits(self, cut: bool | Shape, sizes: list[int | None]) -> list[int | None]:
        """Return the size to which each axis is cut, or None where it is not."""
        if not isinstance(cut, bool | np.bool_):
            return self._sizes("cut", cut)
        if cut and all(size is None for size in sizes):
            raise ArgumentError("cut=True cuts rows to shape, which gives no size; give one, or a size as in cut=512")
        return sizes if cut else [None] * len(sizes)

    def _padded_size(self, axis: int, size: int | None, limit: int | None, step: int) -> int:
        least = max(self._declared[axis], 0)  # for a batch of no rows
        largest = int(self.kept[:, axis].max(initial=least if limit is None else min(least, limit)))
        if size is not None and size < largest:
            row = int(self.kept[:, axis].argmax()) if len(self.kept) else 0
            raise ArgumentError(
                f"cannot pad axis {axis} to {size}: row {row} of the batch has {largest}; pass cut=True to cut it"
            )
        return -(-(largest if size is None else size) // step) * step


def _is_list(value: Any) -> bool:
    return value is not None and type(value) is not int and np.ndim(value) > 0  # `np.ndim` alone takes microseconds


def _step(multiple_of: object) -> int:
    return 1 if multiple_of is None else integer("multiple_of", multiple_of, 1)
