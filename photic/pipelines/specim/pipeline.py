"""Journal records that point to frames in, a depth profile and a preview out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from photic.dsp.reflectance import mean_spectra
from photic.dsp.transforms import transform
from photic.errors import PhoticError, describe
from photic.formats.lumo import open_capture
from photic.formats.record import Record
from photic.formats.table import TIME, Axis, Column, Schema, Table, View, concatenate
from photic.models.grain_size.model import CoreModel, load_model
from photic.pipelines.base import Pipeline, State, event
from photic.pipelines.specim.layout import CoreLayout
from photic.pipelines.specim.lines import (
    DEPTH,
    FLAGS,
    LINE,
    UNFAMILIAR,
    VALID,
    LineProcessor,
    check_model,
    screen_colours,
)
from photic.pipelines.specim.scan import prepare_scan
from photic.pipelines.specim.settings import AnyCamera, SpecimSettings

LINES, SCAN_ENDED, NOTICE = "lines", "scan_ended", "notice"
"""The kinds of record; docs/core-reference.md has their payloads."""

SCAN = Column("scan", "i8", description="the scan's number")
SCANS = Schema(
    "scans",
    (
        TIME,
        SCAN,
        Column("camera", "str"),
        Column("name", "str"),
        Column("header", "str", description="within the instrument's data folder"),
        Column("lines", "i8"),
        Column("lost", "i8"),
    ),
    essential=True,
)
_PREVIEW_SAMPLES = 128
_PREVIEW_WHITE = 0.6
"""The reflectance that is drawn as white: a fixed scale, which suits dark sediment."""
_FIRST_SURVEY_LINES = 16


class SpecimPipeline(Pipeline[SpecimSettings]):
    """Each record says all about its lines, so the only state is which scans were reported as unreadable."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._unreadable: dict[str, str] = {}

    def configure(self, settings: SpecimSettings) -> None:
        models = {
            name: load_model(camera.model) if camera.model else None
            for name, camera in settings.cameras.items()
        }
        for name, model in models.items():
            if model:
                check_model(model, simulated=settings.simulated, source=f"the camera '{name}'")
        self._settings, self._models = settings, models
        self._live: dict[str, _LiveScan] = {}

    def schemas(self) -> Iterator[Schema]:
        """A profile has those of its indices that the camera's bands can give."""
        yield SCANS
        for name, camera in self._settings.cameras.items():
            columns = [Column(index, "f4") for index in camera.index_names]
            if model := self._models[name]:
                columns += [Column(model.target, "f4"), UNFAMILIAR]
            yield Schema(f"{name}_profile", (TIME, SCAN, LINE, DEPTH, *columns, VALID, FLAGS))

    def feed(self, record: Record) -> Iterable[Table]:
        if record.kind == LINES and record.source in self._settings.cameras:
            return self._process(record, record.json())
        if record.kind == SCAN_ENDED:
            self._live.pop(record.source, None)
            return [Table.of_row(SCANS, time=record.utc_ns, camera=record.source, **record.json())]
        if record.kind == NOTICE:
            return [event(record, **record.json())]
        return ()

    def _process(self, record: Record, lines: dict[str, Any]) -> list[Table]:
        camera, tables = record.source, []
        try:
            if camera not in self._live or self._live[camera].header != lines["header"]:
                self._live[camera] = _LiveScan(
                    self.folder, camera, self._settings, self._models[camera], lines
                )
            if lines["first"] == 0 and (misfit := self._live[camera].misfit):
                tables.append(event(record, "model_unused", misfit))
            return tables + self._live[camera].process(lines)
        except (PhoticError, OSError) as error:
            if self._unreadable.get(camera) == lines["header"]:
                return []
            self._unreadable[camera] = lines["header"]
            return [event(record, "scan_unprocessed", describe(error), lost=1)]

    def state(self) -> State:
        return {"unreadable": dict(self._unreadable)}

    def restore(self, state: State) -> None:
        self._unreadable = dict(state["unreadable"])


def live_layout(
    settings: SpecimSettings, camera: AnyCamera, given: CoreLayout, rate_hz: float | None
) -> CoreLayout:
    """What the scan's command gave, then the camera's settings, then the scale from the stage's speed."""
    from_speed = settings.speed_mm_s / rate_hz if settings.speed_mm_s and rate_hz else None
    return given.over(camera).over(CoreLayout(mm_per_line=from_speed))


class _LiveScan:
    """What is worked out once for a scan."""

    def __init__(
        self,
        folder: Path,
        name: str,
        settings: SpecimSettings,
        model: CoreModel | None,
        lines: dict[str, Any],
    ) -> None:
        self.header, self.misfit = lines["header"], ""
        self._name, self._camera, self._model = name, settings.cameras[name], model
        capture = open_capture(folder / self.header)
        capture = replace(capture, scan=replace(capture.scan, lines=0))  # The header's count is ahead of us.
        layout = live_layout(settings, self._camera, CoreLayout(**lines["layout"]), lines["rate_hz"])
        layout = layout.fitted(self.header, capture.scan.samples, None)
        self._scan = prepare_scan(capture, self._camera, layout, self._camera.bad_pixels)
        self._step = -(-capture.scan.samples // _PREVIEW_SAMPLES)
        self._surveyed = range(0)
        try:
            if model:
                model.plan_for(self._scan.wavelengths_nm, self.header)
        except PhoticError as error:
            self._model, self.misfit = None, str(error)

    def process(self, lines: dict[str, Any]) -> list[Table]:
        start, end = lines["first"], lines["first"] + lines["count"]
        blocks = []
        while start < end:
            stop = min(start + self._scan.cube.block_lines, end, self._choose_bands(start))
            blocks.append(self._tables(start, stop, lines))
            start = stop
        # Fresh pages of cache can cost more than all the processing, above all in a virtual machine.
        self._scan.cube.release(end)
        return [concatenate(tables) for tables in zip(*blocks, strict=True)]

    def _choose_bands(self, line: int) -> int:
        """Survey the lines so far, at lines 0, 16, 64, 256 and so on. Returns the next of those."""
        surveyed, until = range(1), _FIRST_SURVEY_LINES
        while until <= line:
            surveyed, until = range(until), 4 * until
        if surveyed != self._surveyed:
            bands = self._scan.survey(surveyed)
            self._processor, self._surveyed = LineProcessor(self._scan, bands, self._model), surveyed
            self._declare()
        return until

    def _declare(self) -> None:
        name, scan, model = self._name, self._scan, self._model
        along = DEPTH.name if scan.layout.mm_per_line else LINE.name
        shown = model.target if model else "rmean"
        self._profile = Schema(
            f"{name}_profile",
            (TIME, SCAN, LINE, DEPTH, *self._processor.value_columns, VALID, FLAGS),
            (View("profile", f"{name.upper()}: {shown} down the core", (shown,), along, SCAN.name),),
            {"model": model.id} if model else {},
        )
        picture = Axis.of("sample", range(0, scan.cube.samples, self._step)), Axis("colour", ("r", "g", "b"))
        self._preview = Schema(
            f"{name}_preview",
            (TIME, SCAN, LINE, Column("colours", "u1", axes=picture)),
            (View("image", f"{name.upper()}: the core", ("colours",), restart_on=SCAN.name),),
            stored=False,
        )
        spectrum = Column(
            self._camera.transform, "f4", axes=(Axis.of("wavelength", scan.wavelengths_nm, "nm"),)
        )
        self._spectra = Schema(f"{name}_spectra", (TIME, SCAN, LINE, DEPTH, spectrum), stored=False)

    def _tables(self, start: int, stop: int, lines: dict[str, Any]) -> list[Table]:
        processor, frames = self._processor, self._scan.read(start, stop)
        smoothed = np.empty(frames.shape, np.float32)
        block, line = processor.process(frames, start, smoothed), np.arange(start, stop)
        lines_ago = lines["first"] + lines["count"] - 1 - line
        times = lines["last_utc_ns"] - (lines_ago * (1e9 / (lines["rate_hz"] or np.inf))).astype(np.int64)
        columns = {**block.profile, "time": times, "scan": np.full(len(line), lines["scan"])}

        kept, spectra = processor.kept, np.full(smoothed.shape[:2], np.nan, np.float32)
        if len(kept) > 1:
            means = mean_spectra(smoothed, processor.in_transect(block.mask))[:, kept]
            spectra[:, kept] = transform(self._camera.transform, means, self._scan.wavelengths_nm[kept])
        colours = screen_colours(block.colours[:, :: self._step] / _PREVIEW_WHITE)
        return [
            Table(self._profile, columns),
            Table(self._spectra, {**columns, self._camera.transform: spectra}),
            Table(self._preview, {**columns, "colours": colours}).take(line % self._step == 0),
        ]
