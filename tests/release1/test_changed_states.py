"""What release 1 makes of today's loader states, once the data has a history or more rows."""

import json
import subprocess
import sys

import pytest
from support import changes

import recordfmt as rf

RESUME = """
import json, sys, recordfmt as rf

assert rf.__file__.startswith(sys.argv[1])
for state in json.loads(sys.argv[3]):
    loader = rf.Loader(rf.open(sys.argv[2])[:60], 6, shuffle=True)
    try:
        loader.load_state_dict(state)
        print([n for batch in loader for n in batch["id"].tolist()])
    except rf.Error as error:
        print(error)
"""


@pytest.mark.once
def test_it_resumes_on_tagged_data_and_refuses_a_continued_epoch(release1, path):
    def make():
        return rf.Loader(rf.open(path)[:60], 6, shuffle=True)

    rf.tag(changes.write(path), "start")
    before, _ = changes.stop(make())
    changes.append(path)
    (usual, rest), (continued, _) = changes.stop(make()), changes.stop(changes.continued(make(), before))
    command = [sys.executable, "-P", "-c", RESUME, release1.folder, path, json.dumps([usual, continued])]
    resumed, refused = subprocess.check_output(command, env=release1.environment, text=True).splitlines()
    assert json.loads(resumed) == changes.ids(rest)
    assert "another order" in refused
