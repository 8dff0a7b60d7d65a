"""Apply a model to a table of spectra, of any length."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.formats.table_blocks import read_blocks
from photic.instruments.specim.tables import full_scale, read_spectra
from photic.models.grain_size.model import CoreModel
from photic.threads import one_ahead

_ID = Column("id", "str", description="the table's own, or the row's number from 1")
_UNFAMILIAR = Column(
    "unfamiliar", "u1", description="1 if the spectrum is unlike the model's training, or not whole"
)


def predict_table(source: Path, model: CoreModel, output: Path, inputs: list[Path]) -> tuple[int, list[str]]:
    """Returns the number of rows, and notes for the user."""
    rows = unfamiliar = 0

    def predictions() -> Iterator[Table]:
        nonlocal rows, unfamiliar
        scale = None
        for text in one_ahead(read_blocks(source)):
            wavelengths_nm, spectra = read_spectra(text)
            scale = scale or full_scale(spectra, text.source)
            values, is_unfamiliar = model.predict(spectra / (scale or 1), wavelengths_nm, text.source)
            names, first = text.find("id", "sample", "sample id", "name", "file"), rows + 1
            arrays = {
                _ID.name: text.text(names) if names else np.arange(first, first + len(text)).astype(str),
                model.target: values,
                _UNFAMILIAR.name: is_unfamiliar,
                SIMULATED.name: np.ones(len(text)),
            }
            rows, unfamiliar = rows + len(text), unfamiliar + is_unfamiliar.sum()
            yield Table(schema, arrays)

    predicted = Column(model.target, description=f"predicted by model {model.id}")
    columns = (_ID, predicted, _UNFAMILIAR, *[SIMULATED] * model.simulated)
    schema = Schema("predictions", columns, attrs={"model": model.id})
    write_tables(predictions(), output, inputs=inputs)
    notes = []
    if model.simulated:
        notes.append("The model was trained on a simulator: its numbers say nothing of real samples.")
    if unfamiliar:
        notes.append(f"{unfamiliar} of {rows} spectra are unlike what the model was trained on.")
    return rows, notes
