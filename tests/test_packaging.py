"""The package as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import support

pytestmark = pytest.mark.once
TOP = Path(__file__).parents[1]
USE = """
import importlib.resources, recordfmt as rf
package = importlib.resources.files(rf)
rf.write("data", [{"x": [1, 2]}], compression="zstd")
total = rf.open("data")[0]["x"].sum()
print(rf.__file__, total, all((package / name).exists() for name in ("py.typed", "viewer/templates")))
"""
CROP = """
import io, warnings, PIL.Image, recordfmt as rf
PIL.Image.new("RGB", (99, 99), "white").save(file := io.BytesIO(), "JPEG")
rf.write("photos", [{"image": file.getvalue()}], {"image": "image"})
with warnings.catch_warnings(record=True) as caught:
    assert (rf.open("photos", images=rf.images.RandomResizedCrop(8))[0]["image"] == 255).all()
print(*(warning.message for warning in caught))
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A git repository of the files that the next commit would hold."""
    copy = tmp_path / "checkout"
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=TOP).split("\0"):
        if (TOP / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(TOP / name, copy / name)
    for command in ("init", "add -A", "-c user.name=test -c user.email=test@localhost commit -m test"):
        call("git", *command.split(), cwd=copy)
    return copy


def install_and_use(requirement, home, **variables):
    """What `recordfmt --version` says, and any warning that cropping an image gives."""
    site = home / "site"
    environment = {name: value for name, value in os.environ.items() if name != "RECORDFMT_KERNEL"} | variables
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target", site, requirement]
    call(*pip, env=environment)
    # -S keeps the checkout's own install, and its compiled kernel, out of sight.
    libraries = [entry for entry in sys.path if entry.endswith("-packages")]
    environment["PYTHONPATH"] = os.pathsep.join([str(site), *libraries])
    assert call(sys.executable, "-S", "-c", USE, cwd=home, env=environment) == f"{site}/recordfmt/__init__.py 3 True\n"
    version = call(sys.executable, "-S", site / "bin/recordfmt", "--version", cwd=home, env=environment)
    return version, call(sys.executable, "-S", "-c", CROP, cwd=home, env=environment).strip()


@pytest.mark.slow
def test_wheel_built_from_the_sdist(checkout, tmp_path):
    call(sys.executable, "-m", "build", checkout, "--outdir", tmp_path / "dist", env=os.environ | {"CFLAGS": "-O0"})
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    version, warning = install_and_use(wheel, tmp_path)
    assert "compiled kernel" in version and not warning


@pytest.mark.slow
def test_git_url_with_no_compiler(checkout, tmp_path):
    version, warning = install_and_use(f"git+{checkout.as_uri()}", tmp_path, CC="/no/compiler")
    assert "python kernel" in version
    assert "falls back on Pillow" in warning and "no C compiler" in warning


@pytest.mark.slow
def test_a_build_that_insists_on_the_kernel_fails_with_no_compiler(checkout):
    environment = os.environ | {"CC": "/no/compiler", "RECORDFMT_KERNEL": "compiled"}
    command = [sys.executable, "-m", "build", "--wheel", checkout]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode and "/no/compiler" in done.stdout + done.stderr
    assert not list(checkout.glob("dist/*.whl"))


def test_importing_loads_nothing_heavy():
    heavy = {"sqlite_utils", "PIL", "torch", "click", "rich", "ml_dtypes", "zstandard", "pandas", "sqlite3"}
    heavy |= {"sqlglot", "pyroaring"}
    heavy |= {"recordfmt.writer", "recordfmt.loader", "recordfmt.format.journal", "recordfmt.storage.remote.calls"}
    assert not heavy & set(support.run("print(*sys.modules)").split())


def test_a_shuffled_epoch_loads_nothing_that_only_queries_need(path):
    code = "list(rf.Loader(rf.open(sys.argv[1]), 2, shuffle=True)); print(*sys.modules)"
    assert not {"sqlite3", "sqlglot", "pyroaring"} & set(support.run(code, support.write(path, 4)).split())
