"""Read the tables that a program gives to `rf.write`: Arrow streams, and Hugging Face's datasets.

`tables.py` gives any of them as batches of Arrow columns, and `fields.py` turns those into a writer's columns, by the
same rules as for files in `formats/arrow/`. `hugging_face.py` has what is particular to `datasets`, and `opening.py`
chooses between them.
"""
