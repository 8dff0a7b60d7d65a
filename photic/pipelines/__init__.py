"""Journal records in, result rows out: the one path for live data, replay and files."""
