"""A summary, which says what the indexes of some record files hold: see spec/summaries.md.

`footer` has the end of the file, which lists the record files and the columns. A column has `bounds` for each record
file, and may have one `filters.Filter` for them all.
"""
