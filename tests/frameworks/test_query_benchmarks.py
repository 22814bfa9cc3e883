"""The benchmarks of look-ups and search run, and so find the rows that Lance finds. No speed is asserted."""

import json
import os
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).parents[2]


def test_each_part_gives_its_figures(tmp_path):
    parts = [word for part in ("lookups", "search") for word in ("--part", part)]
    command = [sys.executable, "-m", "benchmarks", "--quick", *parts, "--results", tmp_path / "kept.json"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TOP), str(TOP / "tools")])}
    finished = subprocess.run([*command, "--scratch", tmp_path], env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    kept = json.loads((tmp_path / "kept.json").read_text())
    assert kept["search/90,000 rows/two words"]["result"]["rivals"] == ["Lance"]
    assert "lookups/90,000 rows, random text/`lookup`, 60 shards, against Lance" in kept
