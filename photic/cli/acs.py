"""`photic acs`."""

from photic.cli.console import command_group

app = command_group("The ac-s absorption and attenuation meter.")
