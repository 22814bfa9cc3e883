"""TensorFlow's TFRecord files. `source.py` reads their records, and `example.py` parses the message in each."""
