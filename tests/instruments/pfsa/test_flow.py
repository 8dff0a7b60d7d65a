"""The pump's source, against the simulated pump."""

from contextlib import contextmanager

import pytest

from photic.daemon.sources import SourceFeed, probe
from photic.drivers.pump import PumpSettings
from photic.errors import DeviceError
from photic.instruments.pfsa.flow import Flow
from photic.simulators.pfsa.pump import SimulatedPump
from photic.simulators.serving import TcpServer
from tests.support import wait_until


@pytest.fixture
def pump():
    return SimulatedPump()


@pytest.fixture
def line(pump):
    with TcpServer(pump) as server:
        yield server


@contextmanager
def flowing(line, **settings):
    flow, records = Flow(PumpSettings(address=line.address, **settings)), []
    feed = SourceFeed(
        "pump", flow.source, None, lambda source, kind, payload: records.append((kind, payload))
    )
    feed.start()
    try:
        wait_until(lambda: any(kind == "pump" for kind, _ in records))
        yield flow, records
    finally:
        feed.stop()
        assert feed.join(30)


def test_continuous_flow_lasts_exactly_as_long_as_the_source(pump, line):
    with flowing(line, continuous=True, rpm=23.2) as (_, records):
        assert (pump.running, pump.rpm) == (True, 23.2)
        assert records[-1] == ("pump", {"running": True, "rpm": 23.2})
    assert not pump.running


def test_a_pump_left_running_is_stopped_on_connecting_but_not_by_a_probe(pump, line):
    pump.running = True
    assert probe("pump", Flow(PumpSettings(address=line.address)).source, None)[0]
    assert pump.running
    with flowing(line):
        assert not pump.running


def test_a_sequence_that_fails_stops_the_pump(pump, line):
    with flowing(line) as (flow, _):
        with pytest.raises(ZeroDivisionError), flow.pumping():
            assert pump.running
            raise ZeroDivisionError
        wait_until(lambda: not pump.running)


def test_a_power_cut_is_a_gap_spoils_the_sample_and_is_mended(pump, line):
    with flowing(line) as (flow, records), flow.pumping() as check:
        check()
        pump.running = False
        wait_until(lambda: pump.running)
        assert "gap" in [kind for kind, _ in records]
        with pytest.raises(DeviceError, match="cut short"):
            check()


@pytest.mark.parametrize("fault", ["unplugged", "stalled", "garbage"])
def test_a_pump_that_was_out_of_reach_when_its_sample_ended_is_stopped_on_its_return(pump, line, fault):
    with flowing(line) as (flow, records):
        with flow.pumping():
            line.fault = fault
            wait_until(lambda: records[-1][0] == "gap")
        line.fault = None
        wait_until(lambda: records[-1] == ("pump", {"running": False, "rpm": 50}))
        assert not pump.running


@pytest.mark.parametrize("continuous", [False, True])
def test_a_start_that_failed_leaves_the_pump_as_configured(pump, line, monkeypatch, continuous):
    monkeypatch.setattr("photic.instruments.pfsa.flow._OBEY_S", 0.1)
    with flowing(line, continuous=continuous) as (flow, records):
        line.fault = "unplugged"
        wait_until(lambda: records[-1][0] == "gap")
        with pytest.raises(DeviceError, match="did not start"):
            flow.switch(True)
        line.fault = None
        wait_until(lambda: records[-1][0] == "pump")
        assert pump.running == continuous
