"""Word search: the FTS5 search file beside a record file, and finding rows with it. `format/words.py` defines a word.

- `builder` makes a search file, with sqlite-utils.
- `query` turns a user's text into an expression of FTS5.
- `files` checks each search file before its first use, and scans the records where there is none.
- `filters` says which of many files may have some words.
- `finder` asks the files that hold a field, and turns their records into stored rows.
"""
