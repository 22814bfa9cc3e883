"""Spare the download of the configurations of a Hugging Face repository that are not to be converted."""

import posixpath
from collections.abc import Iterable
from pathlib import Path

from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.layout.hugging_face.card import read_configurations
from recordfmt.convert.layout.hugging_face.patterns import matching_files
from recordfmt.convert.layout.options import LayoutOptions


def of_other_configurations(folder: Path, files: Iterable[Path], options: LayoutOptions) -> set[Path]:
    """Return the files that the card rules out, given a folder that so far need hold only that card.

    Those are in the format of the chosen configuration and not in it. Others may be pictures that its tables list. If
    the user has yet to choose, all are ruled out, so that the message which lists the choices comes at once.
    """
    configurations = read_configurations(folder)
    if len(configurations) < 2 or not all(one.patterns for one in configurations):
        return set()
    if options.subset is None and (options.include or options.exclude):  # the patterns may be the user's choice
        return set()
    by_name = {file.relative_to(folder).as_posix(): file for file in files}
    chosen = [one for one in configurations if (one.name == options.subset if options.subset else one.is_default)]
    if len(chosen) != 1:
        return set(by_name.values())
    patterns = [posixpath.join(chosen[0].folder, one) for own in chosen[0].patterns.values() for one in own]
    own_files = {file for pattern in patterns for file in matching_files(pattern, by_name)}
    suffixes = set(map(format_suffix, own_files))
    return {file for file in by_name.values() if file not in own_files and format_suffix(file) in suffixes}
