"""Show records in a browser, which needs the extra `view`, and in a notebook, which does not."""
