"""The stacked-constraints model of Zheng and Stramski (2013): absorption = phytoplankton + an exponential.

Below, `a` is the absorption, `p` its phytoplankton part and `d` the exponential. The model tries 100 x 100
pairs of band ratios, x = p(412)/p(443) and y = p(510)/p(490), and for each looks for the slope at which
the pair is consistent with the spectrum. That condition is linear in y, so one pass over the slopes for
each x finds the roots of all 100 values of y at once.
"""

from typing import NamedTuple

import numpy as np

from photic.dsp.jit import kernel
from photic.dsp.stacked_limits import ANCHORS_NM, BLUE_RATIO, GREEN_RATIO, GREEN_SLOPE, PEAK_RATIO, SHARE

A412, A443, A467, A490, A510, A555, A670 = range(len(ANCHORS_NM))
RATIO_STEPS = 100
SLOPE_STEP_PER_NM = 1e-4
_ORIGIN_NM = ANCHORS_NM[A412]
_FINE_FIRST_NM = 400
_QUANTILES = (0.1, 0.5, 0.9)
_SURVIVORS_PER_BIN = 4
_STEP_DECAY = np.exp(-SLOPE_STEP_PER_NM * _ORIGIN_NM)
# What is kept of each survivor: ln d(412), its slope, and whether p > 0 at every wavelength.
_LOG_412, _SLOPE, _IS_POSITIVE = range(3)


class _Grid(NamedTuple):
    """The slopes that are tried, and the exponential of each relative to 412 nm."""

    slopes: np.ndarray
    offsets_nm: np.ndarray
    decays: np.ndarray
    """Anchors by slopes."""
    fine_decays: np.ndarray
    """Slopes by the wavelengths of the 1 nm spectrum."""


class _Work(NamedTuple):
    """Scratch arrays. A kernel that allocates its own takes much longer to compile."""

    lines: np.ndarray
    roots: np.ndarray
    p: np.ndarray
    fine_p: np.ndarray
    survivors: np.ndarray
    logs: np.ndarray
    ordered: np.ndarray
    bins: np.ndarray
    starts: np.ndarray
    filled: np.ndarray


def _work_space(slopes: int, fine_bands: int) -> _Work:
    pairs = RATIO_STEPS**2
    return _Work(
        lines=np.empty((3, slopes)),
        roots=np.empty(RATIO_STEPS, np.int64),
        p=np.empty(len(ANCHORS_NM)),
        fine_p=np.empty(fine_bands),
        survivors=np.empty((3, pairs)),
        logs=np.empty(pairs),
        ordered=np.empty(pairs),
        bins=np.empty(pairs, np.uint32),
        starts=np.empty(pairs, np.int32),
        filled=np.empty(pairs, np.int32),
    )


@kernel
def _decay(tabulated: float, exponent: float) -> float:
    """tabulated * exp(exponent), for an exponent under 0.03 in size."""
    series = 1 / 24 + exponent * (1 / 120 + exponent * (1 / 720))
    return tabulated * (1 + exponent * (1 + exponent * (1 / 2 + exponent * (1 / 6 + exponent * series))))


@kernel
def _find_roots(a: np.ndarray, x: float, decays: np.ndarray, lines: np.ndarray, roots: np.ndarray) -> None:
    """For each y, the step of the slopes in which the sign changes; negative unless it changes just once."""
    never, often = -1, -2
    excess = a[A412] - x * a[A443]
    constant, gradient, crossing = lines[0], lines[1], lines[2]
    for step in range(len(constant)):
        blue = decays[A412, step] - x * decays[A443, step]
        constant[step] = excess * decays[A510, step] - a[A510] * blue
        gradient[step] = excess * decays[A490, step] - a[A490] * blue
        # How many of the values of y lie below the zero of constant - y * gradient.
        place = RATIO_STEPS * constant[step] / gradient[step]
        crossing[step] = np.floor(place if place < RATIO_STEPS else RATIO_STEPS) if place > 0 else 0.0
    for y in range(RATIO_STEPS):
        roots[y] = never
    for step in range(len(constant) - 1):
        is_flipped = (gradient[step] > 0) != (gradient[step + 1] > 0)
        if crossing[step] == crossing[step + 1] and not is_flipped:
            continue
        low, high = int(crossing[step]), int(crossing[step + 1])
        if low > high:
            low, high = high, low
        for y in range(0 if is_flipped else low, RATIO_STEPS if is_flipped else high):
            if (low <= y < high) != is_flipped:
                roots[y] = step if roots[y] == never else often


@kernel
def _is_within(numerator: float, denominator: float, low: float, high: float) -> bool:
    return (low * denominator < numerator) & (numerator < high * denominator)


@kernel(fastmath={"reassoc"})
def _total(p: np.ndarray, span_nm: tuple[float, float]) -> float:
    inside, total = p[int(span_nm[0]) - _FINE_FIRST_NM :], 0.0
    for index in range(int(span_nm[1] - span_nm[0]) + 1):
        total += inside[index]
    return total


@kernel
def _extreme(p: np.ndarray, span_nm: tuple[float, float], sign: float) -> int:
    """The index of the first highest value of sign * p."""
    best = int(span_nm[0]) - _FINE_FIRST_NM
    highest = sign * p[best]
    for index in range(best + 1, int(span_nm[1]) - _FINE_FIRST_NM + 1):
        if sign * p[index] > highest:
            best, highest = index, sign * p[index]
    return best


@kernel
def _has_algal_shape(p: np.ndarray, p443: float) -> bool:
    """The further constraints on particulate absorption. `p` is at 1 nm from 400 to 700."""
    has_red_peak = _total(p, (550.0, 630.0)) < 1.28 * _total(p, (650.0, 700.0))
    has_blue_peak = _total(p, (450.0, 490.0)) > 2 * _total(p, (510.0, 550.0))
    if not (has_red_peak and has_blue_peak):
        return False
    right_top, right_foot = _extreme(p, (450.0, 500.0), 1.0), _extreme(p, (500.0, 550.0), -1.0)
    left_top, left_foot = _extreme(p, (430.0, 450.0), 1.0), _extreme(p, (400.0, 420.0), -1.0)
    right = (p[right_top] - p[right_foot]) / (right_foot - right_top + 1)
    left = (p[left_top] - p[left_foot]) / (left_top - left_foot)
    return (right - left) / p443 > -0.0047


@kernel(fastmath={"contract", "arcp"})
def _find_survivors(a: np.ndarray, fine: np.ndarray, limits: np.ndarray, grid: _Grid, work: _Work) -> int:
    """Fill `work.survivors` with the candidates that meet every constraint, and count them."""
    slopes, offsets_nm, decays, fine_decays = grid
    lines, roots, p, fine_p, survivors = work.lines, work.roots, work.p, work.fine_p, work.survivors
    least_412, most_412 = limits[SHARE, 0] * a[A412], limits[SHARE, 1] * a[A412]
    count = 0
    for x_step in range(RATIO_STEPS):
        x = (x_step + 1) / RATIO_STEPS
        excess = a[A412] - x * a[A443]
        most, least = excess / (1 - x * decays[A443, 0]), excess / (1 - x * decays[A443, -1])
        if not (most > 0 and most > least_412 and least < most_412):
            continue
        _find_roots(a, x, decays, lines, roots)
        for y_step in range(RATIO_STEPS):
            y, step = (y_step + 1) / RATIO_STEPS, roots[y_step]
            if step < 0:
                continue
            before, after = lines[0, step] - y * lines[1, step], lines[0, step + 1] - y * lines[1, step + 1]
            # The published condition has exp(-S L), not exp(-S (L - 412)), and interpolates that.
            after *= _STEP_DECAY
            beyond = SLOPE_STEP_PER_NM * before / (before - after)
            at_412 = excess / (1 - x * _decay(decays[A443, step], -beyond * offsets_nm[A443]))
            if not least_412 < at_412 < most_412:
                continue
            is_sound = True
            for anchor in range(len(ANCHORS_NM)):
                p[anchor] = a[anchor] - at_412 * _decay(decays[anchor, step], -beyond * offsets_nm[anchor])
                is_sound &= p[anchor] > 0
            is_sound &= _is_within(p[A467], p[A412], limits[BLUE_RATIO, 0], limits[BLUE_RATIO, 1])
            is_sound &= _is_within(p[A510], p[A555], limits[GREEN_RATIO, 0], limits[GREEN_RATIO, 1])
            is_sound &= _is_within(p[A443], p[A670], limits[PEAK_RATIO, 0], limits[PEAK_RATIO, 1])
            fall_per_nm = (p[A510] - p[A555]) * (1 / 45)
            is_sound &= _is_within(fall_per_nm, p[A443], limits[GREEN_SLOPE, 0], limits[GREEN_SLOPE, 1])
            if not is_sound:
                continue
            positives = 0
            for index in range(len(fine)):
                exponent = -beyond * (index + (_FINE_FIRST_NM - _ORIGIN_NM))
                fine_p[index] = fine[index] - at_412 * _decay(fine_decays[step, index], exponent)
                positives += fine_p[index] > 0
            if len(fine) == 0 or _has_algal_shape(fine_p, p[A443]):
                survivors[_LOG_412, count], survivors[_SLOPE, count] = np.log(at_412), slopes[step] + beyond
                survivors[_IS_POSITIVE, count] = positives == len(fine)
                count += 1
    return count


@kernel
def _drop_negative(survivors: np.ndarray, count: int) -> int:
    """Ask for p > 0 at every wavelength, unless most fail, as all must for a spectrum zeroed near 700 nm."""
    positives = 0.0
    for index in range(count):
        positives += survivors[_IS_POSITIVE, index]
    if 2 * positives < count:
        return count
    kept = 0
    for index in range(count):
        survivors[_LOG_412, kept], survivors[_SLOPE, kept] = (
            survivors[_LOG_412, index],
            survivors[_SLOPE, index],
        )
        kept += survivors[_IS_POSITIVE, index] > 0
    return kept


@kernel(fastmath=True)
def _bin(work: _Work, count: int, offset_nm: float, bin_count: int) -> None:
    """Each survivor's ln d and its bin of a histogram, and how many lie in the bins before each."""
    survivors, logs, bins, starts = work.survivors, work.logs, work.bins, work.starts
    lowest, highest = 1e300, -1e300
    for index in range(count):
        log = logs[index] = survivors[_LOG_412, index] - survivors[_SLOPE, index] * offset_nm
        lowest, highest = log if log < lowest else lowest, log if log > highest else highest
    bins_per_log = (bin_count - 1) / (highest - lowest + 1e-12)
    for index in range(count):
        bins[index] = np.int32((logs[index] - lowest) * bins_per_log)
    for index in range(bin_count + 1):
        starts[index] = 0
    sizes = starts[1:]
    for index in range(count):
        sizes[bins[index]] += 1
    for index in range(bin_count):
        sizes[index] += starts[index]


@kernel
def _percentiles(work: _Work, count: int, offsets_nm: np.ndarray, out: np.ndarray) -> None:
    """Only the few survivors in the bins that hold a percentile are ever sorted."""
    logs, ordered, bins, starts, filled = work.logs, work.ordered, work.bins, work.starts, work.filled
    bin_count, unwanted = count // _SURVIVORS_PER_BIN + 1, -1
    for band in range(len(offsets_nm)):
        _bin(work, count, offsets_nm[band], bin_count)
        for own in range(bin_count):
            is_wanted = False
            for quantile in _QUANTILES:
                below = int(quantile * (count - 1))
                is_wanted |= (starts[own] <= below + 1) & (below < starts[own + 1])
            filled[own] = starts[own] if is_wanted else unwanted
        for index in range(count):
            own_bin = bins[index]
            if filled[own_bin] != unwanted:
                place = int(filled[own_bin])
                filled[own_bin] += 1
                while place > starts[own_bin] and ordered[place - 1] > logs[index]:
                    ordered[place] = ordered[place - 1]
                    place -= 1
                ordered[place] = logs[index]
        for level in range(len(_QUANTILES)):
            rank = _QUANTILES[level] * (count - 1)
            below = int(rank)
            low, high = np.exp(ordered[below]), np.exp(ordered[below + (count > 1)])
            out[level, band] = low + (high - low) * (rank - below)


@kernel
def _solve_rows(
    anchors: np.ndarray,
    fine: np.ndarray,
    limits: np.ndarray,
    grid: _Grid,
    work: _Work,
    offsets_nm: np.ndarray,
    percentiles: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(anchors)):
        count = _find_survivors(anchors[row], fine[row], limits[row], grid, work)
        counts[row] = _drop_negative(work.survivors, count)
        if counts[row]:
            _percentiles(work, counts[row], offsets_nm, percentiles[row])


def solve_stacked_constraints(
    anchors: np.ndarray, fine: np.ndarray, limits: np.ndarray, slopes: np.ndarray, output_nm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The exponential part's 10th, 50th and 90th percentiles (rows, 3, outputs), and the survivors' count.

    `anchors` is absorption at the seven `ANCHORS_NM`. `fine` is (rows, 301) for particulate absorption,
    and otherwise (rows, 0). `limits` is (rows, 5, 2). `slopes` rise by `SLOPE_STEP_PER_NM`.
    """
    offsets_nm = np.array(ANCHORS_NM) - _ORIGIN_NM
    fine_offsets_nm = np.arange(fine.shape[1]) + _FINE_FIRST_NM - _ORIGIN_NM
    grid = _Grid(
        slopes, offsets_nm, np.exp(-np.outer(offsets_nm, slopes)), np.exp(-np.outer(slopes, fine_offsets_nm))
    )
    percentiles = np.full((len(anchors), len(_QUANTILES), len(output_nm)), np.nan)
    counts = np.zeros(len(anchors), np.int64)
    work = _work_space(len(slopes), fine.shape[1])
    _solve_rows(anchors, fine, limits, grid, work, output_nm - _ORIGIN_NM, percentiles, counts)
    return percentiles, counts
