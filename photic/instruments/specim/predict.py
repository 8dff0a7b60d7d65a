"""Apply a model to a scan or to a table of spectra."""

from pathlib import Path

from photic.formats.envi import DATA_SUFFIXES
from photic.instruments.specim.process import Outcome, Outputs, model_and_files, run_scan
from photic.models.grain_size.model import CoreModel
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
        from photic.instruments.specim.table_predictions import predict_table

        model, files = model_and_files(model)
        return Outcome([output], *predict_table(source, model, output, [source, *files]))
    outputs = Outputs.beside(output) if output.suffix and not output.is_dir() else Outputs.within(output)
    return run_scan(open_scan(source, options), model, outputs, progress)
