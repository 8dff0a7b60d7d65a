"""Run a few made-up packets through the chain, so that no kernel compiles while water flows."""

import numpy as np

from photic.calibration.acs.counts import Calibrator
from photic.formats.acs.device import Device
from photic.formats.acs.packets import Framer, wrap_packet
from photic.pipelines import pigments
from photic.pipelines.acs.chain import Chain
from photic.pipelines.acs.settings import Processing


def warm_up(settings: Processing, device: Device) -> None:
    body = b"\5\1" + device.serial.to_bytes(4) + b"\x80" * 19 + bytes([device.channels])
    packets = Framer().feed([wrap_packet(body + b"\x80" * 8 * device.channels)] * 4)
    chain = Chain(settings.model_copy(update={"switching": "none"}), device, {}, wanted=["bins"])
    rows = chain.meter(Calibrator(device)(packets), [])
    chain.push(rows | {"flags": np.zeros_like(rows["flags"])})
    chain.finish()
    if settings.switching != "none":
        flat = np.ones((1, len(chain.corrector.wavelengths_nm)), "f4")
        chain.corrector.remove_scattering(
            {"uncorrected_a": flat, "c": flat, "flags": rows["flags"][:1]}, True
        )
    pigments.warm_up()
