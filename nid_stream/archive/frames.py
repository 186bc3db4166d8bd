"""Convert query results to pandas data frames."""

from collections.abc import Sequence
from typing import Any

from nid_stream.errors import NidStreamError

_TIME_COLUMNS = ("time", "first", "last", "published", "born", "ended", "since", "until")
_NULLABLE_ID_COLUMNS = ("topic", "story", "other", "successor")


def build_frame(rows: list[dict[str, Any]], columns: Sequence[str]) -> Any:
    """Build a data frame with at least `columns`, with UTC timestamps and nullable integer ids."""
    try:
        import pandas as pd
    except ImportError:
        raise NidStreamError("data frames need pandas: pip install 'nid-stream[frames]'") from None
    column_names = dict.fromkeys([*columns, *(name for row in rows for name in row)])
    column_names.pop("cursor", None)
    data_frame = pd.DataFrame(rows, columns=list(column_names))
    for name in column_names:
        if name in _TIME_COLUMNS:
            data_frame[name] = pd.to_datetime(
                data_frame[name], utc=True, format="ISO8601", errors="coerce"
            )
        elif name in _NULLABLE_ID_COLUMNS:
            data_frame[name] = data_frame[name].astype("Int64")
    return data_frame
