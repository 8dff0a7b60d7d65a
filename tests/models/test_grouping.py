import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from photic.models.grouping import encode, group_rows


@given(st.lists(st.sampled_from(["b", "", "a", "ab"])))
def test_keys_and_their_rows_come_in_order_of_appearance(keys):
    distinct, codes = encode(np.array(keys, str))
    assert distinct.tolist() == list(dict.fromkeys(keys))
    assert distinct[codes].tolist() == keys
    expected = [[row for row, key in enumerate(keys) if key == wanted] for wanted in distinct]
    assert [rows.tolist() for rows in group_rows(np.array(keys, str))] == expected
