from recordfmt.cli import main

main(prog_name="recordfmt")
