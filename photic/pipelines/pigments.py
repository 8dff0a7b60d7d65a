"""The live stage from binned ac-s spectra to pigments and size classes. It keeps no state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from photic.errors import PhoticError
from photic.formats.table import Column, Schema, Table, View
from photic.models.pigments import optics
from photic.models.pigments.choices import Quantity, Task
from photic.models.pigments.estimates import LINE_HEIGHT, Retrieval, estimate_columns
from photic.models.pigments.model import load_model
from photic.models.pigments.published import Published
from photic.models.pigments.spectra import Spectra
from photic.pipelines.pigment_settings import PigmentSettings

_DRAWN = ("tchla", "tchlb", "tchlc", "psc", "ppc", "micro", "nano", "pico")


def _retrieval(task: Task, path: Path | None, settings: PigmentSettings, simulated: bool) -> Retrieval:
    if path is None:
        return Published(task, settings.chlorophyll, settings.three_component)
    model = load_model(path, task, settings.split)
    if model.manifest.simulated and not simulated:
        raise PhoticError(f"{path} was trained on simulated spectra, so it cannot serve a real meter.")
    return model


class PigmentStage:
    """For one meter and one stream of spectra. Raises `PhoticError` if a model cannot take them.

    The `carried` columns are copied to both outputs. With `along` other than time, the views are profiles.
    """

    def __init__(
        self,
        settings: PigmentSettings,
        wavelengths_nm: np.ndarray,
        quantity: Quantity,
        carried: Sequence[Column],
        *,
        prefix: str = "",
        along: str = "time",
        restart_on: str = "",
        simulated: bool = False,
    ) -> None:
        self._wavelengths_nm, self._quantity = np.array(wavelengths_nm, float), quantity
        self._pigments = _retrieval("pigments", settings.pigment_model, settings, simulated)
        self._sizes = _retrieval("sizes", settings.size_model, settings, simulated)
        blank = self._spectra(np.empty((0, len(wavelengths_nm))))

        def schema(name: str, title: str, retrieval: Retrieval, *extra: Column) -> Schema:
            drawn = tuple(name for name in _DRAWN if name in retrieval.names)
            title += " (published coefficients)" * isinstance(retrieval, Published)
            view = View("series" if along == "time" else "profile", title, drawn, along, restart_on)
            columns = (*carried, *estimate_columns(retrieval.names), *extra)
            return Schema(
                prefix + name, columns, (view,), {"retrieval": retrieval.describe(blank)}, essential=True
            )

        self.schemas = (
            schema("pigments", "Pigments", self._pigments, LINE_HEIGHT),
            schema("sizes", "Size classes", self._sizes),
        )

    def _spectra(self, values: np.ndarray) -> Spectra:
        return Spectra(self._wavelengths_nm, np.asarray(values, float), self._quantity, "acs")

    def process(self, values: np.ndarray, carried: Mapping[str, Any]) -> tuple[Table, Table]:
        """Pigments and size classes of corrected spectra (rows, bands) in 1/m that are not unsmoothed."""
        spectra = self._spectra(values)
        pigments, sizes = self._pigments.predict(spectra), self._sizes.predict(spectra)
        line_height = {LINE_HEIGHT.name: optics.line_height(spectra)}
        return (
            Table(self.schemas[0], {**carried, **pigments.arrays(), **line_height}),
            Table(self.schemas[1], {**carried, **sizes.arrays()}),
        )


def warm_up() -> None:
    """Compile or load the kernels that a stage may use."""
    from photic.models.pigments.split import split

    wavelengths_nm = np.arange(400.0, 730, 4)
    spectra = Spectra(wavelengths_nm, optics.non_algal_shape(wavelengths_nm)[None], "ap", "acs")
    optics.decompose(spectra)
    split(spectra)
