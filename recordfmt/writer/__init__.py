"""Jobs that make or change a dataset."""
