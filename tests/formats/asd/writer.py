"""Write ASD files for tests, field by field, with none of the reader's code."""

import struct
from datetime import datetime, timedelta

import numpy as np

NOON = datetime(2024, 7, 15, 12, 0, 0)  # noqa: DTZ001
FULL_RANGE_NM = np.arange(350.0, 2501)


def asd_bytes(
    values,
    reference=None,
    *,
    version=7,
    data_type=0,
    value_type="<f8",
    is_taken=True,
    description=b"",
    first_nm=350,
    joins_nm=(1000, 1800),
    saved=NOON,
    utc_offset_h=2,
    white_age_s=60,
    integration_ms=34,
    gains=(200, 300),
    gps=(0, 0, 0),
    alarms=0,
    comment=b"",
    is_summer=0,
):
    header = bytearray(484)
    header[:3] = b"ASD" if version == 1 else b"as%d" % version
    header[3 : 3 + len(comment)] = comment
    white = saved - timedelta(seconds=white_age_s)
    white_utc_s = int((white - datetime(1970, 1, 1)).total_seconds() - 3600 * utc_offset_h)  # noqa: DTZ001
    clock = (saved.second, saved.minute, saved.hour, saved.day, saved.month - 1, saved.year - 1900)
    fields = {
        160: ("9h", *clock, 0, 0, is_summer),
        181: ("BiBi", 1, white_utc_s, data_type, white_utc_s),
        191: ("ffB", first_nm, 1, ["<f4", "<i2", "<f8"].index(value_type)),
        204: ("H", len(values)),
        350: ("3d", *gps),
        390: ("I", integration_ms),
        398: ("HH", 1, 16000),
        422: ("B", alarms),
        436: ("HH", *gains),
        444: ("ff", *joins_nm),
    }
    for offset, (layout, *numbers) in fields.items():
        struct.pack_into(f"<{layout}", header, offset, *numbers)
    content = bytes(header) + np.asarray(values, value_type).tobytes()
    if version == 1:
        return content
    is_taken = is_taken and reference is not None
    days = (white - datetime(1899, 12, 30)) / timedelta(days=1) * is_taken  # noqa: DTZ001
    block = struct.pack("<hddH", -int(is_taken), days, 0, len(description)) + description
    content += (
        block + np.asarray(np.zeros(len(values)) if reference is None else reference, value_type).tobytes()
    )
    return content + bytes({6: 46, 7: 55, 8: 212}.get(version, 0))


def save(path, values, reference=None, **options):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(asd_bytes(values, reference, **options))
    return path


def flat(level, channels=2151):
    return np.full(channels, float(level))
