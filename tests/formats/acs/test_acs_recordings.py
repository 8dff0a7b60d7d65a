import contextlib
import json
import random
import struct

import numpy as np
import pytest

from photic import acs
from photic.errors import PhoticError
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Casting

SN138 = "acs/sn138/20150809_075841.optaa_cspp"


def measured(recording, device, **options):
    return acs.read(recording, device=device, corrections="none", **options)


def at(table, tube, row, *wavelengths_nm):
    grid = table.schema[tube].axes[0].values
    return [table[tube][row, grid.index(nm)] for nm in wavelengths_nm]


def test_sn138_equals_oois_own_processing(real_data):
    table = measured(real_data / f"{SN138}.log", real_data / "acs/sn138/acs138_cspp_20140703.dev")
    ooi = json.loads((real_data / f"{SN138}.proc.json").read_text())
    assert (len(table), table["elapsed_ms"].tolist()) == (303, ooi["elapsed_run_time"])
    for ours, theirs in (("a", "apd"), ("c", "cpd"), ("t_internal", "internal_temp")):
        np.testing.assert_allclose(table[ours], ooi[theirs], rtol=0, atol=1e-6)
    assert table["t_external"][0] == pytest.approx(9.509916, abs=1e-6)
    assert table["time"][0] / 1e9 == pytest.approx(1439107121.495, abs=0.001)


def test_the_makers_text_export_gives_what_the_raw_log_gives(real_data):
    folder = real_data / "acs/sn138"
    raw, text = (
        measured(path, folder / "acs138_cspp_20140703.dev")
        for path in (real_data / f"{SN138}.log", folder / "ucspp_32213320_ACS_ACS.txt")
    )
    for name in ("a", "c", "elapsed_ms", "t_internal", "t_external"):
        np.testing.assert_array_equal(text[name], raw[name])
    assert np.abs(text["time"] - raw["time"]).max() < 2e6


def test_sn135_despite_its_false_registrations(real_data):
    folder = real_data / "acs/sn135"
    table = measured(folder / "20140411_173710.optaa1.log", folder / "CGINS-OPTAAD-00135__20130422.csv")
    assert (len(table), *table["elapsed_ms"][[0, -1]]) == (275, 10277, 78605)
    assert table["t_internal"][[0, -1]] == pytest.approx([15.0165, 15.0830], abs=1e-4)
    assert table["t_external"][[0, -1]] == pytest.approx([14.9129, 14.9465], abs=1e-4)
    assert at(table, "a", 0, 401.0, 570.7, 751.1) == pytest.approx([0.009667, 0.013515, -2.543756], abs=1e-6)
    assert at(table, "c", 274, 401.2, 572.4, 750.8) == pytest.approx(
        [0.443572, 0.294285, -2.342956], abs=1e-6
    )
    assert table["time"][0] == np.datetime64("2014-04-11T17:37:10", "ns").astype(int)
    assert table.flagged("in_air").all()


def test_sn141_from_the_deep_profiler(real_data):
    folder = real_data / "acs/sn141"
    table = measured(folder / "acs_archive.mpk", folder / "ATAPL-69943-00001__20130918.dev")
    assert (len(table), table["time"][0]) == (40, 1398878315_471493_000)
    assert [table["t_internal"][0], table["t_external"][0]] == pytest.approx([24.8313, 24.4394], abs=1e-4)
    assert at(table, "a", 0, 400.0, 568.8) == pytest.approx([0.085071, -0.618978], abs=1e-6)
    assert at(table, "c", 0, 401.2, 571.7) == pytest.approx([0.914227, 0.238346], abs=1e-6)
    assert at(table, "a", 39, 400.0) + at(table, "c", 39, 401.2) == pytest.approx(
        [-1.120879, 0.921107], abs=1e-6
    )
    assert table.flagged("out_of_range").all()


def test_sn206_from_wetview(real_data):
    recording = real_data / "acs/sn206/3305-00113-00167-B.dat"
    table = measured(recording, real_data / "acs/sn206/acs206.dev")
    assert (len(table), table["elapsed_ms"][-1], table["t_internal"][0], table["t_external"][0]) == (
        480,
        119750,
        21.55,
        21.12,
    )
    assert at(table, "c", 0, 400.3, 743.5) + at(table, "a", 0, 399.1, 737.7) == pytest.approx(
        [-0.00795, -2.27269, -0.17881, -2.24929]
    )
    assert table.schema["time"].is_local_time and table.flagged("in_air").all()
    assert not table.flagged("warming_up").any()  # WETView counts from the start of the file.
    with pytest.raises(PhoticError, match="does not give tcal"):
        acs.read(recording)


def test_a_wap_extract_has_five_trailing_columns_and_no_time(real_data, tmp_path):
    wetview, device = real_data / "acs/sn206/3305-00113-00167-B.dat", real_data / "acs/sn206/acs206.dev"
    lines = wetview.read_text().splitlines()
    rows = ["\t".join(line.split("\t")[: 1 + 2 * 86 + 5]) for line in lines[100:]]
    (extract := tmp_path / "archive_21_ACS.001").write_text("\n".join(["WAP", *lines[1:100], *rows]))
    ours, theirs = measured(extract, device), measured(wetview, device)
    for name in ("a", "c", "elapsed_ms", "t_internal", "t_external"):
        np.testing.assert_array_equal(ours[name], theirs[name])
    assert np.isnat(ours.to_xarray()["time"]).all()


START_S = 1_700_000_000
METER = Meter(Casting())
PACKETS = [row.tobytes() for row in METER.packets(np.arange(20) / 4)]


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "acs.dev").write_text(METER.device_file())
    (tmp_path / "plain").write_bytes(b"".join(PACKETS))
    return measured(tmp_path / "plain", tmp_path / "acs.dev", start="2023-11-14T22:13:20Z")


def stamp(number):
    return struct.pack(">d", START_S + number / 4)


def inlinino_csv(table):
    a_nm, c_nm = (" ".join(map(str, nm)) for nm in METER.wavelengths_nm)
    lines = [
        "time,acs_timestamp,c,a,T_int,T_ext,flag_outside_calibration_range",
        f"yyyy/mm/dd HH:MM:SS.fff,ms,1/m\tlambda={c_nm},1/m\tlambda={a_nm},deg_C,deg_C,bool",
    ]
    for n in range(len(table)):
        c, a = ("[ " + "  ".join(map(str, table[tube][n])) + "]" for tube in "ca")
        cells = (table["elapsed_ms"][n], c, a, table["t_internal"][n], table["t_external"][n], False)
        lines.append(f"2023/11/14 22:13:{20 + n / 4:06.3f}," + ",".join(map(str, cells)))
    return "\r\n".join(lines).encode()


def compass_dat(table):
    labels = [f"{tube}{nm}" for tube, own in zip("ca", METER.wavelengths_nm[::-1], strict=True) for nm in own]
    lines = ["Compass 2.1\t11/14/2023\t10:13:20 PM", METER.device_file(), "1\t; acquisition binsize"]
    lines.append("\t".join(["Time(ms)", *labels, "iTemp(C)", "Diag", "Pressure", "eTemp(C)"]))
    for n in range(len(table)):
        cells = (
            table["elapsed_ms"][n],
            *table["c"][n],
            *table["a"][n],
            table["t_internal"][n],
            0,
            0,
            table["t_external"][n],
        )
        lines.append("\t".join(map(str, cells)))
    return "\r\n".join(lines).encode()


def cspp(_):
    halves = [(n, half) for n, packet in enumerate(PACKETS) for half in (packet[:300], packet[300:])]
    chunks = (
        struct.pack(">cIHH", b"S", START_S + n // 4, n % 4 * 10_000, len(half)) + half for n, half in halves
    )
    return b"P3 2.11\r\n" + b"".join(chunks)


def mpk(_):
    microseconds = (b"\0", b"\xce\0\x03\xd0\x90", b"\xce\0\x07\xa1\x20", b"\xce\0\x0b\x71\xb0")
    return b"".join(
        b"\x93\xce"
        + (START_S + n // 4).to_bytes(4)
        + microseconds[n % 4]
        + b"\xda"
        + (len(p) - 9).to_bytes(2)
        + p[6:-3]
        for n, p in enumerate(PACKETS)
    )


WRITERS = {
    "inlinino": lambda _: b"".join(p[:-3] + stamp(n) + b"\0" for n, p in enumerate(PACKETS)),
    "inlinino with checksums": lambda _: b"".join(p + stamp(n) for n, p in enumerate(PACKETS)),
    "inlinino csv": inlinino_csv,
    "older inlinino csv": lambda table: inlinino_csv(table).replace(b"acs_timestamp", b"timestamp"),
    "compass": compass_dat,
    "cspp": cspp,
    "mpk": mpk,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_format_gives_the_plain_bytes_result_and_survives_damage(tmp_path, plain, writer):
    content, path = WRITERS[writer](plain), tmp_path / "recording"
    path.write_bytes(content)
    table = measured(path, tmp_path / "acs.dev", timezone="UTC")
    for name, values in plain.arrays.items():
        np.testing.assert_array_equal(table[name], values, err_msg=name)

    cut = len(content) * 3 // 4
    path.write_bytes(content[:cut] + content[cut + 100 :])
    assert 18 <= len(measured(path, tmp_path / "acs.dev")) <= 20
    rng = random.Random(0)
    for _ in range(12):
        damaged = bytearray(content[: rng.randrange(1, 2 * len(content))])
        for _ in range(8):
            damaged[rng.randrange(len(damaged))] = rng.choice(b"\t\n,9e\xff")
        path.write_bytes(damaged)
        with contextlib.suppress(PhoticError):
            assert len(measured(path, tmp_path / "acs.dev")) <= 20


def test_times_come_from_names_and_are_never_made_up(tmp_path, plain):
    device = tmp_path / "acs.dev"
    assert np.isnat(measured(tmp_path / "plain", device).to_xarray()["time"]).all()
    named = (tmp_path / "plain").rename(tmp_path / "acs901_20231114231320.bin")
    assert measured(named, device).schema["time"].is_local_time
    assert measured(named, device, timezone="Europe/Paris")["time"][0] == plain["time"][0]
    assert measured(named, device, timezone="Europe/Paris", name_time="end")["time"][-1] == plain["time"][0]
