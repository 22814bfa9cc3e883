"""The cases that release 1 was frozen with, and the means to run release 1. See docs/compatibility.md.

Each module runs both under release 1 and under today's code, so it may use only release 1's public API.
"""

from pathlib import Path

FROZEN = Path(__file__).parents[2] / "tests" / "release1" / "frozen"
