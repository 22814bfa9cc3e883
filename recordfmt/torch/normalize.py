"""`Normalize`, which turns uint8 images into a model's input, on any device or within the loader."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.arguments import choice
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.loader.dense import MASK, FieldPadding, companion
from recordfmt.ragged import Ragged, pad_value
from recordfmt.schema.fields import numeric_dtype
from recordfmt.schema.refusal import describe

_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_MEMORY_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
_MOST_CHANNELS = 4  # with one mean for all; a longer last axis is more likely a width
_SHAPES = "[height, width], [height, width, channels] or [frames, height, width, channels]"


class Normalize(torch.nn.Module):
    """A module that turns a batch of uint8 images into floats, `(pixel / 255 - mean) / std`, with the channels first.

    It gives the values of torchvision's `ToTensor` and `Normalize`. Pass it to `DataLoader` as `normalize`, or call it
    on a batch that is already on its device.

    | A batch of  | Its shape                              | Becomes                                |
    | ----------- | -------------------------------------- | -------------------------------------- |
    | grey images | `[rows, height, width]`                | `[rows, 1, height, width]`             |
    | images      | `[rows, height, width, channels]`      | `[rows, channels, height, width]`      |
    | videos      | `[rows, time, height, width, channels]`| `[rows, channels, time, height, width]`|

    Args:
        mean: What is subtracted from pixels that are scaled to 0..1: a number for each channel, or one for all.
        std: What they are then divided by, likewise. With the defaults, the result lies between 0 and 1.
        dtype: The result's dtype: `torch.float32`, `torch.bfloat16` or `torch.float16`. The arithmetic is in float32.
        memory_format: `torch.contiguous_format`, or `torch.channels_last`, which for videos is `channels_last_3d`.
    """

    _statistics: torch.Tensor

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        *,
        dtype: torch.dtype = torch.float32,
        memory_format: torch.memory_format = torch.contiguous_format,
    ) -> None:
        super().__init__()
        choice("dtype", dtype, _DTYPES)
        choice("memory_format", memory_format, _MEMORY_FORMATS)
        means, stds = _per_channel("mean", mean), _per_channel("std", std)
        if len(means) != len(stds) and 1 not in (len(means), len(stds)):
            raise ArgumentError(f"mean has {len(means)} numbers and std has {len(stds)}; give one for each channel")
        if (stds <= 0).any():
            raise ArgumentError(f"std must be above 0, not {std}")
        if (means > 1).any():
            raise ArgumentError(f"mean is of pixels that are scaled to 0..1, so divide {mean} and std by 255")
        self._dtype, self._channels_last = dtype, memory_format != torch.contiguous_format
        self._channels, self._repr = max(len(means), len(stds)), f"mean={mean}, std={std}, dtype={dtype}"
        statistics = torch.from_numpy(np.array(np.broadcast_arrays(means, stds)))
        # As integers, the bits follow a model to its device, and `model.half()` cannot round them.
        self.register_buffer("_statistics", statistics.view(torch.int32), persistent=False)
        every_pixel = torch.arange(256, dtype=torch.uint8, device="cpu").expand(1, self._channels, 256)
        results = self._scaled(every_pixel.to(torch.float32).contiguous())[0]
        # For the loader: the bits of each channel's 256 results.
        self._tables = results.view(torch.int32 if dtype == torch.float32 else torch.int16).numpy()

    def extra_repr(self) -> str:
        return self._repr + (", memory_format=torch.channels_last" if self._channels_last else "")

    def forward(self, pixels: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        """Return a batch normalised, on the device that it is on.

        Args:
            pixels: A uint8 batch of images or videos, with the channels last.
            mask: For a padded batch, its mask, with or without the axis of channels. The padding is then 0.
        """
        if not isinstance(pixels, torch.Tensor):
            raise ArgumentTypeError(f"Normalize takes a tensor, not {describe(pixels)}")
        if pixels.ndim == 3 and pixels.shape[-1] == 3:  # far more likely that, than grey images three pixels wide
            raise ArgumentError(f"Normalize takes a batch, and {list(pixels.shape)} is one image; pass image[None]")
        self._check(pixels.dtype, pixels.shape[1:])
        moved = pixels.unsqueeze(1) if pixels.ndim == 3 else pixels.movedim(-1, 1)
        channels_last = torch.channels_last if moved.ndim == 4 else torch.channels_last_3d
        memory_format = channels_last if self._channels_last else torch.contiguous_format
        result = self._scaled(moved.to(torch.float32, memory_format=memory_format))
        if mask is None:
            return result
        if mask.shape not in (pixels.shape, moved[:, 0].shape):
            raise ArgumentError(f"a mask of the shape {list(mask.shape)} is not that of {list(pixels.shape)} pixels")
        is_data = mask.movedim(-1, 1) if mask.ndim == moved.ndim else mask.unsqueeze(1)
        return result.masked_fill_(is_data.logical_not(), 0)

    def _scaled(self, floats: torch.Tensor) -> torch.Tensor:
        """Normalise float32 `[rows, channels, ...]` in place, and return it in the result's dtype."""
        statistics = self._statistics.to(floats.device).view(torch.float32)
        mean, std = statistics.reshape(2, -1, *[1] * (floats.ndim - 2))
        return floats.div_(255).sub_(mean).div_(std).to(self._dtype)

    def _check(self, dtype: object, shape: Sequence[int]) -> None:
        """Raise unless rows of this dtype and shape are images or videos with the right number of channels."""
        if dtype not in (torch.uint8, np.dtype(np.uint8)):
            raise ArgumentError(f"Normalize takes uint8 pixels, not {dtype}")
        if not 2 <= len(shape) <= 4:
            raise ArgumentError(f"Normalize takes a batch whose rows are {_SHAPES}, not {list(shape)}")
        channels = 1 if len(shape) == 2 else shape[-1]
        if channels != self._channels and not (self._channels == 1 and 1 <= channels <= _MOST_CHANNELS):
            raise ArgumentError(
                f"Normalize has a mean and std for {self._channels} channel(s), and a row of the shape {list(shape)} "
                f"has {channels}; it takes a batch whose rows are {_SHAPES}"
            )


def _per_channel(name: str, value: object) -> NDArray[np.float32]:
    try:
        numbers = np.atleast_1d(np.asarray(value).astype(np.float32, casting="same_kind"))
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name} must be a number or one for each channel, not {describe(value)}") from None
    if numbers.ndim != 1 or not numbers.size or not np.isfinite(numbers).all():
        raise ArgumentError(f"{name} must be a finite number or one for each channel, not {value}")
    return numbers


Normalizers = Mapping[str, Normalize]


def checked_normalizers(normalize: Normalizers | None) -> dict[str, Normalize]:
    """Check the argument `normalize`, and return it as a dict."""
    if normalize is None:
        return {}
    if not isinstance(normalize, Mapping):
        raise ArgumentTypeError(
            "normalize must be a dict such as {'image': recordfmt.torch.Normalize(mean, std)}, "
            f"not {describe(normalize)}"
        )
    for name, given in normalize.items():
        if not isinstance(given, Normalize):
            kind = f"{type(given).__module__}.{type(given).__qualname__}"
            raise ArgumentTypeError(f"normalize[{name!r}] must be a recordfmt.torch.Normalize, not a {kind}")
    return dict(normalize)


def normalized_columns(name: str, batch: Batch, normalize: Normalize, padding: FieldPadding | None) -> Batch:
    """Return a field normalised, and its companion columns. Without `padding`, ragged rows become a list.

    The kernel looks each pixel up in a table, and writes it to its place in the result. That is one pass with the GIL
    released, where torch would make four, on a pool of threads that competes with the loader's own.
    """
    column = batch[name]
    try:
        if isinstance(column, Ragged) and padding is not None:
            return _padded(column, normalize, padding, batch)
        if isinstance(column, Ragged | list):
            return {name: _listed(list(column), normalize)}
        if not isinstance(column, np.ndarray):
            raise ArgumentError(f"Normalize takes arrays of pixels, not {describe(column)}")
        result = _Result(normalize, column.dtype, column.shape)
        result.write(result.bits, np.asarray(column))
        if type(column) is np.ndarray:
            return {name: result.tensor}
        is_data = ~np.ma.getmaskarray(column).reshape(result.bits.shape)[..., 0]
        result.bits[~is_data.any(axis=tuple(range(1, is_data.ndim)))] = 0
        return {name: result.tensor, companion(name, MASK, batch): is_data}
    except ArgumentError as error:
        raise SchemaError(f"field {name!r}: {error}", field=name) from None


def _padded(column: Ragged, normalize: Normalize, padding: FieldPadding, batch: Batch) -> Batch:
    """Return a ragged field normalised and then padded, so that the padding has exactly the value asked for."""
    layout = padding.layout(column)
    if len(column.declared) > 2 and (column.shapes[:, -1] != layout.shape[-1])[column.shapes.all(axis=1)].any():
        raise ArgumentError("Normalize cannot pad or cut the channels, which are a row's last axis")
    result = _Result(normalize, column.values.dtype, (len(column), *layout.shape))
    filler = pad_value(padding.value, numeric_dtype(str(normalize._dtype).removeprefix("torch.")))
    for bits, row, (source, target) in zip(result.bits, column, layout.regions(), strict=True):
        if row is None or row[source].shape != layout.shape:
            bits.fill(filler.view(bits.dtype))
        if row is not None and row.size:
            result.write(bits[None, *target], row[None, *source])
    pixel_axes = range(result.bits.ndim - 2)
    return {padding.name: result.tensor} | padding.companions(layout, batch, default_axes=pixel_axes)


def _listed(value: Any, normalize: Normalize) -> Any:
    """Return one image normalised, or each of those in a list. None stays None."""
    if isinstance(value, list):
        return [_listed(item, normalize) for item in value]
    if value is None:
        return None
    if not isinstance(value, np.ndarray):
        raise ArgumentError(f"Normalize takes arrays of pixels, not {describe(value)}")
    result = _Result(normalize, value.dtype, (1, *value.shape))
    result.write(result.bits, value[None])
    return result.tensor[0]


class _Result:
    """The memory for the normalised form of a batch of pixels with some dtype and shape.

    Attributes:
        tensor: The result, with the channels first.
        bits: The same memory as integers, with its axes in the pixels' order: `[rows, ..., channels]`.
    """

    def __init__(self, normalize: Normalize, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        normalize._check(dtype, shape[1:])
        rows, *sizes, channels = (*shape, 1) if len(shape) == 3 else shape
        self._tables = np.ascontiguousarray(np.broadcast_to(normalize._tables, (channels, 256)))
        # NumPy asks for huge pages, and torch does not. With small ones, page faults cost more than the pixels.
        if normalize._channels_last:
            self.bits = np.empty((rows, *sizes, channels), self._tables.dtype)
        else:
            self.bits = np.moveaxis(np.empty((rows, channels, *sizes), self._tables.dtype), 1, -1)
        self.tensor = torch.from_numpy(self.bits).view(normalize._dtype).movedim(-1, 1)

    def write(self, to: NDArray[Any], pixels: NDArray[np.uint8]) -> None:
        """Normalise a batch of pixels into `bits`, or a part of it."""
        if pixels.ndim == 5:
            for target, video in zip(to, pixels, strict=True):
                kernel.look_up_pixels(target, video, self._tables)
        else:
            kernel.look_up_pixels(to, pixels[..., None] if pixels.ndim == 3 else pixels, self._tables)
