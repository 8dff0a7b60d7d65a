"""`photic station`."""

from photic.cli.console import command_group

app = command_group("One daemon for aquatic optics.")
