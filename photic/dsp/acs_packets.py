"""Kernels on the ac-s's packets: finding them, timing them, and turning counts into a and c."""

import numpy as np

from photic.dsp.jit import kernel

HEADER_BYTES = 32
CHECKSUM, STAMP, CHECKSUM_AND_STAMP = 0, 1, 2
"""What follows a packet: the meter's checksum, a logger's float64 time in its place, or both."""
START, DAMAGED_BEFORE, SERIAL, CHANNELS, PRESSURE, EXTERNAL, INTERNAL, ELAPSED_MS = range(8)
"""The columns of `find_packets`' result."""

_NO_TIME = np.iinfo(np.int64).min
_CLOCK_DRIFT = 1000  # The meter's clock may run slow by one part in this many.
_PERIOD_MS, _JUST_STARTED_MS = 250, 30_000
_LONGEST_WRAP_MS = 10_000  # The counter also falls when it wraps, after 49.7 days.
MAX_DELAY_NS = 10_000_000_000


@kernel
def _word(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)]) << 8 | np.int64(data[np.uint64(at + 1)])  # type: ignore[return-value]


@kernel
def _is_intact(packet: np.ndarray, length: int, trailer: int) -> bool:
    if trailer != CHECKSUM and not 0x41C0 <= _word(packet, len(packet) - 8) < 0x41F0:  # 1987 to 2106.
        return False
    total = np.uint16(0)
    for position in range(length):
        total = np.uint16(total + packet[position])
    return trailer == STAMP or total == _word(packet, length)


@kernel
def find_packets(
    data: np.ndarray, trailer: int, is_final: bool, stray: int, failures: int
) -> tuple[np.ndarray, int, int, int, int]:
    """A row per intact packet, the bytes consumed and skipped, and the new `stray` and `failures`.

    Those two count the bytes skipped and the false starts since the last intact packet.
    `stray` is -1 straight after a packet, where the pad is due.
    """
    trailer_bytes = 2 if trailer == CHECKSUM else 8 if trailer == STAMP else 11
    found = np.empty((len(data) // HEADER_BYTES + 1, 8), np.int64)
    count = at = skipped = 0
    while at + (1 if is_final else HEADER_BYTES) <= len(data):
        if at + 6 <= len(data) and _word(data, at) == 0xFF00 and _word(data, at + 2) == 0xFF00:
            length = _word(data, at + 4)
            end = at + length + trailer_bytes
            channels = np.int64(data[at + 31]) if at + HEADER_BYTES <= len(data) else 0
            is_plausible = channels > 0 and length == HEADER_BYTES + 8 * channels
            if is_plausible and end > len(data) and not is_final:
                break
            if is_plausible and end <= len(data) and _is_intact(data[at:end], length, trailer):
                row = found[count]
                row[START], row[CHANNELS] = at, channels
                row[DAMAGED_BEFORE] = max(failures, (stray + length // 10) // length)
                row[SERIAL] = _word(data, at + 8) << 16 | _word(data, at + 10)
                row[PRESSURE] = _word(data, at + 14)
                row[EXTERNAL], row[INTERNAL] = _word(data, at + 18), _word(data, at + 20)
                row[ELAPSED_MS] = _word(data, at + 26) << 16 | _word(data, at + 28)
                count, at, stray, failures = count + 1, end, -1, 0
                continue
            failures += length != 0xFF00  # A checksum that ends in FF, and the pad, look like a start.
        skipped += stray >= 0
        stray += 1
        at += 1
    return found[:count], at, skipped, stray, failures


@kernel
def time_packets(
    elapsed_ms: np.ndarray, arrival_ns: np.ndarray, last_ms: int, last_ns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Times from the meter's counter, anchored to the promptest arrivals; and where it restarted.

    `last_ms` is negative if no packet came before. Without arrivals, times run on from `last_ns`.
    """
    time_ns = np.empty(len(elapsed_ms), np.int64)
    restarts = np.empty(len(elapsed_ms), np.bool_)
    for row in range(len(elapsed_ms)):
        step_ms = (elapsed_ms[row] - last_ms) & 0xFFFFFFFF if last_ms >= 0 else 0
        restarts[row] = elapsed_ms[row] < last_ms and step_ms > _LONGEST_WRAP_MS
        if restarts[row]:  # After a power cycle, at least the time since then has passed.
            step_ms = elapsed_ms[row] if elapsed_ms[row] < _JUST_STARTED_MS else _PERIOD_MS
        step_ns = step_ms * 1_000_000
        if arrival_ns[row] == _NO_TIME:
            last_ns += step_ns
        else:
            expected_ns = last_ns + step_ns + step_ns // _CLOCK_DRIFT
            is_anchored = last_ms >= 0 and not restarts[row] and arrival_ns[row] - expected_ns < MAX_DELAY_NS
            last_ns = min(arrival_ns[row], expected_ns) if is_anchored else arrival_ns[row]
        time_ns[row], last_ms = last_ns, elapsed_ms[row]
    return time_ns, restarts


@kernel
def calibrate_packets(
    data: np.ndarray, starts: np.ndarray, log_counts: np.ndarray, offsets: np.ndarray, place: np.ndarray
) -> np.ndarray:
    """a and c, as (2, packets, channels).

    `log_counts` is ln(count) / path length, indexed by a count's two bytes as this machine reads
    them. `offsets` is (bins, 2, channels), and `place` each packet's fractional index into it.
    """
    channels = offsets.shape[2]
    result = np.empty((2, len(starts), channels), np.float32)
    for row in range(len(starts)):
        first = starts[row] + HEADER_BYTES
        counts = data[first : first + 8 * channels].view(np.uint16)
        below = min(int(place[row]), len(offsets) - 2) if place[row] >= 0 else 0
        share = place[row] - below
        a, a_low, a_high = result[0, row], offsets[below, 0], offsets[below + 1, 0]
        c, c_low, c_high = result[1, row], offsets[below, 1], offsets[below + 1, 1]
        for i in range(channels):
            c_loss = log_counts[counts[4 * i]] - log_counts[counts[4 * i + 2]]
            a_loss = log_counts[counts[4 * i + 1]] - log_counts[counts[4 * i + 3]]
            a[i] = a_low[i] + share * (a_high[i] - a_low[i]) + a_loss
            c[i] = c_low[i] + share * (c_high[i] - c_low[i]) + c_loss
    return result
