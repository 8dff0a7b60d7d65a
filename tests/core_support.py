"""Scans for the line scanner's tests: the real extracts as ENVI, and simulated ones."""

import numpy as np
import polars as pl

from photic.formats.envi import open_cube, write_cube

CORE_NM = [560.84, 585.49, 610.24, 635.08, 660.02, 685.05, 710.19, 735.41]
CORE_OFFSET = 88


def save(path, pixels, **fields):
    """Write (lines, samples, bands) as ENVI. Underscores in keys become spaces."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_cube(
        path, np.asarray(pixels).transpose(0, 2, 1), {k.replace("_", " "): v for k, v in fields.items()}
    )
    return path


def load(path):
    """As (lines, samples, bands)."""
    return open_cube(path).read().transpose(0, 2, 1)


def save_capture(folder, scan, dark, white, **fields):
    for prefix, pixels in (("", scan), ("DARKREF_", dark), ("WHITEREF_", white)):
        if pixels is not None:
            save(folder / "capture" / f"{prefix}{folder.name}.hdr", pixels, **fields)
    return folder


def read_profile(path):
    return {
        name: column.to_numpy()
        for name, column in pl.read_csv(path, infer_schema_length=None).to_dict().items()
    }


def real_core(real_data, name="CORE_XYZ"):
    import tifffile

    return tifffile.imread(real_data / "specim" / "core_pfd" / f"{name}.tif")


def real_core_parts(real_data):
    return [real_core(real_data, f"{prefix}CORE_XYZ") for prefix in ("", "DARKREF_", "WHITEREF_")]


def real_soils(real_data):
    """Wavelengths, spectra and clay."""
    rows = pl.read_csv(real_data / "specim" / "soil" / "geeves.csv.gz", infer_schema_length=None).to_numpy()
    return np.arange(350.0, 2501.0), rows[:, 4:], rows[:, 0]
