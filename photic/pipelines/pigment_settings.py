"""How an ac-s's spectra become pigments and size classes."""

from pydantic import PositiveFloat

from photic.models.pigments.choices import ChlorophyllSource, SplitMethod, ThreeComponentSource
from photic.settings import AssetFile, Settings

TEMPLATE = """\
# Pigments and size classes. Without models, they come from published coefficients.
# [instruments.acs.pigments]
# pigment_model = "pigments.h5"   # from `photic pigments train`
# size_model = "sizes.h5"         # from `photic sizes train`
# split = "stacked"               # how a model of a_ph gets it: stacked, stacked-refit, bricaud or gaussian
# chlorophyll = "boss2013"        # without a model: also south-china-sea, roesler2013, or your own [A, B]
# three_component = "brewin2010"  # without a model: also brewin2015 or south-china-sea
"""


class PigmentSettings(Settings):
    pigment_model: AssetFile | None = None
    """From `photic pigments train`."""
    size_model: AssetFile | None = None
    """From `photic sizes train`."""
    split: SplitMethod = "stacked"
    """How a model that was trained on a_ph gets it from a_p or a_t-w."""
    chlorophyll: ChlorophyllSource | tuple[PositiveFloat, PositiveFloat] = "auto"
    """Without a model: published coefficients, or A and B of A * line height^B."""
    three_component: ThreeComponentSource = "brewin2010"
    """Without a size model: the three-component model's parameters."""
