"""The predicate tree: how a condition becomes SQL that the indexes can answer.

A condition passes through these modules in order. `tree` defines the nodes that they hand on.

1. `tokens` and `parser` turn its text into a tree, with sqlglot.
2. `normalize` spells out shorthands such as BETWEEN, so that equivalent conditions become the same comparisons.
3. `resolve` replaces names with the dataset's fields and parameters with their values. Keywords start here.
   It has `operands` check each node's use, and leaves comparisons of a path into a `msgpack` field to `paths`.
4. `checks` finds what the index would answer misleadingly.
5. `compiler` writes the SQL for the tables of a `scope`, and `values` converts each value to the form that they hold.
   `long_lists` hands SQLite the lists that are too long for a statement.

`direct` finds the parts of a tree that compute nothing. NumPy can evaluate those in place of SQLite, through `domains`.

If the text cannot be read, `mistakes` words the error, and shows what `habits` takes the user to have meant.

The first two steps need no dataset, so their result is cached. A simple lookup skips all five, through `lookups`.
"""
