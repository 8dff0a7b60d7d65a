"""The named choices, apart from the methods, so that options and settings need not import those."""

from typing import Literal

Task = Literal["pigments", "sizes"]
Quantity = Literal["aph", "ap", "anw"]
Meter = Literal["bench", "acs"]
SplitMethod = Literal["stacked", "stacked-refit", "bricaud", "gaussian"]
Widths = Literal["paper", "chase"]
ChlorophyllSource = Literal["auto", "boss2013", "south-china-sea", "roesler2013", "gaussian", "bricaud1995"]
ThreeComponentSource = Literal["brewin2010", "brewin2015", "south-china-sea"]
Tuning = Literal["search", "paper"]
Holdout = Literal["auto", "year", "cruise", "test", "leave-one-out", "permutations", "ratios"]
