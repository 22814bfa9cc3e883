"""The forms in which `rf.open` is asked to give values, and the plan that gives them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.scan import Scan
from recordfmt.errors import ArgumentError
from recordfmt.schema import Schema
from recordfmt.schema.handles import can_be_lazy
from recordfmt.schema.images import ImageModes

if TYPE_CHECKING:
    from recordfmt.images.choices import ImagesArgument
    from recordfmt.media.transform import FileTransform


class ValueForms(NamedTuple):
    """The arguments of `rf.open` that say how values are given. The dataset that an edit returns is read alike."""

    images: "ImagesArgument" = "rgb"
    audio: Mapping[str, Any] | None = None
    video: Mapping[str, Any] | None = None
    lazy: tuple[str, ...] = ()

    def plan(self, opened: OpenCatalog) -> Node:
        """Return the plan that reads all of a catalog, or raise if these forms do not suit its fields."""
        schema = opened.catalog.schema
        modes, transforms = self._image_forms(schema)
        transforms |= self._recording_transforms(schema)
        node: Node = self._with_handles(Scan(opened, schema, modes), transforms)
        if transforms:
            from recordfmt.dataset.plan.transform import Transform

            node = Transform(node, transforms, list(schema.positions))
        return node

    def for_schema(self, schema: Schema, new_names: Mapping[str, str]) -> "ValueForms":
        """Return the forms for another version's schema. `new_names` has the name there of each field that remains."""
        from recordfmt.media import recordings

        audio = recordings.for_fields("audio", self.audio, schema, new_names)
        video = recordings.for_fields("video", self.video, schema, new_names)
        kept = (new_names[name] for name in self.lazy if name in new_names)
        forms = self._replace(audio=audio, video=video, lazy=tuple(name for name in kept if can_be_lazy(schema[name])))
        if isinstance(self.images, str):
            return forms
        from recordfmt.images.choices import for_fields

        return forms._replace(images=for_fields(self.images, schema, new_names))

    def _recording_transforms(self, schema: Schema) -> "dict[str, FileTransform]":
        """Return the transform of each audio or video field that is to be decoded."""
        transforms: dict[str, FileTransform] = {}
        if self.audio is not None:
            from recordfmt.media.audio import Waveform

            transforms |= Waveform.by_field("audio", self.audio, schema)
        if self.video is not None:
            from recordfmt.media.video import Frames

            transforms |= Frames.by_field("video", self.video, schema)
        return transforms

    def _with_handles(self, scan: Scan, transforms: "Mapping[str, FileTransform]") -> Scan:
        """Return the scan with handles for the lazy fields, and for the files that a transform seeks in."""
        seeking = [source for name, one in transforms.items() if one.seeks for source in one.inputs(name)]
        if (catalog := scan.opened.catalog).is_remote:  # what is not chunked comes whole anyway, and is best prefetched
            seeking = [
                name for name in seeking if any(name in (one.manifest.chunks or ()) for one in catalog.snapshots)
            ]
        if not self.lazy and not seeking:
            return scan
        from recordfmt.dataset.plan.lazy import with_lazy_fields

        for name in self.lazy:
            if name in transforms:
                raise ArgumentError(f"field {name!r} cannot be both lazy and decoded, as {transforms[name]} asks")
        return with_lazy_fields(scan, [*self.lazy, *seeking])

    def _image_forms(self, schema: Schema) -> tuple[ImageModes, "dict[str, FileTransform]"]:
        """Return the modes in which a scan must give images, and the transforms that then decode some of them."""
        if isinstance(self.images, str):
            return self.images, {}
        from recordfmt.images.choices import forms_by_field

        forms = forms_by_field(self.images, schema)
        modes = {name: form if isinstance(form, str) else "bytes" for name, form in forms.items()}
        transforms: dict[str, FileTransform] = {name: one for name, one in forms.items() if not isinstance(one, str)}
        return next(iter(modes.values())) if len(set(modes.values())) == 1 else modes, transforms
