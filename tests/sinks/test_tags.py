import json

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from nid_stream.cli.terminal import format_json_line
from nid_stream.sinks.tags import iter_tag_fields


@given(st.dictionaries(st.integers(0, 10**6), st.floats(0, 1), max_size=5), st.text())
@example({3: 1.0, 10: 0.0}, "\ud800")
@example({3: 0.999999999, 10: 1e-9}, "é")
def test_written_shares_read_back_to_eight_decimals(shares, label):
    rows = np.array([[*shares.values()], [0] * len(shares)], float)
    tags = iter_tag_fields(dict.fromkeys(shares, label), 1, rows, np.zeros(2), [None, None])
    first, second = (json.loads(format_json_line(fields)) for fields in tags)
    expected = dict(zip(map(str, shares), rows[0].round(8).tolist(), strict=True))
    assert first["topics"] == (expected if rows.any() else {})
    assert (second["topics"], second["topic"]) == ({}, None)
