"""Warnings on any published quantity, and their delivery."""
