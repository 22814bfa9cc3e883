"""The fuzzer's targets accept their own seeds. Only tools/fuzz mutates them, but this keeps the targets working."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CODE = """
import importlib, sys
for name in sys.argv[1:]:
    target = importlib.import_module(f"tools.fuzzing.{name}")
    assert [target.check(seed) for seed in target.seeds()], name
"""


@pytest.mark.once
def test_each_target_accepts_its_seeds():
    targets = [file.stem for file in (ROOT / "tools/fuzzing").glob("*.py") if "\ndef seeds(" in file.read_text()]
    assert all(name in (ROOT / "tools/fuzz").read_text() for name in targets)
    subprocess.run([sys.executable, "-c", CODE, *targets], cwd=ROOT, check=True)
