"""Speed of the ASD commands. Set PHOTIC_REAL_DATA to the folder of real measurements.

The peers are SpecDAL 0.2.1 (pip install specdal), pandas and scikit-learn.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from timing import compare

from photic import asd
from photic.calibration.asd.bands import wetland_bands
from photic.formats.asd.library import read_library

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import REAL_DATA

DATA = REAL_DATA / "asd"
FILES = 10_000
SPECDAL_TO_HDF5 = """
import pathlib, sys, h5py, specdal
paths = sorted(pathlib.Path(sys.argv[1]).iterdir())
spectra = [specdal.Spectrum(name=path.name, filepath=str(path)) for path in paths]
with h5py.File(sys.argv[2], "w") as file:
    file["reflectance"] = [spectrum.measurement.to_numpy() for spectrum in spectra]
"""


def copy_campaign(folder):
    """Copies of real files from three instruments, in runs as a campaign has them."""
    originals = [
        *sorted(DATA.glob("gps/*.asd")),
        *sorted(DATA.glob("vendor_pairs/ribb*.asd")),
        DATA / "files/soil.asd",
    ]
    paths = [folder / f"leaf{number:05}.asd" for number in range(FILES)]
    for number, path in enumerate(paths):
        shutil.copyfile(originals[number // 40 % len(originals)], path)
    return paths


def against_specdal(paths):
    from specdal import Collection, Spectrum
    from specdal.reader import read

    def reading():
        return [read(str(path), read_data=True, read_metadata=True) for path in paths]

    def processing():
        spectra = [Spectrum(name=path.name, filepath=str(path)) for path in paths]
        return Collection(name="all", spectra=spectra).data

    def our_reading():
        return [asd.read_spectrum(path) for path in paths]

    ours, count = asd.process(paths, splice="none").table["reflectance"], len(paths)
    np.testing.assert_allclose(ours[0], processing().to_numpy()[:, 0])
    compare("Read .asd files", our_reading, "SpecDAL", reading, count, "files", 3)
    job = "Files to one table of reflectance"
    compare(job, lambda: asd.process(paths), "SpecDAL", processing, count, "files", 2)


def plot_against_specdal(paths, picture):
    from matplotlib.figure import Figure
    from specdal import Collection, Spectrum

    def theirs():
        spectra, drawing = [Spectrum(name=path.name, filepath=str(path)) for path in paths], Figure((10, 5))
        Collection(name="all", spectra=spectra).plot(ax=drawing.subplots(), legend=False)
        drawing.savefig(picture, dpi=130)

    compare(
        "Files to a picture",
        lambda: asd.process(paths, plot=picture),
        "SpecDAL",
        theirs,
        len(paths),
        "files",
        2,
    )


def rrs_against_pandas():
    import pandas as pd

    stations = DATA / "water/triplets"

    def their_rrs(folder):
        roles = pd.read_csv(next(folder.glob("P*.txt")), sep=r"\s+", names=["group", "role", "file"])
        plaque, sky, water = (
            np.mean([pd.read_csv(folder / name, sep="\t", skiprows=33).iloc[:, 1] for name in files], axis=0)
            for _, files in roles.groupby("role")["file"]
        )
        return (water - 0.028 * sky) / (np.pi * plaque / 0.1)

    def theirs():
        return [their_rrs(folder) for folder in sorted(stations.iterdir())]

    def ours():
        return asd.rrs(stations, panel=0.1).table["rrs"]

    np.testing.assert_allclose(ours(), theirs())
    compare("Rrs from water, sky and plaque", ours, "a pandas script", theirs, len(ours()), "stations")


def against_pandas():
    import pandas as pd

    exports = sorted(DATA.glob("water/triplets/*/Spec*.txt"))
    compare(
        "Read ViewSpec exports",
        lambda: [asd.read_spectrum(path) for path in exports],
        "pandas, told to skip the description",
        lambda: [pd.read_csv(path, sep="\t", skiprows=33) for path in exports],
        len(exports),
        "files",
    )


def command_against_specdal(job, folder, output, repeats):
    def python(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    ours = python("-m", "photic", "asd", "process", folder, "-o", output)
    theirs = python("-c", SPECDAL_TO_HDF5, folder, output.with_stem("peer"))
    compare(job, ours, "a SpecDAL script", theirs, len(list(folder.iterdir())), "files", repeats)


def against_scikit_learn(size=3000):
    """Both choose 8 of 48 bands by PCA within each of 50 folds, and score a discriminant on them."""
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import RepeatedStratifiedKFold
    from sklearn.neighbors import NearestNeighbors

    real = read_library(DATA / "vegetation" / "parthenium_weed_data.csv", "reflectance")
    generator = np.random.default_rng(0)
    drawn = real.take(generator.integers(len(real.names), size=size))
    spectra = drawn.spectra / 100 + generator.normal(0, 1e-3, drawn.spectra.shape)
    library = asd.Library("drawn", drawn.names, drawn.wavelengths_nm, spectra, drawn.labels)
    species = library.labels["species"]

    def theirs():
        features = spectra @ wetland_bands(48).matrix(library.wavelengths_nm)
        for kept, held in RepeatedStratifiedKFold(random_state=0).split(features, species):
            order = np.argsort(PCA(6).fit(features[kept]).components_ / features[kept].std(axis=0))
            bands = np.argsort(np.bincount(order[:, np.r_[:5, -5:0]].ravel(), minlength=48))[-8:]
            model = LinearDiscriminantAnalysis(priors=[0.25] * 4).fit(features[kept][:, bands], species[kept])
            model.predict(features[held][:, bands])

    def ours():
        asd.train(library, method="covariance")

    compare("Choose bands, score and train", ours, "scikit-learn", theirs, size, "spectra", 3)
    model = asd.train(library).classifier
    matrix = model.bands.matrix(library.wavelengths_nm)
    discriminant = LinearDiscriminantAnalysis(priors=[0.25] * 4).fit(spectra @ matrix, species)
    neighbours = NearestNeighbors(n_neighbors=1).fit(spectra[::3] @ matrix)

    def their_labels():
        features = spectra @ matrix
        return discriminant.predict_proba(features), neighbours.kneighbors(features)

    job = "Classify, and find the unfamiliar"
    compare(job, lambda: asd.classify(library, model=model), "scikit-learn", their_labels, size, "spectra")


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        many, few, output = Path(scratch, "campaign"), Path(scratch, "patch"), Path(scratch, "out.h5")
        for folder in (many, few):
            folder.mkdir()
        paths = copy_campaign(many)
        for path in paths[:30]:
            shutil.copy(path, few)
        against_specdal(paths[:1000])
        plot_against_specdal(paths[:300], output.with_suffix(".png"))
        command_against_specdal("`asd process`, 10,000 files to HDF5", many, output, 1)
        command_against_specdal("`asd process`, 30 files to HDF5", few, output, 2)
    against_pandas()
    rrs_against_pandas()
    against_scikit_learn()


if __name__ == "__main__":
    main()
