"""Code that several source formats share."""
