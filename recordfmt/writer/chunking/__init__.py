"""Writing chunked values (spec/chunks.md), without holding them in memory.

A record's head states each value's length and checksum, so a value must be cut up before its record can be written.
`sources` reads a user's value in blocks, `spool` keeps its chunks in a temporary file, and the record goes through the
encoder and the compressor with a *placeholder* for it. `chunker` does that for a writer, and last gives the record in
pieces, with `splicing`, which replaces the values of an encoded record.
"""
