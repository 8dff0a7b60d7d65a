"""The station in a browser."""
