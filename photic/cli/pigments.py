"""`photic pigments`."""

from photic.cli.console import command_group

app = command_group("Pigments from absorption spectra.")
sizes_app = command_group("Phytoplankton size classes from absorption spectra.")
