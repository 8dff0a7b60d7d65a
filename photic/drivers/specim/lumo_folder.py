"""Read a scan while Lumo is still writing it."""

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from photic.errors import PhoticError
from photic.formats.envi import find_header, open_cube
from photic.formats.lumo import DARK, WHITE, Capture, find_reference, is_reference
from photic.settings import LocalPath, Settings


class LumoSettings(Settings):
    driver: Literal["lumo"] = "lumo"
    folder: LocalPath
    """Where Lumo saves its data sets."""
    pattern: str = "*"
    """Which scans are this camera's, such as `SWIR*`, if two cameras share the folder."""
    idle_s: float = Field(5.0, gt=0)
    """A scan has ended once its file has not grown for so long."""
    include_existing: bool = False
    """Also take the scans that were there before Photic first looked."""


def scans_beside(changed: Path) -> list[Path]:
    """The data files of the scans that a changed file may belong to."""
    if changed.suffix.lower() not in (".raw", ".hdr") or changed.parent.name.lower() != "capture":
        return []
    return [path for path in changed.parent.glob("*.[rR][aA][wW]") if not is_reference(path)]


def open_growing(data_path: Path) -> Capture:
    """The capture, with as many lines as are whole, or `PhoticError` if it cannot be read yet."""
    header_path = data_path.with_suffix(".hdr")
    references = []
    for prefix in (DARK, WHITE):
        if (found := find_reference(header_path, prefix)) is None:
            raise PhoticError(f"{data_path} has no {prefix}{header_path.name} beside it.")
        references.append(open_cube(found))
        references[-1].check_complete()
    dark, white = references
    # Until the scan's own header is there, the dark's stands in: it has the same shape and exposure.
    scan = open_cube(header_path) if find_header(header_path) else replace(dark, path=header_path)
    if scan.interleave != "bil" or scan.dtype != np.uint16:
        raise PhoticError(f"{data_path} is not 16-bit BIL, as cameras record. Use `photic core process`.")
    return Capture(replace(scan, lines=scan.stored_lines()), dark, white)


def fingerprint(capture: Capture) -> str:
    """Tells a scan that has grown from a new one under the same name."""
    return f"{zlib.crc32(capture.scan.read(0, 1).tobytes(), zlib.crc32(capture.scan.path.name.encode())):08x}"
