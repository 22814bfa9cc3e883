"""Have release 1 write the files in tests/release1/frozen/ that are missing. Those that exist are never touched.

    PYTHONPATH=tools python -m freeze_release

Every file is made in a process that imports release 1 from package.tar.xz, whatever is installed. The lists of the
adapters' names need their frameworks, which `tools/test --all` installs. The archive itself is the output of

    git archive 440b165 recordfmt setup.py pyproject.toml README.md LICENSE | xz -9e

To add a case, add it to a module here, delete the JSON file that it belongs in and run this. `git diff` must then
show only new lines.
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from freeze_release import FROZEN, datasets, images, jobs, loaders, names, release, routes


def _save(function: Callable[[], dict[str, Any]], file: Path) -> None:
    """Write a JSON object with one line for each key."""
    lines = [f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in function().items()]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _leave_jobs(release1: release.Release, folder: Path) -> None:
    for mode in jobs.IDS:
        release1.call(jobs.die_writing, folder / mode, mode, status=jobs.KILLED)
        jobs.tear_journal(folder / mode)


def _freeze(release1: release.Release) -> None:
    def result_of(function: Callable[..., Any], *arguments: str) -> Callable[[Path], None]:
        return partial(_save, partial(release1.call, function, *arguments))

    makers = {
        "image-files": images.save_files,
        "datasets": partial(release1.call, datasets.write_all),
        "jobs": partial(_leave_jobs, release1),
        "views.json": result_of(loaders.describe_views),
        "loaders.json": result_of(loaders.record_all),
        "loaders-fractional-mix.json": result_of(loaders.record_fractional_mixes),
        "names.json": result_of(names.of_core),
        "routes.json": partial(_save, lambda: {name: release1.call(routes.answers, name) for name in routes.URLS}),
        "loaders-torch.json": result_of(loaders.record_torch),
        **{f"names-{name}.json": result_of(names.of_framework, name) for name in reversed(names.FRAMEWORKS)},
    }
    for name, make in makers.items():
        if not (FROZEN / name).exists():
            make(FROZEN / name)
            print("wrote", FROZEN / name)


with tempfile.TemporaryDirectory() as scratch:
    _freeze(release.unpack(Path(scratch)))
