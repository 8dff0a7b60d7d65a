"""Lumo's data sets: a scan and its references under `<name>/capture/`, with a manifest and a log."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from photic.errors import PhoticError
from photic.formats.atomic import write_atomically
from photic.formats.envi import DATA_SUFFIXES, Cube, find_header, open_cube

DARK, WHITE = "DARKREF_", "WHITEREF_"
WHITE_DARK = "WHITEDARKREF_"
"""Photic's own addition: the dark at the white's exposure, if that is not the scan's."""
_REFERENCE_PREFIXES = (DARK, WHITE, WHITE_DARK, "T1_", "T2_")
PRODUCT_HEADER, MASK_HEADER, BAD_PIXELS_HEADER = "reflectance.hdr", "mask.hdr", "bad_pixels.hdr"
MASKS_KEY = "masks beside"
"""In the header of a reflectance cube whose saturated values and bad pixels only those two files mark."""
LOST_LINES_KEY = "lost lines in place"
"""In Photic's headers: how many lines were lost, and stand in the data as frames of zeros."""


@dataclass(frozen=True)
class Capture:
    scan: Cube
    dark: Cube | None = None
    white: Cube | None = None
    white_dark: Cube | None = None

    @property
    def files(self) -> list[Path]:
        cubes = [cube for cube in (self.scan, self.dark, self.white, self.white_dark) if cube]
        return [path for cube in cubes for path in (cube.path, cube.data_path)]

    @property
    def bad_pixel_map(self) -> Path | None:
        path = self.scan.path.parent.parent / "calibrations" / "bpr" / "bprmap.hdr"
        path = self.scan.path.with_name(BAD_PIXELS_HEADER) if MASKS_KEY in self.scan.header else path
        return path if path.is_file() else None

    @property
    def pixel_mask(self) -> Path | None:
        path = self.scan.path.with_name(MASK_HEADER)
        return path if MASKS_KEY in self.scan.header and path.is_file() else None

    def unplaced_lines(self) -> int | None:
        """How many lines Lumo dropped without saying where; None if it does not say how many either."""
        header, log = self.scan.header, self.scan.path.with_suffix(".log")
        if LOST_LINES_KEY in header:
            return 0
        if log.is_file():
            with log.open(errors="replace") as file:
                if found := re.search(r"(\d{1,12}) dropped frames", file.read(1 << 16)):
                    return int(found[1])
        return 0 if header.text("errors").lower() in ("", "none") else None


def is_reference(path: Path) -> bool:
    return path.name.upper().startswith(_REFERENCE_PREFIXES)


def distinct_scans(paths: list[Path]) -> list[Path]:
    """What a pattern such as `scans/*` means: not the references, nor the files beside a named header."""
    headed = {path.with_suffix("") for path in paths if path.suffix.lower() == ".hdr"}

    def is_part(path: Path) -> bool:
        is_beside = path.suffix.lower() in (*DATA_SUFFIXES, ".log") and {path, path.with_suffix("")} & headed
        return bool(is_beside) or (is_reference(path) and find_header(path) is not None)

    return [path for path in paths if not (path.is_file() and is_part(path))] or paths


def find_scan(path: Path) -> Path:
    """The scan's header, from a header, a data file, a data set's folder or a folder of products."""
    if not path.is_dir():
        return path
    if (path / PRODUCT_HEADER).is_file():
        return path / PRODUCT_HEADER
    for pattern in ("capture/*.[hH][dD][rR]", "*.[hH][dD][rR]", "*/capture/*.[hH][dD][rR]"):
        scans = sorted(found for found in path.glob(pattern) if not is_reference(found))
        scans = [found for found in scans if not found.name.startswith(".")]
        if len(scans) == 1:
            return scans[0]
        if scans:
            names = ", ".join(str(found.relative_to(path)) for found in scans[:4])
            raise PhoticError(f"{path} holds {len(scans)} scans. Name one of them: {names}.")
    raise PhoticError(f"{path} holds no scan: there is no ENVI header (.hdr) in it, or in its 'capture'.")


def find_reference(scan: Path, prefix: str) -> Path | None:
    """By the scan's name or, since people rename scans, as the only one in a `capture` folder."""
    if named := find_header(scan.with_name(prefix + scan.name)):
        return named
    others = [path for path in scan.parent.glob("*.[hH][dD][rR]") if path.name.upper().startswith(prefix)]
    return others[0] if len(others) == 1 and scan.parent.name.lower() == "capture" else None


def open_capture(
    path: Path | str, dark: Path | None = None, white: Path | None = None, white_dark: Path | None = None
) -> Capture:
    """A scan with the references beside it. Those that are named take their place.

    `white` may be another data set, taken at a shorter exposure, whose dark then comes with it.
    """
    scan = open_cube(find_scan(Path(path)))
    if white is not None and white.is_dir():
        white = _reference_in(white, WHITE)
        white_dark = white_dark or find_header(white.with_name(DARK + white.name[len(WHITE) :]))
    if dark is not None and dark.is_dir():
        dark = _reference_in(dark, DARK)
    paths = (
        dark or find_reference(scan.path, DARK),
        white or find_reference(scan.path, WHITE),
        white_dark or (None if white else find_reference(scan.path, WHITE_DARK)),
    )
    capture = Capture(scan, *(open_cube(found) if found else None for found in paths))
    return _split_autodark(capture) if "autodarkstartline" in scan.header else capture


def scan_files(path: Path) -> list[Path]:
    """The header, data and references of the scan that `path` names, or else just `path`."""
    with suppress(PhoticError, OSError):
        return list(dict.fromkeys([path, *open_capture(path).files]))
    return [path]


def _split_autodark(capture: Capture) -> Capture:
    """Some cameras close the shutter for the last lines of the scan's own file."""
    scan, first = capture.scan, capture.scan.header.count("autodarkstartline")
    if not 0 < first < scan.lines or scan.interleave == "bsq":
        return capture
    dark = replace(scan, lines=scan.lines - first, offset=scan.offset + first * scan.line_bytes)
    return replace(capture, scan=replace(scan, lines=first), dark=capture.dark or dark)


def _reference_in(folder: Path, prefix: str) -> Path:
    found = [*folder.glob(f"capture/{prefix}*.hdr"), *folder.glob(f"{prefix}*.hdr")]
    if len(found) != 1:
        raise PhoticError(f"{folder} holds {len(found)} {prefix}*.hdr files. Name the header itself.")
    return found[0]


def write_description(scan: Path, facts: Mapping[str, Any], incidents: int) -> None:
    """Write the manifest, metadata and log of the data set whose scan has the header `scan`."""
    name, root = scan.stem, scan.parent.parent
    log = (
        f"Photic - Dropped Frame Log\n{incidents} dropped frame incidents, "
        f"{facts['frames dropped']} dropped frames\n{facts['frames recorded']} frames recorded\n"
    )
    write_atomically(scan.with_suffix(".log"), log.encode())

    properties = ElementTree.Element("properties")
    for group, keys in (("header", facts), ("userdefined", {"sample name": name})):
        parent = ElementTree.SubElement(properties, group)
        for field, value in keys.items():
            ElementTree.SubElement(parent, "key", field=field).text = str(value)
    (root / "metadata").mkdir(exist_ok=True)
    _write_xml(root / "metadata" / f"{name}.xml", properties)

    manifest = ElementTree.Element("manifest")
    files = [
        (kind, f"capture/{prefix}{name}.{extension}")
        for kind, prefix in (("darkref", DARK), ("whiteref", WHITE), ("capture", ""))
        for extension in ("raw", "hdr")
    ]
    for kind, file in [*files, ("properties", f"metadata/{name}.xml")]:
        ElementTree.SubElement(manifest, "file", extension=file[-3:], type=kind).text = file
    _write_xml(root / "manifest.xml", manifest)


def _write_xml(path: Path, root: ElementTree.Element) -> None:
    ElementTree.indent(root, " ")
    write_atomically(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))
