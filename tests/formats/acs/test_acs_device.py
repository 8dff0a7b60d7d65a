import contextlib
import random

import pytest

from photic.errors import PhoticError
from photic.formats.acs.device import parse_device, read_device
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Casting


@pytest.mark.parametrize(
    ("name", "serial", "channels", "bins", "tcal_c", "offsets", "date"),
    [
        ("dev/acs128.dev", 128, 82, 33, 17.8, [0.276546, -0.719337], "20121227"),
        ("dev/acs301_20180129.dev", 301, 82, 35, 17.9, [-1.658452, -0.924109], "20180129"),
        ("dev/ACS-00412_2023-05-10.dev", 412, 89, 35, 22.5, [0.970423, -0.043841], "20230510"),
        ("dev/ATAPL-69943-00006__20250624.dev", 204, 85, 34, 24.4, [0.687854, -1.235358], "20250624"),
        ("dev/ATOSU-58332-00007__20210210.dev", 223, 79, 35, 17.5, [-2.796805, -0.25287], "20210210"),
        ("dev/ACS140_ZERO.dev", 140, 83, 0, None, [0, 0], ""),
        ("sn135/CGINS-OPTAAD-00135__20130422.csv", 135, 85, 37, 21.2, [-0.215093, -0.606055], "20130422"),
    ],
)
def test_real_device_files(real_data, name, serial, channels, bins, tcal_c, offsets, date):
    device = read_device(real_data / "acs" / name)
    assert (device.serial, device.channels, len(device.bins_c)) == (0x53000000 + serial, channels, bins)
    assert (device.tcal_c, device.offsets[::-1, 0].tolist(), device.date) == (tcal_c, offsets, date)


def test_an_air_calibration_is_named(real_data):
    with pytest.raises(PhoticError, match="is an air calibration"):
        read_device(real_data / "acs/sn206/air04206.cal")


def test_a_spreadsheets_decimal_commas_and_empty_rows_change_nothing():
    text = Meter(Casting()).device_file()
    edited = parse_device("\t\t\n" + text.replace(".", ",").replace("\nC", "\n\t\nC"), "edited")
    assert (edited.id, edited.tcal_c) == (parse_device(text, "clean").id, 19)


def test_damaged_device_files_give_clear_errors():
    text, rng = Meter(Casting(), channels=44).device_file(), random.Random(0)
    with pytest.raises(PhoticError, match="line 30: not an ac-s device file: the file ends early"):
        parse_device("\n".join(text.split("\n")[:30]), "x")
    for _ in range(300):
        at = rng.randrange(500)
        with contextlib.suppress(PhoticError):
            damaged = (
                text[:at]
                + rng.choice(["", "\n", "-", "9e99", "nan", ";", "inf"])
                + text[at + rng.randrange(4) :]
            )
            assert parse_device(damaged, "x").channels <= 44
