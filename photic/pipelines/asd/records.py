"""The kinds of record in an ASD journal, beside the daemon's own."""

BEGIN = "begin"  # A measurement starts: `view`, and any `labels` and `wind_m_s`.
SPECTRUM = "spectrum"  # One reply to `A`, as it came.
END = "end"  # The measurement is whole.
RANGING = "ranging"  # The integration time, a gain or an offset is about to change.
TRIGGER = "trigger"  # The probe's trigger was pressed: `outcome`, and `has_failed` if it did.
LABELS = "labels"  # The labels of measurements that give none.
FILE = "file"  # A saved file: its name in UTF-8, a NUL, and its content.

VIEWS = ("target", "white", "dark", "water", "sky", "plaque", "counts")
WATER_VIEWS = ("plaque", "sky", "water")
LABEL_NAMES = ("species", "site", "patch", "category")
