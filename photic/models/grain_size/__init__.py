"""Particle size, or any other measured property, from reflectance spectra."""
