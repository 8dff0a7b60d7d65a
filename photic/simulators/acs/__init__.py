"""A known ocean, and an ac-s, a CTD, a GPS and a valve that sample it."""
