"""Recordings of an ac-s that other programs wrote as text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from photic.errors import PhoticError
from photic.formats.acs.device import METER_TYPE, Device, parse_device
from photic.formats.acs.packets import wrap_packet
from photic.formats.acs.spectra import Spectra
from photic.formats.long_text import first_lines, line_blocks
from photic.formats.names import name_key
from photic.formats.table import NO_TIME
from photic.threads import core_count, map_on_threads

_MOST_THREADS = 4  # More would only wait for the one that reads the lines.
_DAT_LABEL = re.compile(r"(?i)(?:^|\s)([ac])(\d{3}(?:[.,]\d+)?)(?=\s|$)")


def _numbers(lines: pl.Series, width: int) -> np.ndarray:
    """Tab-separated rows. A row of another width is all NaN, as is a cell that is no number."""
    is_whole = (lines.str.count_matches("\t", literal=True) == width - 1).to_numpy()
    values = np.full((len(lines), width), np.nan)
    if is_whole.any():
        values[is_whole] = pl.read_csv(
            lines.filter(is_whole).str.join("\n").item().replace(",", ".").encode(),
            has_header=False,
            separator="\t",
            quote_char=None,
            schema={str(position): pl.Float64 for position in range(width)},
            ignore_errors=True,
        ).to_numpy()
    return np.where(np.abs(values) < 1e30, values, np.nan)


def _is_counter(values: np.ndarray) -> np.ndarray:
    return np.abs(values) < 2**32


@dataclass(frozen=True)
class DatHeader:
    device: Device
    start: datetime | None
    lines: int
    width: int
    tube_columns: tuple[list[int], list[int]]
    trailing_names: list[str]
    packets_per_row: int
    counts_from_power_on: bool


def read_dat_header(path: Path) -> DatHeader:
    """WETView's and Compass's `.dat`, and what WAP extracts from a DH4 logger."""
    lines = first_lines(path)
    labelled = next((n for n, line in enumerate(lines) if len(_DAT_LABEL.findall(line)) > 8), None)
    if labelled is None:
        raise PhoticError(
            f"{path} has no line of wavelength labels. Is it a device file, and not a recording?"
        )
    top = next((n for n, line in enumerate(lines) if re.search(r"(?i)acs\s+meter", line)), 0)
    device = parse_device("\n".join([""] * top + lines[top:labelled]), str(path))
    labels = _DAT_LABEL.findall(lines[labelled])
    a, c = ([1 + n for n, (tube, _) in enumerate(labels) if tube.lower() == wanted] for wanted in "ac")
    if not len(a) == len(c) == device.channels:
        raise PhoticError(f"{path}, line {labelled + 1}: the labels do not match the header's wavelengths.")
    rows = [line.strip() for line in lines[labelled + 1 :] if line.strip()][:20]
    widths = [row.count("\t") + 1 for row in rows]
    width = max(widths, key=widths.count, default=0)
    if width <= len(labels):
        raise PhoticError(f"{path} has no tab-separated rows of {len(labels)} values below its labels.")
    binsize = re.search(r"(?im)^(\d{1,6})\s*;\s*acquisition\s+binsize", "\n".join(lines[:labelled]))
    return DatHeader(
        device,
        _start_time(" ".join(lines[:top])),
        labelled + 1,
        width,
        (a, c),
        [name_key(name) for name in lines[labelled].split("\t")[len(labels) + 1 :] if name.strip()],
        max(int(binsize[1]), 1) if binsize else 1,
        counts_from_power_on=not re.match(r"0\t", rows[0]),
    )


def _start_time(title: str) -> datetime | None:
    found = re.search(r"(\d\d?)[-/](\d\d?)[-/](\d\d(?:\d\d)?)\s+(\d\d?):(\d\d):(\d\d)\s*([AP]M)?", title)
    if not found:
        return None
    month, day, year, hour, minute, second = map(int, found.groups()[:6])
    hour = hour % 12 + 12 * (found[7] == "PM") if found[7] else hour
    try:
        return datetime(year + 2000 * (year < 100), month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None


def read_dat(path: Path, header: DatHeader) -> Iterator[Spectra]:
    first_trailing = 1 + 2 * header.device.channels

    def trailing(values: np.ndarray, position: int, *name_starts: str) -> np.ndarray:
        named = (n for n, name in enumerate(header.trailing_names) if name.startswith(name_starts))
        column = first_trailing + next(named, position)
        return values[:, column].copy() if column < header.width else np.full(len(values), np.nan)

    def parse(lines: pl.Series) -> Spectra:
        values = _numbers(lines, header.width)
        values = values[_is_counter(values[:, 0])]
        has_depth = any(header.device.depth_calibration)
        return Spectra(
            header.device.wavelengths_nm,
            np.array([values[:, columns] for columns in header.tube_columns], np.float32),
            elapsed_ms=values[:, 0].astype(np.int64),
            arrival_ns=np.full(len(values), NO_TIME),
            t_internal=trailing(values, 0, "itemp", "int", "tint"),
            t_external=trailing(values, 3, "etemp", "ext", "text"),
            depth_m=trailing(values, 2, "depth", "press") if has_depth else np.full(len(values), np.nan),
            damaged=len(lines) - len(values),
            counts_from_power_on=header.counts_from_power_on,
            packets_per_row=header.packets_per_row,
        )

    return map_on_threads(parse, line_blocks(path, header.lines), min(core_count(), _MOST_THREADS))


def read_inlinino_csv(path: Path, header_mark: str) -> Iterator[Spectra]:
    head = first_lines(path)
    top = next((n for n, line in enumerate(head) if header_mark in line.lower()), 0)
    names = head[top].strip().lower().replace("acs_timestamp", "timestamp").split(",")
    try:
        units = dict(zip(names, head[top + 1].split(","), strict=False))
        wavelengths_nm = np.array([units[tube].split("=")[1].strip('"').split() for tube in "ac"], float)
        places = {name: names.index(name) for name in ("time", "timestamp", "t_int", "t_ext", "a", "c")}
    except (KeyError, IndexError, ValueError):
        raise PhoticError(f"{path} lacks Inlinino's header, or the wavelengths in its second line.") from None
    for lines in line_blocks(path, top + 2):
        cells = lines.str.split(",")
        cell = {name: cells.list.get(at, null_on_oob=True).fill_null("") for name, at in places.items()}
        spectra = [cell[tube].str.strip_chars('"[] ').str.replace_all(" +", "\t") for tube in "ac"]
        values = np.array([_numbers(tube, wavelengths_nm.shape[1]) for tube in spectra], np.float32)
        times = cell["time"].str.to_datetime("%Y/%m/%d %H:%M:%S%.f", time_unit="us", strict=False)
        elapsed_ms, t_internal, t_external = (
            cell[name].cast(pl.Float64, strict=False).to_numpy() for name in ("timestamp", "t_int", "t_ext")
        )
        is_dated = times.dt.year().is_between(1970, 2200).fill_null(False).to_numpy()
        whole = is_dated & _is_counter(elapsed_ms) & (cells.list.len() == len(names)).to_numpy()
        yield Spectra(
            wavelengths_nm,
            np.ascontiguousarray(values[:, whole]),
            elapsed_ms[whole].astype(np.int64),
            times.filter(whole).cast(pl.Int64).to_numpy() * 1000,
            t_internal[whole],
            t_external[whole],
            np.full(whole.sum(), np.nan),
            int(np.count_nonzero(~whole)),
        )


def read_cspp_text(path: Path) -> Iterator[tuple[list[bytes], list[int]]]:
    """The maker's decoding of an OOI profiler's counts, as the packets that they came from."""
    top = next(n for n, line in enumerate(first_lines(path)) if "suspect timestamp" in line.lower())
    for lines in filter(len, line_blocks(path, top + 1)):
        width = int(lines.str.count_matches("\t", literal=True).mode()[0]) + 1
        channels = (width - 13) // 4
        if not 0 < channels < 256:
            raise PhoticError(f"{path} has no tab-separated rows of ac-s counts below its header.")
        rows = _numbers(lines, 13 + 4 * channels)
        is_whole = np.asarray(_is_counter(np.delete(rows, 2, axis=1)).all(axis=1))
        # A broken row stands as a false start, so that it is counted.
        packets = [
            _cspp_packet(row, channels) if whole else wrap_packet(b"")
            for row, whole in zip(rows, is_whole, strict=True)
        ]
        yield packets, [round(seconds * 1000) * 10**6 for seconds in np.where(is_whole, rows[:, 0], 0)]


def _cspp_packet(row: np.ndarray, channels: int) -> bytes:
    c_reference, c_signal, a_reference, a_signal = row[6:-3].reshape(4, channels + 1)
    external, internal, pressure = row[-3:]
    serial, elapsed_ms = METER_TYPE | int(row[3]), round(row[4] * 1000)
    header = [0x0501, serial >> 16, serial, a_reference[0], pressure, a_signal[0], external, internal]
    header += [c_reference[0], c_signal[0], elapsed_ms >> 16, elapsed_ms, 0x0100 | channels]
    counts = np.array([c_reference, a_reference, c_signal, a_signal])[:, 1:].T
    return wrap_packet(np.append(header, counts).astype(np.int64).astype(">u2").tobytes())
