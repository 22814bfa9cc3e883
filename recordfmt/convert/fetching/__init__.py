"""Turn the user's sources into local files and folders, by downloading URLs and unpacking archives.

`web.py`, `buckets.py` and `hub.py` each fetch one kind of URL into `downloads.py`. `archives.py` then decides what to
unpack. All of it lies in the folder of `scratch.py`, and `origins.py` keeps that folder out of messages.
"""

from recordfmt.convert.fetching.sources import LocalSources, local_sources

__all__ = ["LocalSources", "local_sources"]
