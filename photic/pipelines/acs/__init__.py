"""The ac-s: from bytes to spectra, bins and profiles."""
