"""Fit, score, save, load and predict."""
