"""`python -m recordfmt`, which is the command `recordfmt`."""

from recordfmt.cli import main

main(prog_name="recordfmt")
