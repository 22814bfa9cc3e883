"""The files that tools/make_array_samples.py has had the real tools write."""

import tarfile
from pathlib import Path


def unpack(kind, folder):
    """Unpack the samples of "mds", "megatron" or "hdf5" into a folder, and return where they are."""
    with tarfile.open(Path(__file__).parents[1] / "convert/data/array_samples.tar.xz") as tar:
        tar.extractall(folder, [member for member in tar if member.name.startswith(f"{kind}/")], filter="data")
    return folder / kind
