"""Each kind of instrument: its settings, sources, commands, file jobs and plots."""
