"""File jobs for pigments and size classes."""
