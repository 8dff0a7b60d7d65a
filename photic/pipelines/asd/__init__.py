"""An ASD spectroradiometer's journal, turned into spectra, reflectance and bloom indices."""
