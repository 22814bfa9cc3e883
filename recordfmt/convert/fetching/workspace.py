"""What the steps that download and unpack a conversion's sources share."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from recordfmt.convert.fetching.origins import Origins
from recordfmt.convert.fetching.scratch import Scratch
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.source import BadInput


@dataclass
class Workspace:
    """The scratch folder, and what has been learnt while filling it.

    Attributes:
        scratch: Where the files go.
        layout: The user's options for the layout, less the patterns that have done their work here.
        origins: What the user calls the files.
        notes: Sentences for the user.
        warnings: Sentences about what may well have lost data.
    """

    scratch: Scratch
    layout: LayoutOptions
    origins: Origins = field(default_factory=Origins)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def path_below(folder: Path, name: str, source: object) -> Path:
    """Return the path in a folder for a name that an archive or a server has given, or refuse one that leads out.

    As in `tar` and `unzip`, a name that is absolute loses its root. A backslash counts as a slash.
    """
    spelled = PureWindowsPath(name.lstrip("/"))
    path = folder.joinpath(*spelled.parts[1:] if spelled.root else name.replace("\\", "/").split("/"))
    if ".." in path.parts or "\0" in name or not path.is_relative_to(folder):
        raise BadInput(f"{source}: the name {name!r} leads out of its folder, so it is not safe to use")
    return path
