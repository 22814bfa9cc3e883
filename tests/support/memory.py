"""Measuring the memory that Python and NumPy allocate."""

import tracemalloc


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
