"""The adapters keep release 1's names and arguments. Each framework is imported in a process of its own."""

import json

import pytest
import support
from freeze_release import FROZEN, names


@pytest.mark.parametrize("framework", [name for name in names.FRAMEWORKS if name != "torch"])
def test_names_and_arguments(framework):
    code = "import json; from freeze_release import names; print(json.dumps(names.of_framework(sys.argv[1])))"
    today = json.loads(support.run(code, framework).splitlines()[-1])
    assert names.breaks(json.loads((FROZEN / f"names-{framework}.json").read_text()), today) == []
