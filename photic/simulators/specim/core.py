"""A split core in its liner: layers of known grain size, with pigments, texture and cracks.

The optics are a caricature, made to exercise the software. No model fitted to them suits real mud.
"""

import numpy as np

WIDTH_MM = 24.0
LINER_MM = 2.0
TILE_REFLECTANCE = 1.0
_TEXTURE_WAVES = 24


def _band(wavelengths_nm: np.ndarray, centre_nm: float, width_nm: float) -> np.ndarray:
    return np.exp(-0.5 * ((wavelengths_nm - centre_nm) / width_nm) ** 2)


class SimulatedCore:
    def __init__(self, length_mm: float = 125.0, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self.length_mm = length_mm
        layers = int(length_mm / 1.5) + 2
        self._bases_mm = np.cumsum(random.uniform(1.5, 6.0, layers))
        self._sizes_um = np.exp(random.uniform(np.log(5), np.log(60), layers))
        self._pigment = random.uniform(0, 1, layers)
        self._wetness = random.uniform(0.8, 1.2, layers)
        self._waves = random.normal(0, 1.3, (2, _TEXTURE_WAVES)), random.uniform(0, 2 * np.pi, _TEXTURE_WAVES)
        cracks = int(length_mm / 25) + 1
        self._cracks = random.uniform(0, length_mm, cracks), random.uniform(4, WIDTH_MM - 4, cracks)

    def _layer(self, depth_mm: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._bases_mm, depth_mm).clip(max=len(self._bases_mm) - 1)

    def size_um(self, depth_mm: np.ndarray) -> np.ndarray:
        return self._sizes_um[self._layer(depth_mm)]

    def mean_size_um(self, top_mm: float, bottom_mm: float) -> float:
        """What a laboratory would measure on this slice."""
        return float(self.size_um(np.linspace(top_mm, bottom_mm, 50, endpoint=False)).mean())

    def is_liner(self, across_mm: np.ndarray) -> np.ndarray:
        return (across_mm < LINER_MM) | (across_mm > WIDTH_MM - LINER_MM)

    def is_crack(self, depth_mm: np.ndarray, across_mm: np.ndarray) -> np.ndarray:
        down, across = depth_mm[..., None] - self._cracks[0], across_mm[..., None] - self._cracks[1]
        return (((down - 0.3 * across) / 0.6) ** 2 + (across / 2.5) ** 2 < 1).any(axis=-1)

    def reflectance(
        self, depth_mm: np.ndarray, across_mm: np.ndarray, wavelengths_nm: np.ndarray
    ) -> np.ndarray:
        """(bands, points), for points given as two arrays of one length."""
        nm, layer = wavelengths_nm[:, None], self._layer(depth_mm)
        coarseness = np.log(self._sizes_um[layer] / 5) / np.log(12)
        iron = 1.0 * np.exp(-(nm - 400) / 170) + 0.12 * _band(nm, 920, 90)
        water = 0.35 * _band(nm, 1450, 60) + 0.7 * _band(nm, 1940, 80) + 0.3 * _band(nm, 2600, 200)
        pigments = 0.25 * _band(nm, 667, 18) + 0.12 * _band(nm, 500, 20)
        # Light travels further through coarse grains, and fine layers hold the clay.
        optical_depth = 0.95 + 0.45 * coarseness + iron * (0.6 + 0.5 * coarseness)
        optical_depth += water * self._wetness[layer] + pigments * self._pigment[layer]
        optical_depth += 0.2 * _band(nm, 2205, 30) * (1 - coarseness)
        (down, across), phases = self._waves
        texture = np.cos(depth_mm[:, None] * down + across_mm[:, None] * across + phases).mean(axis=1)
        mud = np.exp(0.3 * texture - optical_depth) * np.where(self.is_crack(depth_mm, across_mm), 0.25, 1)
        return np.where(self.is_liner(across_mm), 0.62 - 0.2 * _band(nm, 1715, 25), mud)
