"""Apply a model to a scan or to a table of spectra."""

from pathlib import Path

import numpy as np

from photic.formats.envi import DATA_SUFFIXES
from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.instruments.specim.process import Outcome, Outputs, run_scan
from photic.models.grain_size.model import CoreModel, load_model
from photic.pipelines.specim.scan import ScanOptions, open_scan
from photic.progress import Progress, no_progress


def predict(
    source: Path | str,
    model: CoreModel | Path | str,
    output: Path | str,
    options: ScanOptions | None = None,
    *,
    progress: Progress = no_progress,
) -> Outcome:
    """Write a table's predictions, or a scan's depth profile, to `output`.

    A scan's maps and overview go beside the profile, as `<name>_maps.hdr` and `<name>_overview.png`.
    If `output` has no extension, it is a folder for all three.
    """
    source, output = Path(source), Path(output)
    has_header = source.with_name(f"{source.name}.hdr").exists()
    if not (source.is_dir() or has_header or source.suffix.lower() in (".hdr", *filter(None, DATA_SUFFIXES))):
        return _predict_table(source, model, output)
    beside = Outputs(
        output, output.parent / f"{output.stem}_maps.hdr", output.parent / f"{output.stem}_overview.png"
    )
    outputs = beside if output.suffix and not output.is_dir() else Outputs.within(output)
    return run_scan(open_scan(source, options), model, outputs, progress)


def _predict_table(source: Path, model: CoreModel | Path | str, output: Path) -> Outcome:
    from photic.formats.text_table import read_table
    from photic.instruments.specim.tables import read_spectra

    inputs = [source]
    if not isinstance(model, CoreModel):
        inputs, model = [source, Path(model)], load_model(model)
    text = read_table(source)
    wavelengths_nm, spectra = read_spectra(text)
    values, is_unfamiliar = model.predict(spectra, wavelengths_nm, str(source))
    names = text.find("id", "sample", "sample id", "name", "file")
    columns = (
        Column("id", "str", description="the table's own, or the row's number from 1"),
        Column(model.target, description=f"predicted by model {model.id}"),
        Column(
            "unfamiliar", "u1", description="1 if the spectrum is unlike the model's training, or not whole"
        ),
        *[SIMULATED] * model.simulated,
    )
    arrays = {
        "id": text.text(names) if names else np.arange(1, len(text) + 1).astype(str),
        model.target: values,
        "unfamiliar": is_unfamiliar,
        SIMULATED.name: np.ones(len(text)),
    }
    write_tables(
        Table(Schema("predictions", columns, attrs={"model": model.id}), arrays), output, inputs=inputs
    )
    notes = [
        "The model was trained on a simulator: its numbers say nothing of real samples."
    ] * model.simulated
    if unfamiliar := int(is_unfamiliar.sum()):
        notes.append(f"{unfamiliar} of {len(text)} spectra are unlike what the model was trained on.")
    return Outcome([output], len(text), notes)
