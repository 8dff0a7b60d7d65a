"""`photic asd`."""

from photic.cli.console import command_group

app = command_group("The ASD spectroradiometer.")
