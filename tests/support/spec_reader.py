"""The specification's own reader, loaded by its path, since `spec` is not installed."""

import importlib.util
import sys
from pathlib import Path

SPEC = Path(__file__).parents[2] / "spec"

_found = importlib.util.spec_from_file_location("spec_reader", SPEC / "reader" / "__init__.py")
reader = sys.modules["spec_reader"] = importlib.util.module_from_spec(_found)
_found.loader.exec_module(reader)
