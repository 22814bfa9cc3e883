"""The description that an export keeps beside its records, so that it converts back to the same dataset."""

import json
from typing import Any, NamedTuple

from recordfmt.dataset.copying import arrow_origins
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.format.index import carried_index, choose_index, index_names, parse_index, stored_index
from recordfmt.schema import Schema
from recordfmt.schema.arrow_origins import origins_in, users_metadata, with_origins


class Description(NamedTuple):
    """A dataset's schema, its metadata and the names of its indexed fields and paths."""

    schema: dict[str, str]
    metadata: dict[str, Any]
    indexed: list[str]

    @classmethod
    def of(cls, dataset: Dataset, schema: Schema) -> "Description":
        """Return the description of a dataset or view whose fields are `schema`."""
        names = {name for one in plan_of(dataset).properties.snapshots for name in one.manifest.index}
        metadata = with_origins(dataset.metadata, arrow_origins(dataset))
        return cls(schema.spelling(), metadata, index_names(schema, carried_index(schema, names)))

    @classmethod
    def parse(cls, text: bytes) -> "Description":
        """Return the description in some JSON from `text`. Raise `ValueError` if it is damaged."""
        try:
            noted = json.loads(text)
            schema = Schema.parse(noted["schema"])
            fields = [one.name for one in schema.pick(noted["index"])]
            paths = index_names(schema, parse_index(schema, noted | {"index": []}))
            return cls(schema.spelling(), with_origins(dict(noted["metadata"]), origins_in(noted)), [*fields, *paths])
        except KeyError as error:
            raise ValueError(f"it has no {error}") from None
        except (TypeError, RecursionError) as error:
            raise ValueError(error) from None

    def text(self, indent: int | None = None) -> str:
        """Return the description as JSON. Paths and Arrow types have keys of their own, which release 1 passes over."""
        index = stored_index(choose_index(Schema.parse(self.schema), self.indexed))
        noted = {"schema": self.schema, "metadata": users_metadata(self.metadata), **index}
        return json.dumps(with_origins(noted, origins_in(self.metadata)), indent=indent)
