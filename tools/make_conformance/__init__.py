"""Generate spec/conformance/. Run `python -m tools.make_conformance [FOLDER]` from the repository's root."""
