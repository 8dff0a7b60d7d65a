"""The accuracy tables of docs/pigments-reference.md. Needs the real data."""

import sys
from pathlib import Path

import numpy as np

from photic import pigments, sizes
from photic.instruments.pigments.sample_files import read_samples
from photic.instruments.pigments.summary import summarise
from photic.models.pigments.model import METHODS
from photic.models.pigments.split import split

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import REAL_DATA

DATA = REAL_DATA / "pigments"


def show(heading, comparison):
    print(f"\n## {heading}")
    for title, header, rows in summarise(comparison):
        print(f"\n{title}\n")
        for cells in (header, ["---"] * len(header), *rows):
            print(f"| {' | '.join(cells)} |")
    scores = comparison.scores
    coverage = scores["coverage"][(scores["chlorophyll"] == "optical") & (scores["spectrum"] == "measured")]
    print(f"\nEach target's intervals hold {np.nanmin(coverage):.0f} to {np.nanmax(coverage):.0f} %.")


def count_unfamiliar(plumes, others):
    bands_nm = tuple(METHODS["pigments"]["default"].bands(others.spectra))
    found = pigments.train(plumes, options=pigments.Options(bands_nm=bands_nm)).predict(others.spectra)
    unfamiliar = found.unfamiliar[np.isfinite(found["tchla"])]
    print(f"\n{len(unfamiliar)} of {len(others)} have a result; {unfamiliar.sum()} are unfamiliar.")


def splits(plumes):
    samples = read_samples(DATA / "nomad_absorption_hplc.csv", pigments=False)
    regional, truth = (
        pigments.train(plumes).reconstruction,
        samples.spectra("aph").at(np.array([443.0]))[:, 0],
    )
    print("\n## a_ph(443) of NOMAD, from its a_t-w and a_p\n")
    for quantity in ("anw", "ap"):
        spectra = samples.spectra(quantity)
        usable = np.isfinite(spectra.values).all(axis=1) & (truth > 0)
        for method in ("stacked", "stacked-refit"):
            found = split(spectra.take(usable), method, regional).aph.at(np.array([443.0]))[:, 0]
            mapd = 100 * np.nanmedian(np.abs(found / truth[usable] - 1))
            solved = f"{np.isfinite(found).sum()} of {usable.sum()} solved"
            print(f"| {quantity} | {method} | {solved} | MAPD {mapd:.1f} % |")


if __name__ == "__main__":
    plumes = pigments.read_match_ups(DATA / "plumes_blooms_aph_hplc.csv")
    nomad = pigments.read_match_ups(DATA / "nomad_absorption_hplc.csv")
    others = nomad.take(~np.char.startswith(nomad.cruises, "pb"))
    show("Plumes and Blooms, pigments", pigments.compare(plumes, methods=["all"]))
    show("Plumes and Blooms, size classes", sizes.compare(plumes, methods=["all"]))
    for task in (pigments, sizes):
        show(
            f"Trained there, applied to {len(others)} rows of NOMAD's other regions",
            task.compare(plumes, against=others),
        )
    count_unfamiliar(plumes, others)
    show("NOMAD, size classes", sizes.compare(nomad, holdout="cruise"))
    splits(plumes)
