"""The names of a PFSA's channels, and of a pulse's features and flags. Importing them compiles nothing."""

from typing import Literal, get_args

Channel = Literal["I1", "I2", "I3", "I4", "F"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
CHANNEL_COUNT = len(CHANNELS)

MEAN_NAMES = ("i_mean", "q_mean", "u_mean", "v_mean", "dop", "f_mean")
SHAPE_NAMES = ("peak", "var", "std", "rms", "skew", "kurt", "waveform", "clearance")
FEATURE_NAMES = (*MEAN_NAMES, *(f"{signal}_{shape}" for signal in "iquv" for shape in SHAPE_NAMES))

FLAG_NAMES = ("clipped", "coincident", "cut_off", "dop_above_one")
CLIPPED, COINCIDENT, CUT_OFF, DOP_ABOVE_ONE = 1, 2, 4, 8

TRIGGER_CONDITIONS = frozenset({"threshold_sigma", "least_threshold_v", "trigger_channels"})
"""These decide which particles are counted, but hardly change their features, so a model ignores them."""
