import itertools

import pytest

from photic.simulators.serving import TcpServer


@pytest.fixture
def make_meter():
    """Devices that count up, a line every few milliseconds, never repeating a number."""
    servers = []

    def make(period_s=0.005):
        numbers = itertools.count()

        def count(wire):
            while True:
                wire.send(b"%d\n" % next(numbers))
                wire.wait(period_s)

        servers.append(TcpServer(count).__enter__())
        return servers[-1]

    yield make
    for server in servers:
        server.__exit__()


@pytest.fixture
def meter(make_meter):
    return make_meter()


@pytest.fixture
def counter(meter):
    """The `instruments` table of a station with one such device."""
    return {"counter": {"address": meter.address}}
