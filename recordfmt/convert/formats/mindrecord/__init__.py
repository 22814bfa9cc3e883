"""MindSpore's MindRecord files."""
