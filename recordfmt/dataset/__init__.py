"""Datasets and their views."""
