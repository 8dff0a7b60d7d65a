"""The cards that sample the PFSA's five detectors."""
