"""Where the stacked-constraints model reads a spectrum, and what it limits. This needs no compiler."""

ANCHORS_NM = (412.0, 443.0, 467.0, 490.0, 510.0, 555.0, 670.0)

# The rows of `limits`, each a strict (low, high). For phytoplankton p and the rest d of absorption a:
# p467/p412, p510/p555, p443/p670, (p510 - p555)/p443/45, and d412/a412.
BLUE_RATIO, GREEN_RATIO, PEAK_RATIO, GREEN_SLOPE, SHARE = range(5)
