"""Find the tables that list a folder's files, and the split of each.

The surest sign wins: the description that `recordfmt export` leaves, then Hugging Face's metadata tables, and then any
table with a column whose first cells name files in the folder.
"""
