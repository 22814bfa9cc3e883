"""Code that several source formats share: finding files, reading them, parsing values and wording notes."""
