"""Find the pictures, annotation files and splits of datasets for object detection."""
