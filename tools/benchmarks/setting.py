"""What the figures were measured on."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from benchmarks import Failure
from recordfmt import kernel


def describe(peer_packages: Iterable[str]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    command = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True).stdout.strip()
    try:
        packages = ["numpy", "pillow", *peer_packages]
        versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    except metadata.PackageNotFoundError as error:
        raise Failure(f"{error.name} is not installed; tools/bench installs the peers") from None
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()} with {memory:.0f} GiB, "
        f"{platform.system()} {platform.release().split('-')[0]}, Python {platform.python_version()}, "
        f"recordfmt {commit or metadata.version('recordfmt')} with the {kernel.NAME} kernel, {versions}"
    )
