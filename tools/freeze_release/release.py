"""Unpack release 1 from its archive, and call functions in processes that import it as `recordfmt`."""

import importlib
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from freeze_release import FROZEN

_TOOLS = Path(__file__).parents[1]


@dataclass(frozen=True)
class Release:
    """The `recordfmt` package that lies in `folder`, with its "python" or its "compiled" kernel."""

    folder: Path
    kernel: str

    @property
    def environment(self) -> dict[str, str]:
        """The variables under which `python -P` imports this package, and can import the tools."""
        path = os.pathsep.join([str(self.folder), str(_TOOLS)])
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        return inherited | {"PYTHONPATH": path, "RECORDFMT_KERNEL": self.kernel}

    def call(self, function: Callable[..., Any], *arguments: Any, status: int = 0) -> Any:
        """Return what a function of the tools returns in a new process. Arguments and result travel as JSON.

        An argument that is a path arrives as a string. With a `status`, the process is expected to die with it.
        """
        request = json.dumps([str(self.folder), function.__module__, function.__name__, arguments], default=str)
        command = [sys.executable, "-P", "-m", "freeze_release.release"]
        done = subprocess.run(command, input=request, env=self.environment, capture_output=True, text=True, timeout=600)
        if done.returncode != status:
            raise RuntimeError(f"{function.__name__} ended with {done.returncode} in {self.folder}:\n{done.stderr}")
        return None if status else json.loads(done.stdout.splitlines()[-1])


def unpack(folder: Path) -> Release:
    """Unpack release 1 into `folder`. It needs no compiler, since it runs on its Python kernel."""
    with tarfile.open(FROZEN / "package.tar.xz") as archive:
        for member in archive:
            if member.isfile():
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return Release(folder, "python")


def check_imported_from(folder: str) -> None:
    """Raise unless all of `recordfmt` in this process came from `folder`. An editable install offers a second copy."""
    importlib.import_module("recordfmt")
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "recordfmt" and not Path(module.__file__).is_relative_to(folder):
            raise ImportError(f"{name} came from {module.__file__}, and not from {folder}")


if __name__ == "__main__":
    package_folder, module_name, function_name, given = json.load(sys.stdin)
    check_imported_from(package_folder)
    result = getattr(importlib.import_module(module_name), function_name)(*given)
    check_imported_from(package_folder)
    print(json.dumps(result))
