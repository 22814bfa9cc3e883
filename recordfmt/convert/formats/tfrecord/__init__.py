"""TensorFlow's TFRecord files.

`blocks.py` reads their records, which the kernel parses. `profile.py` finds the features' types, `values.py` fits the
features to their fields, and `source.py` is the reader. `advice.py` and `tfds.py` tell what the records do not say.
"""
