"""Export records in formats that other tools read: Arrow, Parquet, JSON Lines, CSV and a folder of files."""
