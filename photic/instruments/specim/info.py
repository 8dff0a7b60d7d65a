"""What a scan's files say of it."""

from pathlib import Path
from typing import Any

from photic.errors import PhoticError
from photic.formats.lumo import LOST_LINES_KEY, open_capture
from photic.pipelines.specim.layout import CoreLayout


def info(path: Path | str) -> dict[str, Any]:
    """What a header or a data set says of its scan. The data file need not be there."""
    capture = open_capture(path)
    cube, header = capture.scan, capture.scan.header
    try:
        stored_lines = cube.stored_lines()
    except PhoticError:
        stored_lines = None
    unplaced = capture.unplaced_lines()
    references = {"dark": capture.dark, "white": capture.white, "white_dark": capture.white_dark}
    return {
        "header": str(cube.path),
        "samples": cube.samples,
        "lines": header.count("lines"),
        "bands": cube.bands,
        "wavelengths": [] if cube.wavelengths_nm is None else cube.wavelengths_nm.tolist(),
        "data_type": cube.dtype.name,
        "interleave": cube.interleave,
        "header_offset": cube.offset,
        "stored_lines": stored_lines,
        "sensor": header.text("sensor type") or None,
        "rate_hz": header.number("fps", None),
        "exposure_ms": [] if cube.exposure_ms is None else list(dict.fromkeys(cube.exposure_ms.tolist())),
        "lost_lines": None if unplaced is None else unplaced + header.count(LOST_LINES_KEY, 0),
        **{name: reference and str(reference.path) for name, reference in references.items()},
        **CoreLayout.of_header(cube).given(),
    }
