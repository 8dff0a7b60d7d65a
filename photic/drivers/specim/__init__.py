"""Specim cameras: the SpecSensor SDK, Aravis, and the folder in which Lumo records."""
