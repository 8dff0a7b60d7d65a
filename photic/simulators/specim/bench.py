"""A scanner with two cameras, which scans the same short core once a minute."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from photic.models.grain_size.samples import Samples
from photic.models.grain_size.training import TrainingOptions, fit_model
from photic.simulators.demo import Bench
from photic.simulators.serving import TcpServer
from photic.simulators.specim.core import LINER_MM, WIDTH_MM, SimulatedCore
from photic.simulators.specim.head import CameraHead
from photic.simulators.specim.optics import SWIR, VNIR, Optics

SPEED_MM_S = 10.0
_SLICE_MM = 2.5


def camera_settings(optics: Optics, server: TcpServer, speed_mm_s: float = SPEED_MM_S) -> dict[str, Any]:
    """The table that reaches a simulated head, at the rate that makes its pixels square."""
    liner_samples = round(LINER_MM / optics.pixel_mm)
    return {
        "driver": "specsensor",
        "library": "simulator",
        "profile": optics.profile,
        "calibration_pack": "simulated.scp",
        "features": {"Grabber.Channel": server.address},
        "rate_hz": speed_mm_s / optics.pixel_mm,
        "exposure_ms": optics.exposure_ms,
        "white_exposure_ms": optics.white_exposure_ms,
        "mm_per_sample": optics.pixel_mm,
        "core_samples": [liner_samples, optics.samples - liner_samples],
    }


def simulated_samples(optics: Optics, rows: int = 400) -> Samples:
    """Spectra from another, longer core than any that is scanned."""
    core, random = SimulatedCore(4.0 * rows, seed=99), np.random.default_rng(0)
    depth_mm, across_mm = 4.0 * np.arange(rows), random.uniform(2 * LINER_MM, WIDTH_MM - 2 * LINER_MM, rows)
    spectra = core.reflectance(depth_mm, across_mm, optics.wavelengths_nm).T
    spectra += random.normal(0, 0.001, spectra.shape)
    is_quiet = np.ones(optics.bands, bool)
    is_quiet[optics.dim_bands or slice(0)] = False
    samples = Samples(
        optics.wavelengths_nm,
        spectra,
        core.size_um(depth_mm),
        np.arange(rows),
        np.full(rows, ""),
        is_quiet,
        True,
    )
    return samples.take(~core.is_crack(depth_mm, across_mm))


def write_sizes(path: Path, core: SimulatedCore) -> None:
    """The table that a laboratory would make of the core's other half."""
    tops_mm = np.arange(0, core.length_mm - _SLICE_MM / 2, _SLICE_MM)
    rows = [f"{top:g},{top + _SLICE_MM:g},{core.mean_size_um(top, top + _SLICE_MM):.2f}\n" for top in tops_mm]
    path.write_text("top_mm,bottom_mm,size_um\n" + "".join(rows))


@contextmanager
def bench(folder: Path) -> Iterator[Bench]:
    core, model_path = SimulatedCore(), folder / "size.h5"
    options = TrainingOptions(methods=("krr",), transforms=("absorbance",))
    fit_model(simulated_samples(VNIR), "size_um", options).model.save(model_path)
    write_sizes(folder / "sizes.csv", core)
    with TcpServer(CameraHead(VNIR, core)) as vnir, TcpServer(CameraHead(SWIR, core)) as swir:
        cameras = {
            "vnir": {**camera_settings(VNIR, vnir), "model": str(model_path)},
            "swir": camera_settings(SWIR, swir),
        }
        scan = f"scan demo --length-mm {core.length_mm:g} --pause-s 0"
        settings = {
            "speed_mm_s": SPEED_MM_S,
            "reference_lines": 10,
            "keep_scans_gb": 0.25,  # A scan is 10 MB, so frames stay until their results are stored.
            "cameras": cameras,
            "schedule": [{"command": scan, "every_s": 60, "first_after_s": 0}],
        }
        yield Bench(settings, {"vnir": vnir, "swir": swir})
