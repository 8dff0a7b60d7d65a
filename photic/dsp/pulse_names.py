"""The names of a pulse's features and flags. Importing them compiles nothing."""

MEAN_NAMES = ("i_mean", "q_mean", "u_mean", "v_mean", "dop", "f_mean")
SHAPE_NAMES = ("peak", "var", "std", "rms", "skew", "kurt", "waveform", "clearance")
FEATURE_NAMES = (*MEAN_NAMES, *(f"{signal}_{shape}" for signal in "iquv" for shape in SHAPE_NAMES))

FLAG_NAMES = ("clipped", "coincident", "cut_off", "dop_above_one")
CLIPPED, COINCIDENT, CUT_OFF, DOP_ABOVE_ONE = 1, 2, 4, 8
