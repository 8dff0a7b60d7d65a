"""A PFSA with a known truth: its water, optics, digitisers, pump and calibration rig."""
