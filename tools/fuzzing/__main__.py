"""Run libFuzzer on one target: `python -m tools.fuzzing TARGET CORPUS [FLAG...]`, in what tools/fuzz has prepared."""

import contextlib
import sys
from importlib import import_module
from pathlib import Path

import atheris

name, corpus, *flags = sys.argv[1:]
# Chunked values are read by Python code too, so there its branches also guide the search. That is slow.
with atheris.instrument_imports(include=["recordfmt"]) if name == "chunks" else contextlib.nullcontext():
    target = import_module(f"tools.fuzzing.{name}")
for package in ("kernel", "kernel.columns", "jpeg"):
    compiled = Path(import_module(f"recordfmt.{package}.native").__file__)
    assert b"__asan_report" in compiled.read_bytes(), f"{compiled} was built without the sanitizer"
Path(corpus).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.seeds()):
    Path(corpus, f"seed-{number}").write_bytes(seed)
atheris.Setup([name, corpus, *flags], target.check)
atheris.Fuzz()
