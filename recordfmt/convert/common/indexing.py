"""Choose the text fields that are indexed by default, for formats whose fields the user has named."""

import re
from collections.abc import Mapping

_NAME_OR_LABEL = re.compile(r"(^|[/_ ])(file[_ ]?(name|path)|path|label|class|category|split)$|^file$", re.IGNORECASE)


def file_name_and_label_fields(schema: Mapping[str, str]) -> list[str]:
    """Return the fields whose names and types suggest that they hold file names, labels or splits."""
    return [name for name, spelling in schema.items() if _is_name_or_label(name, spelling)]


def _is_name_or_label(name: str, spelling: str) -> bool:
    if not _NAME_OR_LABEL.search(name):
        return False
    item_type = spelling.partition("[")[0].rstrip("?")
    # Bytes in a field called "file" or "path" may be the file's content, which is too large to index.
    return item_type == "string" or (item_type == "bytes" and name.endswith(("name", "label")))
