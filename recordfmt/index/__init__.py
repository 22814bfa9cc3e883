"""The SQLite index beside each shard: building it, and answering questions from it without reading any record.

- Building: `builder`, which has `sqlite_pages` lay out an index of numbers.
- Opening: `indexes` checks each file before its first use, with `connections` and `downloads` beneath it.
- `where`: `selection` runs a condition, which `predicate` compiles, and gives a `rowset.RowSet`.
- Whole columns: `column_store` reads them as arrays, for `columns` (counts, labels and lengths) and for
  `distributions` and `histograms` (the charts of `recordfmt stats` and the viewer).
- `recordfmt query`: `statement` edits a SELECT, and `table` runs it over all indexes as one table.
"""
