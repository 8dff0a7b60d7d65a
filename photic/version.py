"""Journals record it, and a campaign redoes what another version did."""

__version__ = "0.2.0"
