"""The stacked-constraints model of Zheng and Stramski (2013): absorption = phytoplankton + an exponential.

The model tries 100 x 100 pairs of phytoplankton band ratios, x = p(412)/p(443) and y = p(510)/p(490),
and for each looks for the slope at which the pair is consistent with the spectrum. That condition is
linear in y, so one pass over the slopes for each x finds the roots of all 100 values of y at once.
"""

import numpy as np

from photic.dsp.jit import kernel

ANCHORS_NM = (412.0, 443.0, 467.0, 490.0, 510.0, 555.0, 670.0)
A412, A443, A467, A490, A510, A555, A670 = range(7)

# The rows of `limits`, each a strict (low, high): p467/p412, p510/p555, p443/p670,
# (p510 - p555)/p443/45, and d412/a412.
BLUE_RATIO, GREEN_RATIO, PEAK_RATIO, GREEN_SLOPE, SHARE = range(5)
RATIO_STEPS = 100
SLOPE_STEP_PER_NM = 1e-4
_QUANTILES = (0.1, 0.5, 0.9)


@kernel(inline="always")
def _decay(tabulated: float, exponent: float) -> float:
    """tabulated * exp(exponent), for an exponent under 0.03 in size."""
    series = 1 / 24 + exponent * (1 / 120 + exponent / 720)
    return tabulated * (1 + exponent * (1 + exponent * (1 / 2 + exponent * (1 / 6 + exponent * series))))


@kernel
def _find_roots(
    a: np.ndarray, x: float, decays: np.ndarray, lines: np.ndarray, changes: np.ndarray, roots: np.ndarray
) -> None:
    """For each y, count the sign changes along the slopes, and note the step in which one falls."""
    excess = a[A412] - x * a[A443]
    constant, gradient, crossing = lines[0], lines[1], lines[2]
    for step in range(len(constant)):
        blue = decays[A412, step] - x * decays[A443, step]
        constant[step] = excess * decays[A510, step] - a[A510] * blue
        gradient[step] = excess * decays[A490, step] - a[A490] * blue
        # How many of the values of y lie below the zero of constant - y * gradient.
        place = RATIO_STEPS * constant[step] / gradient[step]
        crossing[step] = np.floor(min(place, RATIO_STEPS)) if place > 0 else 0.0
    changes[:] = 0
    for step in range(len(constant) - 1):
        is_flipped = (gradient[step] > 0) != (gradient[step + 1] > 0)
        if crossing[step] == crossing[step + 1] and not is_flipped:
            continue
        low, high = int(min(crossing[step], crossing[step + 1])), int(max(crossing[step], crossing[step + 1]))
        for y in range(0 if is_flipped else low, RATIO_STEPS if is_flipped else high):
            if (low <= y < high) != is_flipped:
                changes[y] += 1
                roots[y] = step


@kernel(inline="always")
def _is_within(numerator: float, denominator: float, low: float, high: float) -> bool:
    return (low * denominator < numerator) & (numerator < high * denominator)


@kernel
def _has_algal_shape(fine: np.ndarray, at_412: float, slope: float, p443: float, p: np.ndarray) -> bool:
    """The further constraints on particulate absorption. `fine` is at 1 nm from 400 to 700."""
    other, ratio = at_412 * np.exp(12 * slope), np.exp(-slope)
    for index in range(len(fine)):
        p[index] = fine[index] - other
        other *= ratio
    if not (p[150:231].sum() < 1.28 * p[250:301].sum() and p[50:91].sum() > 2 * p[110:151].sum()):
        return False
    right_top, right_foot = 50 + p[50:101].argmax(), 100 + p[100:151].argmin()
    left_top, left_foot = 30 + p[30:51].argmax(), p[:21].argmin()
    right = (p[right_top] - p[right_foot]) / (right_foot - right_top + 1)
    left = (p[left_top] - p[left_foot]) / (left_top - left_foot)
    return (right - left) / p443 > -0.0047


@kernel
def _drop_negative(survivors: np.ndarray, count: int, is_never_negative: np.ndarray) -> int:
    """Ask for p > 0 at every wavelength, unless most fail, as all must for a spectrum zeroed near 700 nm."""
    if 2 * is_never_negative[:count].sum() < count:
        return count
    kept = 0
    for index in range(count):
        survivors[0, kept], survivors[1, kept] = survivors[0, index], survivors[1, index]
        kept += is_never_negative[index]
    return kept


@kernel(fastmath={"contract", "arcp"})
def _find_survivors(
    a: np.ndarray,
    fine: np.ndarray,
    limits: np.ndarray,
    offsets_nm: np.ndarray,
    slopes: np.ndarray,
    decays: np.ndarray,
    survivors: np.ndarray,
) -> int:
    """Fill `survivors` with ln d(412) and the slope of each candidate that meets every constraint."""
    lines, p, fine_p = np.empty((3, len(slopes))), np.empty(len(a)), np.empty(len(fine))
    changes, roots = np.empty(RATIO_STEPS, np.int64), np.empty(RATIO_STEPS, np.int64)
    count, is_never_negative = 0, np.empty(RATIO_STEPS**2, np.bool_)
    for x_step in range(RATIO_STEPS):
        x = (x_step + 1) / RATIO_STEPS
        excess = a[A412] - x * a[A443]
        most, least = (excess / (1 - x * decays[A443, 0]), excess / (1 - x * decays[A443, -1]))
        if not (most > max(limits[SHARE, 0], 0) * a[A412] and least < limits[SHARE, 1] * a[A412]):
            continue
        _find_roots(a, x, decays, lines, changes, roots)
        for y_step in range(RATIO_STEPS):
            if changes[y_step] != 1:
                continue
            y, step = (y_step + 1) / RATIO_STEPS, roots[y_step]
            before, after = lines[0, step] - y * lines[1, step], lines[0, step + 1] - y * lines[1, step + 1]
            # The published condition has exp(-S L), not exp(-S (L - 412)), and interpolates that.
            after *= np.exp(-SLOPE_STEP_PER_NM * ANCHORS_NM[A412])
            beyond = SLOPE_STEP_PER_NM * before / (before - after)
            at_412 = excess / (1 - x * _decay(decays[A443, step], -beyond * offsets_nm[A443]))
            if not limits[SHARE, 0] * a[A412] < at_412 < limits[SHARE, 1] * a[A412]:
                continue
            for anchor in range(len(ANCHORS_NM)):
                p[anchor] = a[anchor] - at_412 * _decay(decays[anchor, step], -beyond * offsets_nm[anchor])
            slope = slopes[step] + beyond
            if (
                (min(p[A412], p[A443], p[A467], p[A490], p[A510], p[A555], p[A670]) > 0)
                & _is_within(p[A467], p[A412], limits[BLUE_RATIO, 0], limits[BLUE_RATIO, 1])
                & _is_within(p[A510], p[A555], limits[GREEN_RATIO, 0], limits[GREEN_RATIO, 1])
                & _is_within(p[A443], p[A670], limits[PEAK_RATIO, 0], limits[PEAK_RATIO, 1])
                & _is_within(p[A510] - p[A555], 45 * p[A443], limits[GREEN_SLOPE, 0], limits[GREEN_SLOPE, 1])
            ) and (len(fine) == 0 or _has_algal_shape(fine, at_412, slope, p[A443], fine_p)):
                survivors[0, count], survivors[1, count] = np.log(at_412), slope
                is_never_negative[count] = len(fine) == 0 or fine_p.min() > 0
                count += 1
    return _drop_negative(survivors, count, is_never_negative)


@kernel(fastmath=True)
def _bin(
    survivors: np.ndarray, offset_nm: float, logs: np.ndarray, bins: np.ndarray, ends: np.ndarray
) -> None:
    """Each survivor's ln d and its bin of a histogram, and how many lie in the bins up to each."""
    lowest, highest = 1e300, -1e300
    for index in range(len(logs)):
        logs[index] = survivors[0, index] - survivors[1, index] * offset_nm
        lowest, highest = min(lowest, logs[index]), max(highest, logs[index])
    bins_per_log = (len(ends) - 1) / (highest - lowest + 1e-12)
    for index in range(len(logs)):
        bins[index] = np.int32((logs[index] - lowest) * bins_per_log)
    ends[:] = 0
    for index in range(len(logs)):
        ends[bins[index]] += 1
    for index in range(1, len(ends)):
        ends[index] += ends[index - 1]


@kernel
def _percentiles(survivors: np.ndarray, count: int, offsets_nm: np.ndarray, out: np.ndarray) -> None:
    """Only the few survivors in the bins that hold a percentile are ever sorted."""
    logs, ordered, bins = np.empty(count), np.empty(count), np.empty(count, np.uint32)
    ends = np.empty(count // 4 + 1, np.int32)
    starts, filled = np.empty_like(ends), np.empty_like(ends)
    for band, offset_nm in enumerate(offsets_nm):
        _bin(survivors, offset_nm, logs, bins, ends)
        filled[:] = -1
        for quantile in _QUANTILES:
            below = int(quantile * (count - 1))
            for rank in (below, min(below + 1, count - 1)):
                wanted = np.searchsorted(ends, rank + 1)
                starts[wanted] = ends[wanted - 1] if wanted else 0
                filled[wanted] = starts[wanted]
        for index in range(count):
            own = bins[index]
            if filled[own] >= 0:
                place = int(filled[own])
                filled[own] += 1
                while place > starts[own] and ordered[place - 1] > logs[index]:
                    ordered[place] = ordered[place - 1]
                    place -= 1
                ordered[place] = logs[index]
        for level, quantile in enumerate(_QUANTILES):
            below = int(quantile * (count - 1))
            low, high = np.exp(ordered[below]), np.exp(ordered[min(below + 1, count - 1)])
            out[level, band] = low + (high - low) * (quantile * (count - 1) - below)


@kernel
def solve_stacked_constraints(
    anchors: np.ndarray,
    fine: np.ndarray,
    limits: np.ndarray,
    slopes: np.ndarray,
    output_nm: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The exponential part's 10th, 50th and 90th percentiles (rows, 3, outputs), and the survivors' count.

    `anchors` is absorption at the seven `ANCHORS_NM`. `fine` is (rows, 301) for particulate absorption,
    and otherwise (rows, 0). `limits` is (rows, 5, 2). `slopes` rise by `SLOPE_STEP_PER_NM`.
    """
    offsets_nm, output_offsets_nm = np.array(ANCHORS_NM) - ANCHORS_NM[A412], output_nm - ANCHORS_NM[A412]
    decays = np.empty((len(ANCHORS_NM), len(slopes)))
    for anchor in range(len(ANCHORS_NM)):
        for step in range(len(slopes)):
            decays[anchor, step] = np.exp(-slopes[step] * offsets_nm[anchor])
    percentiles = np.full((len(anchors), 3, len(output_nm)), np.nan)
    counts = np.zeros(len(anchors), np.int64)
    survivors = np.empty((2, RATIO_STEPS**2))
    for row in range(len(anchors)):
        counts[row] = _find_survivors(
            anchors[row], fine[row], limits[row], offsets_nm, slopes, decays, survivors
        )
        if counts[row]:
            _percentiles(survivors, counts[row], output_offsets_nm, percentiles[row])
    return percentiles, counts
