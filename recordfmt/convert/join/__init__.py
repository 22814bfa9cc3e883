"""Join a table to a dataset on a key, to add its columns as fields, to update fields from them, or to pick rows.

`table.py` opens the table and settles which columns go to which fields. `keys.py` reads its keys as the stored field's
type. `matching.py` copies its values to a temporary dataset, and finds the table's row for each of the dataset's.
`changes.py` finds what an update would change.
"""

from recordfmt.convert.join.changes import find_changes
from recordfmt.convert.join.matching import Join, Match, join_table, match_table
from recordfmt.convert.join.table import JoinOptions

__all__ = ["Join", "JoinOptions", "Match", "find_changes", "join_table", "match_table"]
