"""The peer of `photic core train`: its 36 candidates in scikit-learn on every core, the ridge untuned."""

import sys

import joblib
import numpy as np
import polars as pl
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from spectral.algorithms.continuum import remove_continuum
from threadpoolctl import threadpool_limits

BAND_STEP = 8
FOREST = RandomForestRegressor(500, max_features=1 / 3, min_samples_split=6, n_jobs=-1)
OTHERS = [
    SVR(C=1000),
    PLSRegression(10, scale=False),
    LinearRegression(),
    make_pipeline(PCA(10), LinearRegression()),
    make_pipeline(StandardScaler(), KernelRidge(0.01, kernel="rbf", gamma=2e-4)),
]


def train(table_path, target_name, output):
    table = pl.read_csv(table_path, infer_schema_length=None)
    names = [name for name in table.columns if name.isdecimal()]
    target, wavelengths_nm = table[target_name].to_numpy(), np.array(names, float)[::BAND_STEP]
    spectra = savgol_filter(table[names].to_numpy(), 11, 3)[:, ::BAND_STEP].copy()
    features = {"reflectance": spectra, "absorbance": -np.log10(spectra)}
    for name in list(features):
        features[f"{name}_d1"] = np.gradient(features[name], wavelengths_nm, axis=1)
        features[f"{name}_d2"] = np.gradient(features[f"{name}_d1"], wavelengths_nm, axis=1)
    features["continuum_removed"] = remove_continuum(spectra, wavelengths_nm)
    candidates = [(FOREST, "absorbance"), *((method, name) for name in features for method in OTHERS)]

    def error(method, name):
        return np.mean((cross_val_predict(method, features[name], target, cv=5) - target) ** 2)

    with threadpool_limits(1):
        errors = joblib.Parallel(-1, prefer="threads")(joblib.delayed(error)(*each) for each in candidates)
    best = [candidates[position] for position in np.argsort(errors)[:5]]
    joblib.dump([(clone(method).fit(features[name], target), name) for method, name in best], output)


if __name__ == "__main__":
    train(*sys.argv[1:])
