"""Columns' names, which match however they are spelt."""

import re
from functools import lru_cache


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """What is left of a column's name without letter case, spacing and punctuation."""
    return re.sub(r"[^\w.%+]|_|(?<!\d)\.|\.(?!\d)", "", re.sub(r"(?<=\d),(?=\d)", ".", name).casefold())
