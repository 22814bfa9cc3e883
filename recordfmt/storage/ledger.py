"""A cache's ledger: a small file with the number of bytes in use, so that adding an entry need not count them all."""

from typing import BinaryIO

from recordfmt import kernel


def read_ledger(ledger: BinaryIO) -> int | None:
    """Return the number in a ledger that was just opened, or None if it is new or damaged."""
    noted = ledger.read(64)
    return int(noted[:20]) if noted[:20].isdigit() and noted == _line(int(noted[:20])) else None


def write_ledger(ledger: BinaryIO, used: int) -> None:
    """Replace the number in a ledger."""
    ledger.seek(0)
    ledger.write(_line(used))
    ledger.truncate()


def _line(used: int) -> bytes:
    return b"%020d %08x\n" % (used, kernel.crc32c(b"%d" % used))
