"""Telling whether `add_fields` published its staged results, when it did not live to delete them."""

from typing import NamedTuple

from recordfmt.format.manifest import Manifest
from recordfmt.storage import AnyFolder
from recordfmt.table.history import read_version


class Publication(NamedTuple):
    """The version that is about to be published with some new fields.

    Attributes:
        origin: That of the dataset's history.
        version: The version's number.
        field_ids: The id of each new field, by its name.
    """

    origin: str
    version: int
    field_ids: dict[str, int]

    def took_place(self, folder: AnyFolder, latest: Manifest) -> bool:
        """Return whether the version was published. If it was not, another job may have taken its number and ids."""
        if latest.stamp is None or latest.origin != self.origin or latest.generation < self.version:
            return False
        published = read_version(folder, latest, self.version)
        if published is None:  # it was expired, but ids that were ever used stay below the next one
            return max(self.field_ids.values()) < latest.stamp.next_field_id
        return self.field_ids.items() <= set(zip(published.schema.positions, published.field_ids, strict=True))
