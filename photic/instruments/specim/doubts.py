"""What a reader of a scan's profile should not take on trust."""

import numpy as np

from photic.formats.table import Table
from photic.pipelines.specim.lines import LineProcessor, Lines

_FLAG_NOTES = {
    "lost": "were lost, and keep their place as NaN",
    "saturated": "have saturated pixels in the transect, which were left out",
    "mostly_masked": "have over half of the transect masked. If that is sound mud, see --crack-reflectance",
    "unfamiliar": "are unlike what the model was trained on",
}
_LISTED_SPANS = 6


class Doubts:
    def __init__(self, processor: LineProcessor) -> None:
        self._processor = processor
        self._flagged_lines = dict.fromkeys(_FLAG_NOTES, 0)
        self._pixels = 0
        self._pixels_by_map = np.zeros(len(processor.value_columns), int)

    def add(self, block: Lines, rows: Table) -> None:
        is_explained = rows.flagged("lost") | rows.flagged("outside_core")
        for flag in _FLAG_NOTES:
            is_flagged = rows.flagged(flag) & ~is_explained if flag == "mostly_masked" else rows.flagged(flag)
            self._flagged_lines[flag] += is_flagged.sum()
        transect = self._processor.scan.layout.transect_slice
        self._pixels += (block.mask[:, transect] == 0).sum()
        self._pixels_by_map += np.isfinite(block.maps[:, :, transect]).sum(axis=(0, 2))

    def notes(self) -> list[str]:
        scan = self._processor.scan
        notes = scan.notes()
        if not scan.layout.mm_per_line:
            notes.append(
                "There is no scale, so the profile has line numbers. For depths, give --mm-per-line."
            )
        notes += self._band_notes() + self._index_notes()
        return notes + [f"{n} lines {_FLAG_NOTES[flag]}." for flag, n in self._flagged_lines.items() if n]

    def _band_notes(self) -> list[str]:
        bands, wavelengths_nm, notes = self._processor.bands, self._processor.scan.cube.wavelengths_nm, []
        if not bands.is_tested:
            notes.append(
                "Most bands correlate too little with their neighbours, so none was removed as noisy."
            )
        if not bands.is_kept.all() and wavelengths_nm is not None:
            runs = np.flatnonzero(np.diff(bands.is_kept, prepend=True, append=True)).reshape(-1, 2)
            spans = [f"{wavelengths_nm[first]:.0f}-{wavelengths_nm[end - 1]:.0f}" for first, end in runs]
            listed = ", ".join(spans[:_LISTED_SPANS] + ["..."] * (len(spans) > _LISTED_SPANS))
            notes.append(f"Removed {(~bands.is_kept).sum()} noisy or empty bands: {listed} nm.")
        return notes

    def _index_notes(self) -> list[str]:
        indices, notes = self._processor.indices, []
        if empty := [name for name, index in indices.items() if index is None]:
            notes.append(f"These indices need a removed band, and are empty: {', '.join(empty)}.")
        if absent := [name for name in self._processor.scan.options.indices if name not in indices]:
            notes.append(f"These indices cannot be made from the scan's bands: {', '.join(absent)}.")
        thin = [
            f"{column.name} ({pixels / self._pixels:.0%})"
            for column, pixels in zip(self._processor.value_columns, self._pixels_by_map, strict=True)
            if indices.get(column.name) and pixels < self._pixels / 2
        ]
        if thin:
            notes.append(
                "These indices need saturated or bad values, and rest on only part of the transect: "
                f"{', '.join(thin)}."
            )
        return notes
