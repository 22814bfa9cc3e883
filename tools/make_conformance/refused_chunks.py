"""The refused cases for spec/chunks.md. They share one shard, and are in the order of "What a reader checks"."""

from typing import Any

import numpy as np

from spec.reader import crc32c

from .build import Value, fields, flipped, frame, header, plain, record, shard, uint
from .case import FROM_DICTIONARY, SIXTEEN, ZEROS_64_MIB
from .chunked import ENTRY_SIZE, PAGE_ENTRIES, Chunk, chunked, chunked_bytes, cut
from .examples import DICTIONARY

PATH = "chunks.rec"
SCHEMA = {"flags": "bool[-1]", "grid": "int16[-1,-1]", "text": "string", "blob": "bytes"}
SOUND_VALUES = {"flags": Value(b"", [0]), "grid": Value(b"", [0, 0]), "text": plain(b"", 0), "blob": plain(b"")}
SOUND = chunked_bytes(b"sound", 2)
TABLE = 16  # where the table starts in a value of one dimension and one page
GRID = np.arange(6, dtype="<i2").reshape(2, 3)
A, B = Chunk(b"a" * 16), Chunk(b"b" * 16)
# Further keys of some cases' entries, which spec/conformance/README.md explains.
FURTHER_KEYS: dict[str, dict[str, Any]] = {
    "over-limit": {"may_allocate": 2**30 + 1},
    **{name: {"whole_only": True} for name in ("page-gap", "page-overlap", "utf8")},
}


def two(first: Chunk = A, second: Chunk = B, **changes: Any) -> dict[str, Value]:
    """A value of two chunks of 16 bytes."""
    return {"blob": chunked([32], [16], [first, second], **changes)}


def two_pages(last: Chunk) -> Value:
    """A value of one byte in each chunk of a full page, and then one more chunk."""
    return chunked([PAGE_ENTRIES + 1], [1], [*[Chunk(b"a")] * PAGE_ENTRIES, last])


def stored_as(value: Value, stored: bytes) -> dict[str, Value]:
    return {"blob": value._replace(stored=stored)}


def faults() -> dict[str, tuple[str, dict[str, Any]]]:
    """Give for each name the reason, and what differs from a sound record."""
    both, other, paged = two()["blob"], two(B, A)["blob"], two_pages(Chunk(b"b"))
    chunks_start = TABLE + 2 * ENTRY_SIZE
    gibibyte = Chunk(frame([2**17] * 2**13 + [1], 2**30 + 1), 1)
    half = Chunk(frame([2**17] * 8, 2**20), 1)
    padded = [*cut(GRID[:, :2], [2, 2]), Chunk(np.pad(GRID[:, 2:], [(0, 0), (0, 1)]).tobytes())]
    many = chunked([200], [1], [Chunk(b"a")] * 200)
    framed = Chunk(frame([b"b"], 1), 1)
    end = len(two_pages(framed).stored)
    wrapped = two_pages(framed._replace(length=end + 1, shift=len(framed.stored) - end - 1))
    overlong = two(A, Chunk(SIXTEEN, 1, length=len(SIXTEEN) + 2**30))["blob"]
    return {
        "size-wraps": (
            "The size is 12 modulo 2^64.",
            {"width": 8, "grid": chunked([2**63 + 2, 3], [2, 3], cut(GRID, [2, 3]))},
        ),
        "empty": ("Content of size 0 has codec 3.", {"blob": chunked([0], [1], [], further_pages=bytes(4))}),
        "size-above-ratio": (
            "The size is 1 GiB, over 32,768 times the stored length.",
            {"width": 4, "blob": chunked([2**30], [2**30], [Chunk(frame([2**17], 2**30), 1)])},
        ),
        "no-directory": ("There are 3 stored bytes.", {"blob": Value(b"\3\0\0", [3], 3)}),
        "directory-size-0": ("The directory's size is 0.", {"blob": Value(bytes(20), [3], 3, checksum=0)}),
        "directory-no-page": (
            "The directory ends after the chunk shape.",
            {"blob": chunked([3], [3], [], tail=bytes(20))},
        ),
        "directory-past-end": ("The directory claims 64 MiB.", two(directory_size=2**26)),
        "directory-over-limit": ("The directory claims 4 GiB.", two(directory_size=2**32 - 1)),
        "directory-checksum": (
            "The descriptor has another directory's checksum.",
            {"grid": chunked([2, 3], [1, 3], cut(GRID, [1, 3]))._replace(checksum=SOUND.checksum)},
        ),
        "checksum-of-all": (
            "The descriptor has the checksum of all stored bytes.",
            {"blob": SOUND._replace(checksum=None)},
        ),
        "shape-0": ("A size of the chunk shape is 0.", {"grid": chunked([2, 3], [2, 0], cut(GRID, [2, 3]))}),
        "shape-above": ("The chunk shape is above the shape.", {"grid": chunked([2, 3], [2, 4], cut(GRID, [2, 3]))}),
        "shape-negative": (
            "A size of the chunk shape is 2^64 - 1.",
            {"grid": chunked([2, 3], [2, 2**64 - 1], cut(GRID, [2, 3]))},
        ),
        "shape-rank": ("The chunk shape has 1 of 2 dimensions.", {"grid": chunked([2, 3], [2], cut(GRID, [2, 3]))}),
        "over-limit": (
            "A chunk has 2^30 + 1 bytes.",
            {"width": 4, "blob": chunked([2**30 + 1], [2**30 + 1], [gibibyte])},
        ),
        "pages-too-few": (
            "There are 2^21 chunks, and one page.",
            {"width": 4, "blob": chunked([2**21], [1], [Chunk(b"a")] * 4)},
        ),
        "pages-too-many": ("The directory has a checksum too many.", two(further_pages=uint(0, 4))),
        "table-past-end": ("The value ends within its table.", stored_as(many, many.stored[:100])),
        "page-checksum": (
            "The table and the chunks are those of another sound value.",
            stored_as(both, both.stored[:TABLE] + other.stored[TABLE:]),
        ),
        "second-page-checksum": (
            "The second page and its chunk are those of another sound value.",
            stored_as(paged, paged.stored[: TABLE + 4] + two_pages(Chunk(b"c")).stored[TABLE + 4 :]),
        ),
        "gap-first": ("A byte lies between the table and chunk 0.", two(A._replace(gap=b"\0"))),
        "gap": ("A byte lies between two chunks.", two(A, B._replace(gap=b"\0"))),
        "gap-last": ("A byte follows the last chunk.", two(tail=b"\0")),
        "overlap": (
            "Two chunks are the same stored bytes.",
            two(A, Chunk(b"", 0, 16, crc32c(A.stored), shift=-16)),
        ),
        "out-of-order": (
            "Two chunks lie in the other order, as their entries say.",
            two(
                Chunk(B.stored, checksum=crc32c(A.stored), shift=16),
                Chunk(A.stored, checksum=crc32c(B.stored), shift=-16),
            ),
        ),
        "past-end": ("The last chunk claims 4 GiB.", two(A, Chunk(SIXTEEN, 1, length=2**32 - 1))),
        "offset-wraps": ("A chunk at 2^64 - 1 ends where the value does, modulo 2^64.", {"blob": wrapped}),
        "page-gap": ("A byte lies between the chunks of two pages.", {"blob": two_pages(Chunk(b"b", gap=b"\0"))}),
        "page-overlap": (
            "The second page's chunk is the last of the first.",
            {"blob": two_pages(Chunk(b"", 0, 1, crc32c(b"a"), shift=-1))},
        ),
        "codec-3": ("A chunk is itself chunked.", two(A, Chunk(chunked_bytes(B.stored, 8).stored, 3))),
        "codec-4": ("A chunk's codec is unknown.", two(A, Chunk(SIXTEEN, 4))),
        "lengths-traded": ("Two chunks of 16 bytes store 15 and 17.", two(Chunk(b"a" * 15), Chunk(b"b" * 17))),
        "edge-padded": ("A chunk at an edge is padded.", {"grid": chunked([2, 3], [2, 2], padded)}),
        "chunk-above-ratio": (
            "Of 2 MiB, the second half is over 32,768 times its stored length.",
            {"width": 4, "blob": chunked([2**21], [2**20], [half, Chunk(frame([2**17], 2**20), 1)])},
        ),
        "no-frame": ("A chunk has codec 1 and no stored bytes.", two(A, Chunk(b"", 1))),
        "checksum": ("A bit of the last chunk is flipped.", stored_as(both, flipped(both.stored, -1))),
        "frame-checksum": ("A sound frame has the wrong checksum.", two(A, Chunk(SIXTEEN, 1, checksum=1))),
        "swapped": (
            "Two chunks have changed places.",
            stored_as(both, both.stored[:chunks_start] + B.stored + A.stored),
        ),
        "repeated": (
            "A chunk is there again in the place of the next.",
            stored_as(both, both.stored[:chunks_start] + A.stored * 2),
        ),
        "frame-states-more": (
            "A chunk of 16 bytes has a frame of 64 MiB.",
            two(A, Chunk(frame(ZEROS_64_MIB, 2**26), 1)),
        ),
        "frame-holds-more": ("A frame of 64 MiB states 16 bytes.", two(Chunk(frame(ZEROS_64_MIB, 16), 1))),
        "frame-holds-less": ("A frame holds less than it states.", two(A, Chunk(frame([bytes(15)], 16), 2))),
        "frame-states-less": ("A frame states less than its chunk's size.", two(A, Chunk(frame([bytes(15)], 15), 1))),
        "frame-states-no-size": ("A frame states no size.", two(A, Chunk(frame([bytes(16)], None), 1))),
        "frame-cut-short": ("A frame lacks its last byte.", two(Chunk(SIXTEEN[:-1], 1))),
        "frame-then-junk": ("A byte follows a frame.", two(Chunk(SIXTEEN + b"\0", 1))),
        "two-frames": (
            "An empty frame follows a frame.",
            two(Chunk(SIXTEEN + b"\x28\xb5\x2f\xfd" + frame([b""], 0), 1)),
        ),
        "frame-dictionary": (
            "A chunk's frame needs the field's dictionary.",
            {"blob": chunked([16], [8], [Chunk(bytes(8)), Chunk(FROM_DICTIONARY, 1)])},
        ),
        "bool": ("An item of a bool array is 2.", {"flags": chunked_bytes(b"\1\0\2", 2)}),
        "bool-in-frame": (
            "An item of a compressed bool chunk is 2.",
            {"flags": chunked_bytes(b"\1\0\2", 2, codecs=[1])},
        ),
        "utf8": ("A string of sound chunks is not UTF-8.", {"text": chunked_bytes(b"a\xc3b", 2, 3)}),
        # Last, so that the value runs on past the shard's records.
        "value-past-end": (
            "The last chunk, like the value, claims 1 GiB more than the shard has.",
            {"width": 4, "blob": overlong._replace(length=len(overlong.stored) + 2**30)},
        ),
    }


def chunk_faults() -> tuple[bytes, list[dict[str, Any]]]:
    """Give the shard, whose first two rows are sound, and the entries of its cases."""
    changes: list[dict[str, Any]] = [{"blob": SOUND}, {"blob": plain(b"sound")}]
    listed = []
    for name, (reason, fault) in faults().items():
        entry = {"name": f"chunk-{name}", "path": PATH, "row": len(changes), "kind": "damaged", "reason": reason}
        listed.append(entry | FURTHER_KEYS.get(name, {}))
        changes.append(fault)
    records = [
        record(row, values=[own.get(name, sound) for name, sound in SOUND_VALUES.items()], width=own.get("width", 2))
        for row, own in enumerate(changes)
    ]
    return shard(header(fields(SCHEMA), requires=["chunks"], dictionaries={"blob": DICTIONARY}), records), listed
