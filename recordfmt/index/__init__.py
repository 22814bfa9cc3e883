"""The SQLite index beside each record file: building it, and answering questions from it without reading any record.

- Building: `builder`, which has `sqlite_pages` lay out the columns of a `held_table` where it can.
- Opening: `indexes` is what other packages hold. `files` runs SQL on any index, through the pool of `connections`.
  `checking` vouches for each before its first use, by its checksum and its `structure`. `cached_copies` has those
  that are downloaded or built again.
- Edits: an index knows only its own file. `holders` says which file has a row's value, and `names` what that file
  calls the field. `copying` puts such values together in a temporary database.
- `where`: `selection` has `predicate` resolve a condition, and the `planner` find its `rowset.RowSet`: either by
  `column_search` on `block_columns`, or by `sql_search`, which runs on `sources`, with `gathered` and `row_ids`.
- Reading a column: `column_store` reads chunks from each `file_column`, and `column_reader` from several catalogs.
  `distributions` and `histograms` make the charts of `recordfmt stats` and the viewer of those chunks.
- Columns in the machine's cache: `stored_columns` gives a `number_column`, or a `class_column` with its
  `distinct_values`. `class_sorting` builds that through a `spill`. `few_counts` has SQLite count where that is quicker.
- `summaries` says which indexes can match a condition, so that the others are never opened.
- `measures` has the functions that name a field's length columns, such as `len(text)` and `seconds(audio)`.
- Paths into `msgpack` fields: `indexed_path` finds the kinds of value at one, and reads its values.
- Word search: `search`, whose files are apart from the indexes.
- Fields and paths with no index: `scanned_files` answers for them from stand-in indexes, which `scanning` builds.
- `recordfmt query`: `statement` edits a SELECT, after `statement_paths` has joined its names with dots, and `table`
  runs it on the tables of a `table_layout`, which `table_filler` fills with the rows that `pushdown` finds.
  `statement_errors` explains SQLite's refusals.
"""
