"""A layered core of known grain size, under two simulated cameras."""
