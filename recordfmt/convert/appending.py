"""Open the sources of an append so that they fit the dataset, which release 1 may have made from others like them."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress

from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.shaping import ShapedSource
from recordfmt.convert.source import BadInput
from recordfmt.errors import Error
from recordfmt.format.manifest import Manifest
from recordfmt.schema.classes import class_difference

_WARNING = (
    "to fit the dataset, the files are laid out as release 1 laid them out, which may misread them; --dry-run with "
    "another DEST shows how a new dataset would have them"
)


def open_to_append(
    open_with: Callable[[LayoutOptions], ShapedSource], layout: LayoutOptions, dataset: Manifest
) -> ShapedSource:
    """Return the sources as they are laid out today or, if only that fits the dataset, as release 1 laid them out."""
    try:
        source = open_with(layout)
    except BadInput:
        if earlier := _as_release_1(open_with, layout, dataset):
            return earlier
        raise
    return source if _fits(source, dataset) else _as_release_1(open_with, layout, dataset) or source


def _as_release_1(
    open_with: Callable[[LayoutOptions], ShapedSource], layout: LayoutOptions, dataset: Manifest
) -> ShapedSource | None:
    """Return the sources in release 1's layout if that fits, and if the user has given no option that it lacked."""
    if layout != LayoutOptions(label_map=layout.label_map):
        return None
    with suppress(Error):
        source = open_with(dataclasses.replace(layout, as_release_1=True))
        if _fits(source, dataset):
            source.layout.warnings.append(_WARNING)
            return source
    return None


def _fits(source: ShapedSource, dataset: Manifest) -> bool:
    has_same_classes = class_difference([("", dataset.metadata), ("", source.metadata)]) is None
    return has_same_classes and source.schema.keys() == dataset.schema.positions.keys()
