"""Questions that the indexes answer."""
