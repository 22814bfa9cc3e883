from typing import Any

import google_crc32c


def crc32c(data: Any, crc: int = 0) -> int:
    """The CRC-32C of a contiguous buffer, continued from `crc`."""
    return int(google_crc32c.extend(crc, bytes(data)))
