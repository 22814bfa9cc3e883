"""Converting files, and damaging them."""

import io
import itertools
import tempfile
import zipfile

import pytest

import recordfmt as rf
from recordfmt.convert import BadInput, convert
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import Part, SourceOptions


def converted(sources, path, **options):
    """The records, with images as their files, and what `convert` gave."""
    outcome = convert(sources, path, mode="overwrite", **options)
    return list(rf.open(path, images="bytes")), outcome


def refused(sources, path, message, **options):
    with pytest.raises(BadInput, match=message):
        convert(sources, path, mode="overwrite", resume=False, **options)


def refusals_of_damage(kind, file, offsets):
    """Reads the file with each byte changed in turn, and counts the refusals. Any other exception is raised."""
    whole, refusals = file.read_bytes(), 0
    for at, bits in itertools.product(offsets, (0x01, 0xFF)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :])
        try:
            for item in kind(Layout([Part(file)]), SourceOptions({})).items():
                item.load()
        except rf.Error:
            refusals += 1
    file.write_bytes(whole)
    return refusals


def use_scratch(monkeypatch, folder):
    """Makes a new folder the one in which downloads and archives are kept, and returns it."""
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    """The bytes of a zip, from a dict or pairs of names and contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, data)
    return buffer.getvalue()
