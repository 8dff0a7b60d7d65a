"""Rows that share a key, such as a label or a recording."""

import numpy as np


def encode(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, in order of appearance, and each row's index into them."""
    # Keys come in long runs, and text is slow to sort, so only the first of each run is looked at.
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
    distinct, firsts, codes = np.unique(keys[starts], return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return distinct[order], np.repeat(np.argsort(order)[codes], np.diff(starts, append=len(keys)))


def group_rows(keys: np.ndarray) -> list[np.ndarray]:
    """Each key's rows, rising, with the keys in order of appearance."""
    codes = encode(keys)[1]
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())[:-1]
