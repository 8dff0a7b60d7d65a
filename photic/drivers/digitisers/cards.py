"""The choice of card: its settings, and opening it. A card's library is imported only when it is used."""

import pkgutil
from contextlib import AbstractContextManager
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from photic.drivers.digitisers.base import CardSettings, Digitiser
from photic.dsp.pulse_names import CHANNEL_COUNT, CHANNELS


class ScpiCardSettings(CardSettings):
    """A multiplexed Keysight U2300A-series card."""

    driver: Literal["scpi"] = "scpi"
    address: str
    """Its VISA address, such as USB0::0x0957::0x1418::SERIAL::INSTR."""
    visa_library: str = "@py"
    """`@py` for pyvisa-py, or `@ivi` for an installed Keysight or NI VISA."""
    channels: tuple[int, ...] = (101, 102, 103, 104, 105)
    """The inputs wired to I1, I2, I3, I4 and F."""
    polarity: Literal["bipolar", "unipolar"] = "bipolar"
    channel_delay_s: float | None = Field(None, ge=0)
    """The time from one channel's sample to the next one's. By default, a fifth of the sampling period."""

    @field_validator("channels")
    @classmethod
    def _five_inputs(cls, channels: tuple[int, ...]) -> tuple[int, ...]:
        if not len(channels) == len(set(channels)) == CHANNEL_COUNT:
            raise ValueError(f"give five different inputs, for {', '.join(CHANNELS)}")
        return channels

    @model_validator(mode="after")
    def _scan_fits_period(self) -> Self:
        if (self.channel_delay_s or 0) * self.rate_hz * CHANNEL_COUNT > 1.001:
            raise ValueError("five times channel_delay_s must fit in one sampling period")
        return self


class NiCardSettings(CardSettings):
    """A card that NI-DAQmx drives."""

    driver: Literal["ni"] = "ni"
    channels: str
    """The inputs wired to I1, I2, I3, I4 and F, such as Dev1/ai0:4."""
    address: str | None = None
    """HOST:PORT of NI's gRPC Device Server. Leave it out for a card in this computer."""
    terminals: Literal["diff", "rse", "nrse", "pseudo_diff"] = "diff"
    buffer_s: float = Field(4, ge=1, le=60)
    """How long the host may fall behind before samples are lost."""


DigitiserSettings = Annotated[ScpiCardSettings | NiCardSettings, Field(discriminator="driver")]

_OPENERS = {
    "scpi": "photic.drivers.digitisers.scpi:open_scpi_card",
    "ni": "photic.drivers.digitisers.ni:open_ni_card",
}


def open_digitiser(settings: DigitiserSettings) -> AbstractContextManager[Digitiser]:
    """Set a card up and start it; it stops when the `with` block ends. Failures are `DeviceError`s."""
    return pkgutil.resolve_name(_OPENERS[settings.driver])(settings)
