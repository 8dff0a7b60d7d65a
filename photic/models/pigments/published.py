"""Pigments and size classes without a trained model."""

from dataclasses import dataclass

import numpy as np

from photic.errors import PhoticError, check_choice
from photic.models.pigments import laws, optics
from photic.models.pigments.choices import ChlorophyllSource, Task, ThreeComponentSource
from photic.models.pigments.estimates import Estimates, Flag, explain_absence, input_flags, raise_flag
from photic.models.pigments.hplc import PIGMENTS, SIZES
from photic.models.pigments.spectra import QUANTITY_NAMES, VISIBLE_NM, Spectra
from photic.models.pigments.split import Reconstruction


@dataclass(frozen=True)
class Published:
    task: Task = "pigments"
    chlorophyll: ChlorophyllSource | tuple[float, float] = "auto"
    """A named source, or A and B of a line-height law."""
    three_component: ThreeComponentSource = "brewin2010"

    accepts_chlorophyll = True

    def __post_init__(self) -> None:
        check_choice("task", self.task, Task)
        check_choice("three_component", self.three_component, ThreeComponentSource)
        if isinstance(self.chlorophyll, str):
            check_choice("chlorophyll", self.chlorophyll, ChlorophyllSource)

    @property
    def names(self) -> list[str]:
        return list(PIGMENTS if self.task == "pigments" else SIZES)

    def _source(self, spectra: Spectra) -> str | tuple[float, float]:
        """Each kind of spectrum gets the coefficients that were fitted on its kind."""
        if self.chlorophyll != "auto":
            return self.chlorophyll
        if spectra.quantity == "aph" and spectra.covers(VISIBLE_NM):
            return "gaussian"
        has_line = spectra.covers(optics.LINE_NM[:2])
        return "bricaud1995" if spectra.quantity == "aph" and not has_line else "boss2013"

    def _needed_nm(self, spectra: Spectra) -> np.ndarray:
        source = self._source(spectra)
        allowed: tuple[str, ...]
        if source == "gaussian":
            allowed, needed_nm = ("aph", "ap"), optics.gaussian_grid(spectra)
        elif source == "bricaud1995":
            allowed, needed_nm = ("aph",), optics.RED_PEAK_NM
        else:
            allowed, needed_nm = (spectra.quantity,), optics.line_bands(spectra)
        if spectra.quantity not in allowed:
            raise PhoticError(
                f"The {source} coefficients are not for {QUANTITY_NAMES[spectra.quantity]}. "
                "Use a line-height law, or split the spectra first."
            )
        spectra.require(needed_nm, "Chlorophyll by published coefficients", "Train a model on their bands.")
        return needed_nm

    def describe(self, spectra: Spectra, *, has_tchla: bool = False) -> str:
        chlorophyll = "HPLC" if has_tchla else self._describe_chlorophyll(spectra)
        if self.task == "sizes":
            rest = f"size classes by the three-component model ({self.three_component})"
        else:
            reads_bands = not has_tchla and self._source(spectra) == "gaussian"
            rest = "tchlb, tchlc, psc and ppc from their bands, " * reads_bands
            rest += "other pigments from chlorophyll alone"
        return f"published coefficients, on {spectra}: chlorophyll from {chlorophyll}; {rest}"

    def _describe_chlorophyll(self, spectra: Spectra) -> str:
        self._needed_nm(spectra)
        source = self._source(spectra)
        if source == "gaussian":
            return "the Gaussian band at 675 nm"
        if source == "bricaud1995":
            return "a_ph(670) by bricaud1995"
        scale, exponent = self._line_law(source)
        name = f" ({source})" if isinstance(source, str) else ""
        return f"{scale:.5g} * line height^{exponent:g}{name}, not unsmoothed"

    @staticmethod
    def _line_law(source: str | tuple[float, float]) -> tuple[float, float]:
        return laws.LINE_HEIGHT_LAWS[source] if isinstance(source, str) else source

    def _from_optics(self, spectra: Spectra, flags: np.ndarray) -> dict[str, np.ndarray]:
        source = self._source(spectra)
        if source == "gaussian":
            return _from_gaussian_bands(spectra)
        if source == "bricaud1995":
            scale, exponent = (np.interp(670, laws.bricaud_1995()[0], row) for row in laws.bricaud_1995()[1:])
            return {"tchla": laws.power_law(optics.red_peak(spectra.unsmoothed()) / scale, (1, 1 / exponent))}
        raise_flag(flags, not spectra.covers(optics.LINE_NM), Flag.ASSUMED_ZERO_AT_715)
        return {"tchla": Reconstruction(np.array(self._line_law(source))).chlorophyll(spectra)}

    def predict(self, spectra: Spectra, tchla: np.ndarray | None = None) -> Estimates:
        if tchla is None:
            flags = input_flags(spectra, self._needed_nm(spectra))
            known = self._from_optics(spectra, flags)
        else:
            flags, known = np.zeros(len(spectra), "u2"), {"tchla": tchla}
        tchla = np.where(known["tchla"] > 0, known["tchla"], np.nan)
        if self.task == "sizes":
            values = laws.three_component(tchla, laws.THREE_COMPONENT[self.three_component])
        else:
            from_laws = {name: laws.power_law(tchla, law) for name, law in laws.CHLOROPHYLL_LAWS.items()}
            values = np.column_stack(list({**from_laws, **known}.values()))
        values[np.isnan(tchla)] = np.nan
        raise_flag(flags, True, Flag.PUBLISHED_COEFFICIENTS)
        explain_absence(flags, np.isnan(tchla), Flag.NO_SIGNAL)
        lowest, highest = laws.PUBLISHED_RANGE_MG_M3
        no_interval = np.full_like(values, np.nan)
        is_familiar = (tchla >= lowest) & (tchla <= highest)
        return Estimates(self.names, values, no_interval, no_interval, ~is_familiar, flags)


def _from_gaussian_bands(spectra: Spectra) -> dict[str, np.ndarray]:
    amplitudes = optics.decompose(spectra).amplitudes
    amplitudes[optics.line_height(spectra) <= 0] = np.nan  # Gaussians would fit even a flat spectrum.
    return {
        name: laws.power_law(amplitudes[:, optics.GAUSSIAN_PEAKS_NM.index(laws.GAUSSIAN_BAND_NM[name])], law)
        for name, law in laws.GAUSSIAN_LAWS.items()
    }
