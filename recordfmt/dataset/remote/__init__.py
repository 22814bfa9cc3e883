"""Reading rows by ranges of bytes, from an object store or a web server."""
