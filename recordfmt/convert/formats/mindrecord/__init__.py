"""MindSpore's MindRecord files. `file.py` reads one file, and `source.py` finds and joins the files of a set."""
