import tracemalloc

import numpy as np

from photic import core
from tests.core_support import load, save_capture

NM = 400.0 + 10 * np.arange(40)
FRAME = np.ones((1, 1000, 40), np.uint16)


def test_references_of_100_lines_are_averaged_in_the_memory_of_short_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.formats.envi._BLOCK_VALUES", 100_000)
    monkeypatch.setattr("photic.instruments.specim.overview.Overview.draw", lambda *_: None)
    monkeypatch.setenv("PHOTIC_THREADS", "1")
    peaks = []
    for lines in (4, 4, 100):
        drift = np.linspace(-99, 99, lines).round()[:, None, None]
        dark, white = ((level + drift).astype(np.uint16) * FRAME for level in (200, 3000))
        counts = (900 * FRAME).repeat(4, axis=0)
        scan = save_capture(tmp_path / f"a{len(peaks)}", counts, dark, white, wavelength=NM)
        tracemalloc.start()
        core.process(scan, tmp_path / "out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    np.testing.assert_allclose(load(tmp_path / "out/reflectance.hdr"), 0.25, rtol=1e-5)
    assert peaks[2] < peaks[1] + 2e6  # Each long reference is 8 MB.
