"""From an ASD spectroradiometer's counts to reflectance, radiance and irradiance."""
