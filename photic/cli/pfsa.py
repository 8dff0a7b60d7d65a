"""`photic pfsa`."""

from photic.cli.console import command_group

app = command_group("The polarized-scattering and fluorescence particle analyser.")
