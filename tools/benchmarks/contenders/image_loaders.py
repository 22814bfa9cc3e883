"""Ways to turn JPEG files into batches on one thread: of random resized crops, and of whole images.

Each is given the files in memory and their boxes, and returns a function that yields a pass of batches. Only recordfmt
reads a dataset, verifies checksums and chooses its boxes while it is timed.
"""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import recordfmt as rf
from recordfmt import images
from recordfmt.dataset.random_key import RandomKey

SIDE, BATCH = 224, 32
CROP = images.RandomResizedCrop(SIDE)
Pass = Callable[[], Iterable[Any]]


class Photos(NamedTuple):
    """A dataset of JPEGs, with its files and the box (left, top, right, bottom) that `CROP` gives each in epoch 0."""

    folder: Path
    files: list[bytes]
    boxes: list[tuple[int, int, int, int]]

    @classmethod
    def write(cls, folder: Path, files: list[bytes]) -> "Photos":
        rf.write(folder, [{"image": file} for file in files], {"image": "image"})
        draws = RandomKey(0, 0, np.arange(len(files))).uniforms(CROP.draws).tolist()
        sizes = (Image.open(io.BytesIO(file)).size for file in files)
        return cls(folder, files, [tuple(CROP.crop(*size, own).box) for size, own in zip(sizes, draws, strict=True)])


def _in_batches(make: Callable[..., Any], join: Callable[[list[Any]], Any], *columns: Sequence[Any]) -> Pass:
    rows = list(zip(*columns, strict=True))
    return lambda: (join([make(*row) for row in rows[at : at + BATCH]]) for at in range(0, len(rows), BATCH))


def our_pass(photos: Photos, form: Any, workers: int = 0) -> Pass:
    loader = rf.Loader(rf.open(photos.folder, images=form), BATCH, workers=workers)

    def one_pass() -> Iterator[Any]:
        loader.set_epoch(0)
        return (batch["image"] for batch in loader)

    return one_pass


def pillow_crop(file: bytes, box: tuple[int, int, int, int]) -> Any:
    return np.asarray(Image.open(io.BytesIO(file)).crop(box).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _pillow_draft(photos: Photos) -> Pass:
    def crop(file: bytes, box: tuple[int, int, int, int]) -> Any:
        image = Image.open(io.BytesIO(file))
        times, width = _reduction(box), image.width
        times = round(width / image.draft("RGB", (width // times, image.height // times))[1][2])
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, [edge / times for edge in box]))

    return _in_batches(crop, np.stack, photos.files, photos.boxes)


def _reduction(box: tuple[int, int, int, int]) -> int:
    """The most that a JPEG can be reduced while it is decoded, and leave the box at least the size of the result."""
    shorter = min(box[2] - box[0], box[3] - box[1])
    return next((times for times in (8, 4, 2) if shorter >= times * SIDE), 1)


def _opencv(photos: Photos) -> Pass:
    import cv2
    import simplejpeg

    def crop(file: bytes, box: tuple[int, int, int, int], height: int, width: int) -> Any:
        times = _reduction(box)
        least = {"min_height": math.ceil(height / times), "min_width": math.ceil(width / times)}
        pixels = simplejpeg.decode_jpeg(file, fastdct=True, fastupsample=True, **least)
        left, top, right, bottom = (round(edge / times) for edge in box)
        return cv2.resize(pixels[top:bottom, left:right], (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    cv2.setNumThreads(0)
    heights, widths = zip(*(simplejpeg.decode_jpeg_header(file)[:2] for file in photos.files), strict=True)
    return _in_batches(crop, np.stack, photos.files, photos.boxes, heights, widths)


def _tensorflow(photos: Photos) -> Pass:
    import tensorflow as tf

    def crop(file: Any, window: Any) -> Any:
        pixels = tf.io.decode_and_crop_jpeg(file, window, channels=3, fancy_upscaling=False, dct_method="INTEGER_FAST")
        return tf.cast(tf.image.resize(pixels, (SIDE, SIDE)), tf.uint8)

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    windows = [[top, left, bottom - top, right - left] for left, top, right, bottom in photos.boxes]
    pipeline = tf.data.Dataset.from_tensor_slices((photos.files, windows)).map(crop).batch(BATCH)
    return lambda: pipeline


def _torch_files(photos: Photos) -> list[Any]:
    import torch

    torch.set_num_threads(1)
    return [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in photos.files]


def _torchvision(photos: Photos) -> Pass:
    import torch
    from torchvision.io import decode_jpeg
    from torchvision.transforms.v2.functional import resized_crop

    def crop(file: Any, box: tuple[int, int, int, int]) -> Any:
        left, top, right, bottom = box  # uint8 with the channels last is what its vectorised resize takes
        return resized_crop(decode_jpeg(file), top, left, bottom - top, right - left, [SIDE, SIDE]).permute(1, 2, 0)

    return _in_batches(crop, torch.stack, _torch_files(photos), photos.boxes)


def _dali(photos: Photos) -> Pass:
    from nvidia.dali import fn, pipeline_def, types

    boxes = np.array(photos.boxes, np.int32)
    columns = [[np.frombuffer(file, np.uint8) for file in photos.files], boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]
    batches = [[list(column[at : at + BATCH]) for column in columns] for at in range(0, len(boxes), BATCH)]

    @pipeline_def(
        batch_size=BATCH, num_threads=1, device_id=None, exec_async=False, exec_pipelined=False, prefetch_queue_depth=1
    )
    def crops() -> Any:
        file, corner, size = fn.external_source(batches, num_outputs=3, cycle=True, no_copy=True)
        pixels = fn.decoders.image_slice(file, corner, size, device="cpu", use_fast_idct=True)
        return fn.resize(pixels, size=(SIDE, SIDE), interp_type=types.INTERP_TRIANGULAR)

    pipeline = crops()
    pipeline.build()
    return lambda: (pipeline.run()[0] for _ in batches)


def _whole_by_simplejpeg(photos: Photos) -> Pass:
    import simplejpeg

    return _in_batches(simplejpeg.decode_jpeg, list, photos.files)


def _whole_by_torchvision(photos: Photos) -> Pass:
    from torchvision.io import decode_jpeg

    return _in_batches(lambda file: decode_jpeg(file).permute(1, 2, 0), list, _torch_files(photos))


def pillow_whole(file: bytes) -> Any:
    return np.asarray(Image.open(io.BytesIO(file)))


OURS, PILLOW = "recordfmt", "Pillow"
CROPPERS: dict[str, Callable[[Photos], Pass]] = {
    OURS: lambda photos: our_pass(photos, CROP),
    PILLOW: lambda photos: _in_batches(pillow_crop, np.stack, photos.files, photos.boxes),
    "Pillow with `draft`": _pillow_draft,
    "libjpeg-turbo with OpenCV": _opencv,
    "tf.data": _tensorflow,
    "torchvision": _torchvision,
    "DALI": _dali,
}
WHOLE_DECODERS: dict[str, Callable[[Photos], Pass]] = {
    OURS: lambda photos: our_pass(photos, "rgb"),
    PILLOW: lambda photos: _in_batches(pillow_whole, list, photos.files),
    "simplejpeg": _whole_by_simplejpeg,
    "torchvision": _whole_by_torchvision,
}
DISTRIBUTIONS = ["cykooz.resizer", "simplejpeg", "tensorflow", "torchvision", "nvidia-dali-cuda120"]
