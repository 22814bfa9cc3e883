"""The frozen dataset of images: files in several formats, and pixels in several modes that the writer encodes."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import recordfmt as rf
from freeze_release import FROZEN

SCHEMA = {"id": "int64", "file": "image", "pixels": "image", "frames": "image[-1]?"}
FILES = ["rgb.jpg", "grey.jpg", "rgba.png", "palette.gif", "rgb.webp", "rgb.bmp", "depth.tiff", "rgb.ppm"]
MODES = ["RGB", "L", "RGBA", "P", "1", "I;16", "F", "CMYK"]
_FILE_MODES = {"rgb": "RGB", "grey": "L", "rgba": "RGBA", "palette": "P", "depth": "I;16"}


def pattern(mode: str, n: int) -> Image.Image:
    """Return a small image whose size and pixels follow from `n`."""
    width, height = 8 + n % 3 * 8, 4 + n
    size = len(Image.new(mode, (width, height)).tobytes())
    if mode == "F":
        return Image.fromarray(np.arange(size // 4, dtype=np.float32).reshape(height, width) / 8)
    image = Image.frombytes(mode, (width, height), bytes((at * 37 + n) % 256 for at in range(size)))
    if mode == "P":
        image.putpalette([at * 5 % 256 for at in range(768)])
    return image


def save_files(folder: Path) -> None:
    """Write the input files. They are frozen too, because another Pillow may encode them differently."""
    folder.mkdir()
    for n, name in enumerate(FILES):
        pattern(_FILE_MODES[Path(name).stem], n).save(folder / name)


def _file(n: int) -> bytes:
    return (FROZEN / "image-files" / FILES[n]).read_bytes()


def _frames(n: int) -> list[bytes] | None:
    return [_file(at) for at in range(n % 3)] if n % 4 else None


def write(path: Path) -> None:
    records = [(n, _file(n), pattern(mode, n), _frames(n)) for n, mode in enumerate(MODES)]
    rf.write(path, records, SCHEMA)


def check(path: Path) -> None:
    """Assert that files come back as they were given, and pixels with their mode and values."""
    stored, as_pil, raw, rgb = (rf.open(path, images=form) for form in ("bytes", "pil", "raw", "rgb"))
    assert (len(stored), stored.schema) == (len(MODES), SCHEMA)
    for n, mode in enumerate(MODES):
        given, decoded = pattern(mode, n), Image.open(io.BytesIO(_file(n)))
        assert (stored[n]["file"], stored[n]["frames"]) == (_file(n), _frames(n))
        assert (as_pil[n]["pixels"].mode, as_pil[n]["pixels"].tobytes()) == (mode, given.tobytes())
        np.testing.assert_array_equal(raw[n]["pixels"], np.asarray(given), strict=True)
        np.testing.assert_array_equal(raw[n]["file"], np.asarray(decoded), strict=True)
        np.testing.assert_array_equal(rgb.select("file")[n]["file"], _as_rgb(decoded), strict=True)
        assert stored.lengths("pixels")[n].tolist() == [given.height, given.width]
    assert [record["id"] for record in stored.where("width(file) = 16")] == [1, 4, 7]
    assert rf.verify(path).ok


def _as_rgb(image: Image.Image) -> np.ndarray:
    if image.mode == "I;16":
        return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
    return np.asarray(image.convert("RGB"))
