"""The polarized-scattering and fluorescence particle analyser."""
