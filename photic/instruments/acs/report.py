"""What a file job did, and what its user should know."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from photic.formats.table import Table
from photic.instruments.acs.inputs import Recordings
from photic.pipelines.acs import flags
from photic.pipelines.acs.chain import Chain
from photic.pipelines.acs.streams import corrections_in

_MOST_FILE_NOTES = 10
ADVICE = {
    "in_air": "were measured in air, with empty tubes: their red end reads far below zero",
    "warming_up": "came while the meter was warming up: they fail, and stay out of bins",
    "not_finite": "have a channel without a value: they fail, and stay out of bins",
    "outside_temperature_bins": "are outside the calibrated internal temperatures, and use the end bin",
    "no_ctd": "have no CTD sample near them",
    "no_position": "have no position",
    "meter_temperature": "take their temperature from the meter's thermistor. Give --ctd or --temperature",
    "no_salinity": "are not corrected for salinity, which is unknown. Give --ctd or --salinity",
    "time_uncertain": "follow a power cycle of unknown length, so their times are early",
    "valve_unknown": "came before the valve's first move, and count as total water",
}
_ROW_ADVICE = {
    "out_of_range": "fail the range test. In ordinary water, check the device file's date, and make blanks.",
    "valve_stuck": "lie at or before a filtered period that is missing or looked like total water. "
    "Check the valve, and that cycle_s and cycle_offset_s describe its cycle.",
    "no_particles": "scatter no more than filtered water: they fail, and give no pigments.",
    "no_reference": "have no filtered period near them, and no value.",
}


@dataclass
class Report:
    product: str
    rows: int = 0
    spectra: int = 0
    damaged: int = 0
    """Packets, or rows of a text recording, that were dropped."""
    flagged: Counter[str] = field(default_factory=Counter)
    """How many spectra carry each flag."""
    corrections: list[str] = field(default_factory=list)
    """Each combination that ran on some row."""
    notes: list[str] = field(default_factory=list)
    _retrieval: str = field(default="", repr=False)
    _row_flags: Counter[str] = field(default_factory=Counter, repr=False)

    def add(self, table: Table) -> None:
        """Take note of any of the chain's tables."""
        if table.schema.name == "spectra":
            self.spectra += len(table)
            self.flagged.update(_count_flags(table["flags"]))
        if table.schema.name == self.product:
            self.rows += len(table)
            self._row_flags.update(_count_flags(table["flags"]))
            self._retrieval = table.schema.attrs.get("retrieval", "")
            if "corrections" in table.schema:
                self.corrections = list(dict.fromkeys(self.corrections + corrections_in(table)))

    def finish(self, chain: Chain, source: Recordings) -> None:
        self.damaged, time = source.damaged, source.time
        notes = list(dict.fromkeys(source.notes))
        self.notes += notes[:_MOST_FILE_NOTES]
        if len(notes) > _MOST_FILE_NOTES:
            self.notes.append(f"There are {len(notes) - _MOST_FILE_NOTES} more such remarks on the files.")
        if chain.settings.switching == "detect" and self.product in ("spectra", "bins"):
            self.notes.append(
                f"These {self.product} include the filtered water, unmarked: detect marks none. "
                "To have it flagged, give --switching schedule or --valve."
            )
        if self._retrieval:  # A CSV has nowhere to say it.
            self.notes.append(f"Used {self._retrieval}.")
        if chain.device.is_simulated:
            self.notes.append("These data are from a simulated meter.")
        if time is None:
            self.notes.append("The recording has no clock, so times are empty. Give --start.")
        elif time.is_local_time:
            self.notes.append("Times are the recording computer's local time. Give --timezone for UTC.")
        if "gap" in chain.settings.corrections:
            gap = chain.corrector.gap
            how = "" if gap.is_known else ", going by the wavelengths: the data do not show it"
            gap_nm = chain.device.wavelengths_nm[0, gap.index]
            self.notes.append(f"The filter gap follows channel {gap.index} ({gap_nm:g} nm){how}.")
        if source.power_cycles:
            self.notes.append(f"The meter's counter restarted {source.power_cycles} times.")
        self.notes += [
            f"{self.flagged[flag]:,} spectra {text}." for flag, text in ADVICE.items() if self.flagged[flag]
        ]
        self.notes += [
            f"{self._row_flags[flag]:,} rows {text}"
            for flag, text in _ROW_ADVICE.items()
            if self._row_flags[flag] > (self.flagged["in_air"] if flag == "out_of_range" else 0)
        ]

    def why_nothing(self) -> str:
        for flag in ("in_air", "warming_up", "not_finite"):
            if 2 * self.flagged[flag] > self.spectra:
                share = f"{self.flagged[flag]:,} of {self.spectra:,} spectra"
                return f"There are no {self.product} to write: {share} {ADVICE[flag]}."
        if self.product.startswith("profile"):
            return "No cast was found. A cast needs depths from --ctd, changing by min_cast_m (4 m) or more."
        return f"There are no {self.product} rows. Check the times of the filtered periods."


def _count_flags(marks: np.ndarray) -> dict[str, int]:
    present = int(np.bitwise_or.reduce(marks))
    return {
        name: int(np.count_nonzero(marks & (1 << bit)))
        for bit, name in enumerate(flags.NAMES)
        if present >> bit & 1
    }
