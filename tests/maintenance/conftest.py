import os
import shutil

import pytest
from support.edits import edited


@pytest.fixture(scope="session")
def edited_once(tmp_path_factory):
    path = tmp_path_factory.mktemp("edited") / "data"
    return path, edited(path)


@pytest.fixture
def model(edited_once, path, monkeypatch):
    """The records by row id of the edited dataset that this puts at `path`. Nothing is synced, to save time."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    shutil.copytree(edited_once[0], path)
    return edited_once[1]
