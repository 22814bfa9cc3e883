"""The manual's examples run, and the spec's example is what the writer writes."""

import re
from pathlib import Path

import pytest
import support

import recordfmt as rf
from recordfmt.cli import main

pytestmark = pytest.mark.once
TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {})
    assert list(tmp_path.glob("*/manifest.json"))


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)$", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*PAGES, *TOP.glob("spec/**/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)]+)", page.read_text()):
            file, _, anchor = target.partition("#")
            linked = page.parent / file if file else page
            assert linked.exists(), f"{page} links to {target}"
            assert not anchor or anchor in anchors(linked), f"{page} links to {target}"


def test_every_command_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    for name, command in main.commands.items():
        assert f"recordfmt {name}" in (TOP / "docs/command-line.md").read_text()
        for option in (max(option.opts, key=len) for option in command.params if option.opts[0][0] == "-"):
            assert option in manual


def test_the_worked_example(path):
    example = TOP / "spec/example.md"
    records = [{"id": 7, "tags": [1, 258], "note": "hé"}, {"id": -1, "tags": [], "note": None}]
    rf.write(path, records, {"id": "int16", "tags": "uint16[-1]", "note": "string?"})
    shard = b""
    for offset, digits in re.findall(r"^ *(\d+)  ((?:[0-9a-f]{2} ?)+)", "".join(blocks(example, "text")), re.MULTILINE):
        assert int(offset) == len(shard)
        shard += bytes.fromhex(digits)
    assert shard == support.shards(path)[0].read_bytes()
