"""Pigments and phytoplankton size classes from absorption spectra."""
