"""TensorFlow's TFRecord files."""
