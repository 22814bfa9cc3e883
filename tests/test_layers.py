"""The layers of docs/architecture.md: a package imports only from those below it, and uses no other's private names."""

import ast
import collections
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.once
TOP = Path(__file__).parents[1]
# `Dataset` has the hooks through which notebooks and Arrow find it. Each imports its implementation when called.
UPWARD_HOOKS = {("dataset/dataset.py", "recordfmt.viewer.notebook"), ("dataset/dataset.py", "recordfmt.export.arrow")}
UPWARD_HOOKS |= {("dataset/dataset.py", "recordfmt.export.typed.reader")}
# `rf.write` reads a table by the same rules as `convert` reads a file of one.
UPWARD_HOOKS |= {("writer/tables.py", "recordfmt.convert.streams.opening")}
NAMED_TUPLE_API = {"_asdict", "_fields", "_replace"}


def layers():
    """The height of each package, from the table in the manual, so that the two cannot disagree."""
    section = (TOP / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in section.splitlines() if line.startswith("| `")]
    return {name: height for height, names in enumerate(reversed(rows)) for name in names}


def sources():
    files = sorted((TOP / "recordfmt").rglob("*.py"))
    return {file.relative_to(TOP / "recordfmt").as_posix(): file.read_text() for file in files}


def package_of(file):
    return file.partition("/")[0].removesuffix(".py")


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_API


def imports(tree):
    """Every dotted name that is imported from the library, in functions and for type checking too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.partition(".")[0] == "recordfmt")
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            if node.module.partition(".")[0] == "recordfmt":
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def upward_imports(files, heights):
    found = []
    for file, text in files.items():
        own = package_of(file)
        if own in ("__init__", "__main__"):  # the front door, above all layers
            continue
        for name in imports(ast.parse(text)):
            if name == "recordfmt.__version__" or (file, name.rpartition(".")[0]) in UPWARD_HOOKS:
                continue
            other = [*name.split("."), None][1]
            # The public names of `recordfmt` itself come from as high as `maintenance`.
            if other != own and heights.get(other, heights["maintenance"]) >= heights[own]:
                found.append(f"{file} imports {name}")
    return found


def private_uses(files):
    """An attribute's type is not known here, so one counts as another package's if only other packages define it."""
    trees = {file: ast.parse(text) for file, text in files.items()}
    definers, members = collections.defaultdict(set), collections.defaultdict(set)
    for file, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                members[package_of(file), node.name] |= private_members(node)
                for name in private_members(node):
                    definers[name].add(package_of(file))
            elif isinstance(node, ast.FunctionDef):
                definers[node.name].add(package_of(file))
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                definers[node.id].add(package_of(file))
    found = []
    for file, tree in trees.items():
        own = package_of(file)
        foreign = {name.split(".")[-1]: name.split(".") for name in imports(tree) if name.split(".")[1:2] != [own]}
        found += [f"{file} imports {'.'.join(parts)}" for parts in foreign.values() if any(map(is_private, parts))]
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and is_private(node.attr):
                if definers[node.attr] and own not in definers[node.attr]:
                    found.append(f"{file} uses {node.attr}")
            elif isinstance(node, ast.ClassDef):
                for base in (foreign.get(ast.unparse(base), ()) for base in node.bases):
                    inherited = members[base[1], base[-1]] if len(base) > 2 else set()
                    found += [f"{file} overrides {name}" for name in private_members(node) & inherited]
    return found


def private_members(definition):
    names = set()
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            names.add(node.attr)
    for statement in definition.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names.update(map(ast.unparse, getattr(statement, "targets", None) or [statement.target]))
    return set(filter(is_private, names))


def test_every_package_has_a_layer():
    assert set(layers()) == {package_of(file) for file in sources()} - {"__init__", "__main__"}


def test_imports_only_go_down():
    assert upward_imports(sources(), layers()) == []


def test_no_package_uses_another_s_private_names():
    assert private_uses(sources()) == []


@pytest.mark.parametrize(
    "code",
    ["def f():\n    from recordfmt.dataset.rows import chunks", "from recordfmt import cli", "import recordfmt as rf"],
)
def test_an_upward_import_is_caught(code):
    assert upward_imports({"io/new.py": code}, layers())


@pytest.mark.parametrize(
    "code",
    [
        "def f(dataset):\n    return dataset._plan",
        "def f(dataset):\n    dataset._plan = None",
        "from recordfmt.dataset.rows import _as_integers",
        "from recordfmt.dataset.dataset import Dataset\nclass Mine(Dataset):\n    _plan = None",
    ],
)
def test_a_private_use_is_caught(code):
    files = {file: text for file, text in sources().items() if file == "dataset/dataset.py"}
    assert private_uses(files | {"cli/new.py": code})
