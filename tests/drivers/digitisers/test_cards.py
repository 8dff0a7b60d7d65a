"""Both drivers pass the same tests, each against its simulator on loopback."""

import random
import time
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

from photic.drivers.digitisers import base
from photic.drivers.digitisers.base import Digitiser, Overflow
from photic.drivers.digitisers.cards import NiCardSettings, ScpiCardSettings, open_digitiser
from photic.errors import DeviceError, PhoticError
from photic.settings import validate
from photic.simulators.pfsa.head import Head, Setup
from photic.simulators.pfsa.kinds import concentrations
from photic.simulators.pfsa.ni_card import SimulatedNiCard
from photic.simulators.pfsa.sampler import Replay, Sampler
from photic.simulators.pfsa.scpi_card import SimulatedScpiCard
from photic.simulators.serving import TcpServer
from tests.support import wait_until

COUNTS = np.random.default_rng(0).integers(-32768, 32768, (7001, 5)).astype(np.int16)
COUNTS[::3] = 0x0A0A  # Newline bytes.
COUNTS[1] = 12768


@dataclass
class Served:
    settings: ScpiCardSettings | NiCardSettings
    server: TcpServer | SimulatedNiCard
    sampler: Sampler


@contextmanager
def serve(driver, signal=None, card=None, **settings):
    sampler = Sampler(signal or Replay(COUNTS), buffer_s=60)
    settings = {"block_s": 0.005, **settings}
    if driver == "scpi":
        with TcpServer(SimulatedScpiCard(sampler, **card or {})) as server:
            yield Served(ScpiCardSettings(address=server.visa_address, **settings), server, sampler)
    else:
        with SimulatedNiCard(sampler, **card or {}) as server:
            settings = {"channels": "Dev1/ai0:4", "buffer_s": 60, **settings}
            yield Served(NiCardSettings(address=server.address, **settings), server, sampler)


@pytest.fixture(params=["scpi", "ni"])
def driver(request):
    return request.param


def read_frames(card, count):
    blocks = [card.read()]
    while len(blocks) * len(blocks[0]) < count:
        blocks.append(card.read())
    assert all(block.dtype == np.int16 and block.flags.c_contiguous for block in blocks)
    return np.concatenate(blocks)[:count]


def test_every_count_arrives_in_order_though_blocks_hold_newlines(driver):
    with serve(driver) as served:
        with open_digitiser(served.settings) as card:
            np.testing.assert_array_equal(read_frames(card, 2 * len(COUNTS)), np.vstack([COUNTS, COUNTS]))
            assert "simulator" in card.identity
        wait_until(lambda: not served.sampler.is_running)


def test_a_block_need_not_end_with_a_newline():
    with serve("scpi", card={"block_end": b""}) as served, open_digitiser(served.settings) as card:
        np.testing.assert_array_equal(read_frames(card, len(COUNTS)), COUNTS)


def test_the_rate_is_the_one_that_the_card_reports(driver):
    with serve(driver, rate_hz=123_456) as served, open_digitiser(served.settings) as card:
        assert card.rate_hz == pytest.approx(84e6 / 680)


@pytest.mark.parametrize(
    ("driver", "settings"),
    [("scpi", {}), ("scpi", {"range_v": 5}), ("scpi", {"polarity": "unipolar"}), ("ni", {"range_v": 5})],
)
def test_counts_scale_to_the_volts_at_the_inputs(driver, settings):
    with serve(driver, **settings) as served, open_digitiser(served.settings) as card:
        volts = card.read() * card.volts_per_count + card.offset_v
    np.testing.assert_allclose(volts[1], 3.896, atol=1e-3)


def test_a_twelve_bit_card_loses_its_low_bits_and_clips_lower():
    with serve("scpi", card={"model": "U2331A"}) as served, open_digitiser(served.settings) as card:
        np.testing.assert_array_equal(read_frames(card, 500), COUNTS[:500] // 16 * 16)
        assert (card.clip_high, card.count_step) == (32752, 16)


def test_channels_keep_their_roles_when_the_card_sorts_its_scan():
    with serve("scpi", channels=(105, 101, 102, 104, 103)) as served, open_digitiser(served.settings) as card:
        np.testing.assert_array_equal(read_frames(card, 500), COUNTS[:500, [4, 0, 1, 3, 2]])
        np.testing.assert_allclose(card.skew_samples, [0.8, 0, 0.2, 0.6, 0.4])


@pytest.mark.parametrize(
    ("driver", "options", "step"), [("scpi", {}, 0.2), ("ni", {}, 0), ("ni", {"is_multiplexed": True}, 0.125)]
)
def test_the_reported_skew_is_the_one_in_the_signal(driver, options, step):
    """The signal is made beforehand, so that the driver's deadline never waits on the simulated optics."""
    setup = Setup(skew_samples=tuple(np.arange(5) * step))
    signal = Replay(Head(lambda _: concentrations(["PS 2 um"], 10_000), setup).read(40_000))
    asked = []
    signal.sample_at = lambda rate_hz, skew_samples: asked.append([rate_hz, *skew_samples])
    with serve(driver, signal, options) as served, open_digitiser(served.settings) as card:
        counts = read_frames(card, 40_000)[:, :4].astype(float)
    np.testing.assert_allclose(asked, [[setup.rate_hz, *setup.skew_samples]])
    # A channel sampled later by d is, to first order, the first channel plus d times its slope.
    first = counts[:, 0] - counts[:, 0].mean()
    terms = np.column_stack([first, np.gradient(first), np.ones(len(first))])
    height, slope, _ = np.linalg.lstsq(terms, counts)[0]
    np.testing.assert_allclose(card.skew_samples, np.arange(5) * step)
    np.testing.assert_allclose(slope / height, card.skew_samples[:4], atol=0.04)


def test_an_overflow_is_counted_and_reading_goes_on(driver):
    with serve(driver) as served, open_digitiser(served.settings) as card:
        card.read()
        served.sampler.overflow()
        with pytest.raises(Overflow) as overflow:
            card.read()
        block = card.read()
        assert card.position == 2 * len(block) + overflow.value.lost_frames
        first = served.sampler.signal.position - len(block)
    np.testing.assert_array_equal(block, COUNTS.take(range(first, first + len(block)), axis=0, mode="wrap"))


def test_an_overflow_past_two_to_the_32_frames_keeps_the_count_right(driver, monkeypatch):
    asleep_s, monotonic = 3 * 86400, time.monotonic
    with serve(driver) as served, open_digitiser(served.settings) as card:
        card.read()
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + asleep_s)
        with pytest.raises(Overflow) as overflow:
            card.read()
        card.read()
    assert overflow.value.lost_frames / card.rate_hz == pytest.approx(asleep_s, abs=5)
    assert card.position > 2**32
    assert card.position == pytest.approx(served.sampler.signal.position, abs=card.rate_hz)


class DriftingCard(Digitiser):
    """Keeps the time itself: its crystal is off, and its blocks arrive up to 20 ms late."""

    identity, rate_hz = "card", 200_000.0

    def __init__(self, clock_error):
        self.now_s = self.sampled_s = 0.0
        self.has_overflowed = False
        self._block = np.broadcast_to(np.int16(0), (200_000, 5))
        self._block_s = 1 + clock_error
        self._random = random.Random(0)

    def monotonic(self):
        return self.now_s

    def _start(self):
        self.sampled_s, self.has_overflowed = self.now_s, False

    def stop(self):
        pass

    def _read_block(self):
        if self.has_overflowed:
            return None
        self.sampled_s += self._block_s
        self.now_s = max(self.now_s, self.sampled_s + self._random.uniform(0, 0.02))
        return self._block


@pytest.mark.parametrize("clock_error", [-1e-4, 1e-4])
def test_times_stay_right_after_days_on_a_crystal_that_is_off(clock_error, monkeypatch):
    card = DriftingCard(clock_error)
    monkeypatch.setattr(base, "time", card)
    card.start()
    for _ in range(2 * 86400):
        card.read()
    card.now_s += 3  # A backlog: the next block is two seconds old.
    card.read()
    assert card.age_s == pytest.approx(card.now_s - card.sampled_s, abs=0.01)
    card.has_overflowed = True
    with pytest.raises(Overflow) as overflow:
        card.read()
    assert overflow.value.lost_frames == pytest.approx(2 * card.rate_hz, rel=0.02)


@pytest.mark.parametrize("fault", ["unplugged", "stalled", "garbage"])
def test_a_fault_raises_and_the_card_opens_again_once_mended(driver, fault):
    with serve(driver) as served:
        with pytest.raises(DeviceError) as raised, open_digitiser(served.settings) as card:
            card.read()
            served.server.fault = fault
            card.read()
        assert not isinstance(raised.value, Overflow)
        assert "\n" not in str(raised.value)
        served.server.fault = None
        with open_digitiser(served.settings) as card:
            assert card.read().shape == (1000, 5)


def test_a_card_that_answers_but_does_not_sample_raises(driver):
    with serve(driver) as served, open_digitiser(served.settings) as card:
        card.read()
        served.sampler.stop()
        with pytest.raises(DeviceError, match=r"stopped sampling|not yet been acquired"):
            card.read()


def test_a_card_that_shares_its_stated_rate_among_the_channels_is_refused(monkeypatch):
    start = Sampler.start
    monkeypatch.setattr(Sampler, "start", lambda sampler, rate_hz, skew: start(sampler, rate_hz / 5, skew))
    with (
        serve("scpi") as served,
        open_digitiser(served.settings) as card,
        pytest.raises(DeviceError, match="reports 200000 Hz, but samples more slowly"),
    ):
        read_frames(card, 1_000_000)


def test_a_vanished_server_is_named(driver):
    with serve(driver) as served:
        pass
    with pytest.raises(DeviceError, match=r"127\.0\.0\.1"), open_digitiser(served.settings):
        pass


@pytest.mark.parametrize(
    ("driver", "options", "message"),
    [
        ("scpi", {"range_v": 3}, "refused its settings.*out of range"),
        ("scpi", {"card": {"model": "U2542A"}}, "not a U2300A-series card"),
        ("ni", {"channels": "Dev2/ai0:4"}, "identifier is invalid"),
        ("ni", {"channels": "Dev1/ai0:3"}, "is 4 inputs. Give five"),
    ],
)
def test_settings_that_the_card_cannot_meet_are_explained(driver, options, message):
    with serve(driver, **options) as served, pytest.raises(DeviceError, match=message):
        open_digitiser(served.settings).__enter__()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"channels": [101, 101, 102, 103, 104]}, "five different inputs"),
        ({"rate_hz": 2e7, "block_s": 1}, "Shorten block_s"),
        ({"channel_delay_s": 1e-5}, "one sampling period"),
    ],
)
def test_impossible_settings_are_refused(given, message):
    with pytest.raises(PhoticError, match=message):
        validate(ScpiCardSettings, {"address": "unused", **given}, where="station.toml")
