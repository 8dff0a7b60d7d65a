"""The real drivers against the simulators, over pseudo-terminals and sockets."""

import tarfile
import threading
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import photic
from photic.daemon.sources import SourceFeed, probe
from photic.drivers.ship import LineReader
from photic.drivers.transport import open_link
from photic.drivers.valve import ValveSettings, set_valve
from photic.formats.seabass import read_seabass
from photic.instruments.acs.instrument import Acs, Lag
from photic.pipelines.acs.settings import AcsSettings
from photic.settings import validate
from photic.simulators.acs.bench import bench, underway_bench
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Casting, pure_water
from photic.simulators.serving import TcpServer, UdpServer
from tests.pipelines.acs.sea import run
from tests.station import running_station, stored
from tests.support import assert_tables_equal, wait_until


def test_the_demo_publishes_size_class_profiles(tmp_path):
    with (
        bench(tmp_path) as demo,
        running_station(tmp_path, {"acs": {**demo.settings, "simulated": True}}) as station,
    ):
        with station.subscribe("acs.profile_sizes") as messages:
            sizes = next(message for message in messages if message["depth"].max() > 18)
        assert sizes["depth"][np.nanargmax(sizes["micro"])] == pytest.approx(13, abs=2)
        assert station.instrument("acs")["losses"].get("damaged_packet", 0) <= 1
    profiles = stored(station.data, "acs.profiles")
    # The meter may speak before the first fix, and after the last. Those bins must say so.
    spectra = stored(station.data, "acs.spectra")
    is_after_fix = profiles["time"] >= spectra["time"][np.isfinite(spectra["latitude"])][0]
    has_position = np.isfinite(profiles["latitude"])
    in_cast = has_position[(profiles["cast"] == sizes["cast"][0]) & is_after_fix]
    assert in_cast.all() and len(in_cast) > 20
    assert (has_position | profiles.flagged("no_position")).all()
    photic.export(station.data, "acs.profiles", tmp_path / "casts.sb")
    assert read_seabass(tmp_path / "casts.sb").spectra("agp")[1].max() == pytest.approx(profiles["a"].max())
    with tarfile.open(tmp_path / "casts_associated.tgz") as archive:
        assert archive.getnames() == ["casts_uncorrected.sb", "acs.dev"]


def test_a_ship_underway_with_a_valve_a_blank_and_mishaps(tmp_path):
    quick = {
        "bin_s": 1,
        "cycle_s": 8,
        "filtered_s": 3,
        "settle_filtered_s": 0.6,
        "settle_total_s": 0.6,
        "warm_up_s": [0, 0],
    }
    with (
        underway_bench(tmp_path) as (ship, meter, relay),
        running_station(tmp_path, {"acs": {**ship.settings, **quick, "simulated": True}}) as station,
    ):
        with station.subscribe("acs.particulate") as messages:
            final = next(message for message in messages if (message["qc"] == 1).any())
        assert final["beam_attenuation"][final["qc"] == 1] == pytest.approx(0.32, abs=0.03)
        meter.spin_up_s = 0.5
        meter.mishaps.extend(["noise", "truncated", "noise", "flipped", "noise", "power_cycle"])
        wait_until(
            lambda: not meter.mishaps and station.instrument("acs")["losses"].get("damaged_packet", 0) >= 2
        )
        with pytest.raises(photic.PhoticError, match="The blank is rejected"):
            station.send("acs", "blank", "--seconds", "3", "--max-offset", "0.001")
        meter.meter = replace(meter.meter, scene=pure_water)
        station.send("acs", "valve", "filtered", "--seconds", "0.5")
        drift = station.send("acs", "blank", "3", "--temperature", "22")
        assert abs(drift["drift_c_440"]) < 0.003
    assert not relay.is_filtering
    assert "power_cycle" in stored(station.data, "acs.events")["event"]
    photic.reprocess(station.data, tmp_path / "again")
    for topic in ("acs.spectra", "acs.particulate", "acs.blanks"):
        assert_tables_equal(stored(tmp_path / "again", topic), stored(station.data, topic))


@contextmanager
def reading(settings, folder):
    records = []
    sources = Acs(validate(AcsSettings, settings, where="settings")).sources()
    feeds = {
        name: SourceFeed(name, source, folder, lambda *record: records.append(record))
        for name, source in sources.items()
    }
    for feed in feeds.values():
        feed.start()
    try:
        yield feeds, records
    finally:
        for feed in feeds.values():
            feed.stop()
        assert all(feed.join(10) for feed in feeds.values())


@pytest.mark.parametrize("fault", ["unplugged", "stalled", "garbage"])
def test_every_source_notices_a_fault_and_comes_back(tmp_path, fault):
    with underway_bench(tmp_path) as (ship, _, _):
        for name in ("tsg", "gps"):
            ship.settings[name]["max_gap_s"] = 1.5
        with reading(ship.settings, tmp_path) as (feeds, _):
            for state, next_fault in (("connected", fault), ("disconnected", None), ("connected", None)):
                wait_until(lambda state=state: {feed.state for feed in feeds.values()} == {state})
                for device in ship.devices.values():
                    device.fault = next_fault


def test_a_wrong_device_file_is_named_and_the_bytes_are_still_kept(tmp_path):
    with underway_bench(tmp_path) as (ship, _, _):
        (tmp_path / "acs.dev").write_text(Meter(pure_water, channels=80).device_file())
        source = Acs(validate(AcsSettings, ship.settings, where="settings")).sources()["meter"]
        answered, detail = probe("meter", source, tmp_path)
        assert not answered and "wrong device file" in detail and "80 wavelengths" in detail
        with reading(ship.settings, tmp_path) as (feeds, records):
            wait_until(lambda: sum(record[:2] == ("meter", "bytes") for record in records) > 4)
            assert "wrong device file" in feeds["meter"].detail


def test_the_tail_of_a_line_is_not_a_sample_but_a_bare_datagram_is():
    done = threading.Event()

    def mid_line(wire):
        wire.send(b"1.8054, 5.17\r\n21.80")
        wire.wait(0.05)
        wire.send(b"55, 5.18\r\n")
        done.wait(10)

    def bare(wire):
        wire.send(b"21.8055, 5.18")
        wire.wait(0.05)

    for server in (TcpServer(mid_line), UdpServer(bare)):
        with server, open_link(server.address) as link:
            reader = LineReader(link)
            assert wait_until(lambda reader=reader: reader.read(0.1).strip()) == b"21.8055, 5.18"
            done.set()


@pytest.mark.parametrize("inverted", [False, True])
def test_a_valve_on_a_control_line(inverted):
    settings = ValveSettings(address="loop://", line="rts", inverted=inverted)
    with open_link(
        settings.address
    ) as link:  # pyserial's loopback wires RTS to CTS; a pty has no such lines.
        for is_filtered in (True, False):
            set_valve(link, settings, is_filtered)
            assert link._port.cts == (is_filtered != inverted)


def test_the_lag_command_corrects_a_wrong_lag(tmp_path):
    meter, changes = Meter(Casting(), lag_s=3), {}
    (tmp_path / "acs.dev").write_text(meter.device_file())
    given = {"address": "unused", "device": tmp_path / "acs.dev", "ctd": {"address": "unused"}, "lag_s": 1}
    spectra = run(meter, np.arange(100, 400, 0.25), wanted=["spectra"], lag_s=1)["spectra"]
    session = SimpleNamespace(
        results=lambda *_: nullcontext(
            spectra.take(slice(row, row + 4)) for row in range(0, len(spectra), 4)
        ),
        phase=lambda _: None,
        update_settings=changes.update,
    )
    Acs(validate(AcsSettings, given, where="settings")).commands()["lag"].run(session, Lag(seconds=280))
    assert changes == {"lag_s": pytest.approx(3, abs=0.2)}


def test_every_real_meter_suits_every_stream_and_alert(real_data, tmp_path):
    for device in sorted((real_data / "acs").glob("*/*.dev")):
        given = {"address": "unused", "device": device, "switching": "detect", "tcal_c": 20}
        instrument = Acs(validate(AcsSettings, given, where="settings"))
        pipeline = Acs.pipeline_type(tmp_path)
        pipeline.configure(instrument.settings)
        schemas = {schema.name: schema for schema in pipeline.schemas()}
        for rule in {**instrument.alert_presets(), **instrument.health_alerts()}.values():
            column = schemas[rule["stream"]][rule["column"]]
            assert not column.axes or rule["element"] <= column.axes[0].values[-1]
