"""`photic core`."""

from photic.cli.console import command_group

app = command_group("Specim line scans of sediment cores.")
