"""Files in object stores and on web servers.

A request goes from `folder` (names within a dataset) to `store` (keys, errors), to `relay` (which thread or process
makes it), to `calls` (the obstore library). `staged` adds writing to a folder, and `cache` keeps what was read on disk.
"""
