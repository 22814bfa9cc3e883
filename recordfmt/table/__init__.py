"""A dataset's versions: which files make up each one, and which rows each file holds."""
