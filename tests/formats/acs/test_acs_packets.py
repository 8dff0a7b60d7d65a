import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.dsp.acs_packets import ELAPSED_MS, time_packets
from photic.formats.acs.packets import Framer, wrap_packet
from photic.formats.table import NO_TIME
from photic.simulators.acs.meter import Meter, damage
from photic.simulators.acs.ocean import Casting

PACKETS = [row.tobytes() for row in Meter(Casting(), powered_at_s=0).packets(np.arange(12) / 4)]


def frame(stream, sizes=(1 << 20,)):
    """Each intact packet's number, the count of damaged ones, and the stray bytes."""
    framer, found, at = Framer(), [], 0
    while at < len(stream):
        size = sizes[len(found) % len(sizes)]
        found.append(framer.feed([stream[at : at + size]]))
        at += size
        assert len(framer.pending) < 2100
    found.append(framer.feed([], is_final=True))
    numbers = [ms // 250 for packets in found for ms in packets.fields[:, ELAPSED_MS]]
    return numbers, sum(p.damaged for p in found), sum(p.stray_bytes for p in found)


@given(
    sizes=st.lists(st.integers(1, 2000), min_size=1, max_size=5),
    mishaps=st.dictionaries(
        st.integers(0, 10), st.sampled_from(["noise", "truncated", "flipped"]), max_size=4
    ),
    seed=st.integers(0, 1000),
)
def test_a_damaged_packet_costs_only_itself_and_is_counted(sizes, mishaps, seed):
    random = np.random.default_rng(seed)
    stream = b"".join(damage(p, mishaps[n], random) if n in mishaps else p for n, p in enumerate(PACKETS))
    lost = {n for n, mishap in mishaps.items() if mishap != "noise"}
    numbers, damaged, stray = frame(stream, sizes)
    assert numbers == [n for n in range(12) if n not in lost]
    assert damaged == len(lost)
    assert (numbers, damaged, stray) == frame(stream)


def test_any_one_flipped_bit_drops_the_packet_and_is_counted():
    for position in range(len(PACKETS[1]) - 1):
        flipped = bytearray(PACKETS[1])
        flipped[position] ^= 1 << position % 8
        assert frame(PACKETS[0] + flipped + PACKETS[2])[:2] == ([0, 2], 1)


def ending_in_ff(packet):
    return next(
        p
        for dark in range(256)
        if (p := wrap_packet(packet[6:13] + bytes([dark]) + packet[14:-3]))[-2] == 255
    )


def test_a_checksum_that_ends_in_ff_hides_neither_packet():
    stream = ending_in_ff(PACKETS[0]) + PACKETS[1]
    assert stream.index(b"\xff\0\xff\0", 1) == len(PACKETS[0]) - 2
    assert frame(stream, [7]) == ([0, 1], 0, 0)


def test_a_registration_among_the_counts_and_a_missing_pad_do_no_harm():
    inner = wrap_packet(PACKETS[0][6:100] + b"\xff\0\xff\0" + PACKETS[0][104:-3])
    assert frame(inner[:-1] + PACKETS[1][:-1] + b"\x07" + PACKETS[2]) == ([0, 1, 2], 0, 0)


@given(st.lists(st.one_of(st.binary(max_size=40), st.just(PACKETS[3][:32]), st.just(b"\xff\0")), max_size=30))
def test_no_rubbish_hides_the_packet_after_it(pieces):
    assert frame(b"".join(pieces) + PACKETS[1], [50])[0] == [1]


def test_times_follow_the_counter_and_the_promptest_arrivals():
    true_ms = np.arange(400) * 250
    delays_ms = np.random.default_rng(0).uniform(0, 100, 400).astype(int)
    delays_ms[[0, *range(20, 400, 20)]] = 0
    elapsed_ms = (2**32 - 50_000 + true_ms) % 2**32
    time_ns, restarts = time_packets(elapsed_ms, (10**9 + true_ms + delays_ms) * 10**6, -1, 0)
    assert not restarts.any()
    assert time_ns / 1e6 - 10**9 == pytest.approx(true_ms, abs=5)


def test_a_power_cycle_starts_a_new_segment():
    time_ns, restarts = time_packets(np.array([90_000, 90_250, 10_300]), np.full(3, NO_TIME), -1, 0)
    assert (time_ns // 10**6).tolist() == [0, 250, 10_550]
    assert restarts.tolist() == [False, False, True]


def test_a_counter_that_slips_back_does_not_throw_the_times_forward():
    time_ns, _ = time_packets(np.array([9_000_000, 8_999_000, 8_999_250]), np.full(3, NO_TIME), -1, 0)
    assert (time_ns // 10**6).tolist() == [0, 250, 500]
