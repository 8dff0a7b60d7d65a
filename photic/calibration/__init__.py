"""Counts to physical units."""
