import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.dsp.pulse_filter import lowpass_taps
from photic.dsp.pulse_names import CUT_OFF
from photic.dsp.pulse_scan import CHUNK
from photic.dsp.pulse_trigger import Trigger, TriggerRules
from tests.pfsa_signals import BASELINE, NOISE, make_signal

TAPS = lowpass_taps(0.1)
RULES = TriggerRules(np.ones(5), TAPS, margin=4)
FILTERED_NOISE = NOISE * np.sqrt(5) * np.linalg.norm(TAPS)


def collect(batches):
    """Windows, spans, and each window's samples with their margins."""
    windows = np.concatenate([batch.windows for batch in batches])
    windows["row"] = 0
    samples = [
        b.samples[w["row"] - 4 : w["row"] + w["length"] + 4].tobytes() for b in batches for w in b.windows
    ]
    return windows, np.concatenate([batch.spans for batch in batches]), samples


def run(signal, cuts=(), first_sample=0, *, restarts=False):
    trigger, batches = Trigger(RULES, first_sample), []
    for block in np.split(signal, sorted(cuts)):
        batches += trigger.feed(block)
        if restarts:
            state, trigger = trigger.state(), Trigger(RULES)
            trigger.restore(state)
    return collect(batches + trigger.finish())


def holds(windows, centres):
    return np.array(
        [np.sum((windows["start"] <= c) & (c < windows["start"] + windows["length"])) for c in centres]
    )


def eventful_signal():
    """Cut off at both ends, with a crowd, an over-long pulse, and a step that loses the baseline."""
    rng = np.random.default_rng(1)
    centres = np.concatenate(
        [[5, 30_000, 119_990], rng.uniform(0, 120_000, 250), rng.uniform(10_000, 14_000, 40)]
    )
    sigma = np.concatenate([[9, 900, 9], rng.uniform(2, 20, 290)])
    signal = make_signal(120_000, centres, sigma=sigma, height=np.exp(rng.uniform(4, 9, 293)))
    signal[50_000:80_000] += 500
    return signal


EVENTFUL = eventful_signal()


def assert_same(actual, expected):
    assert actual[0].tobytes() == expected[0].tobytes()
    assert actual[1].tobytes() == expected[1].tobytes()
    assert actual[2] == expected[2]


@given(st.lists(st.integers(0, len(EVENTFUL)), max_size=40), st.booleans())
def test_any_split_into_blocks_gives_the_same_pulses(cuts, restarts):
    assert_same(run(EVENTFUL, cuts, restarts=restarts), run(EVENTFUL))


@pytest.mark.parametrize("size", [7, CHUNK - 1, CHUNK])
def test_so_do_blocks_shorter_than_a_pulse(size):
    signal = EVENTFUL[:12_000] if size < 100 else EVENTFUL
    assert_same(run(signal, range(0, len(signal), size)), run(signal))


def test_a_pulse_that_ends_two_blocks_later_is_one_pulse():
    signal = make_signal(30_000, [20_000], sigma=60)
    split = run(signal, [19_950, 20_050])
    assert len(split[0]) == 1
    assert_same(split, run(signal))


def test_the_scan_equals_a_sample_by_sample_reference():
    signal, start = EVENTFUL[1000 : 17_384 + 100], 50
    baseline, variance, learnt, rise, is_open, expected = BASELINE + 1.0, 20.0, 4096, start, False, []
    trigger = Trigger(RULES)
    progress = {"position": start, "rise": start, "first": -1, "must_learn": 0, "learnt": learnt}
    progress |= {"baseline": baseline, "variance": variance}
    trigger.restore({"progress": progress, "held": signal[:start], "origin": 0, "early": 0})
    windows, spans, _ = collect(trigger.feed(signal[start:], is_urgent=False))

    lows = 4
    smooth = np.convolve(signal.sum(axis=1, dtype=float), TAPS, "same")
    for chunk in range(start, start + 16 * CHUNK, CHUNK):
        level, noise, quiet = smooth - baseline.sum(), np.sqrt(variance), []
        for n in range(chunk, chunk + CHUNK):
            lows = lows + 1 if level[n] <= 1.5 * noise else 0
            if lows >= 4:
                expected += [(rise, n - rise)] * is_open
                quiet += [*([] if is_open else range(max(rise, chunk), n)), n]
                rise, is_open = n + 1, False
            is_open |= bool(level[n] > 5 * noise)
        quiet = [n for n in quiet if (n - chunk) % 64 < 16 and level[n] > -5 * noise]
        learnt += 4 * len(quiet)
        baseline = baseline + 4 * (signal[quiet] - baseline).sum(axis=0) / 4096
        squares = np.minimum(np.abs(level[quiet]), 3 * noise) ** 2 / 0.995
        variance += 4 * (squares - variance).sum() / min(learnt, 4 * 4096)

    assert len(expected) > 30
    assert windows[["start", "length"]].tolist() == expected
    assert spans["busy"].sum() == sum(length for _, length in expected)
    np.testing.assert_allclose(trigger.state()["progress"]["baseline"], baseline, rtol=1e-5)
    np.testing.assert_allclose(trigger.state()["progress"]["variance"], variance, rtol=1e-4)


@pytest.mark.parametrize("period", [5000, 500, 100])
def test_pulses_bias_neither_the_baseline_nor_the_noise(period):
    centres = np.arange(50, 200_000, period)
    windows, spans, _ = run(make_signal(200_000, centres))
    assert len(windows) == len(centres)
    np.testing.assert_allclose(spans["baseline"].mean(axis=0), BASELINE, atol=0.05 * NOISE)
    assert spans["noise"].mean() == pytest.approx(FILTERED_NOISE, rel=0.05)


def test_a_recording_that_begins_inside_a_large_pulse():
    windows, _, _ = run(make_signal(3000, [100, 2000], sigma=[150, 6], height=[30_000, 300]))
    assert windows["flags"].tolist() == [CUT_OFF, 0]
    assert windows["start"][0] == 0
    assert holds(windows, [2000]) == 1
    np.testing.assert_allclose(windows["baseline"], [BASELINE] * 2, atol=0.25 * NOISE)


def test_a_drifting_baseline_is_followed():
    centres = np.arange(1000, 400_000, 2000)
    drift = 10 * NOISE * np.sin(np.arange(400_000) / 400_000 * 2 * np.pi)[:, None] / 5
    windows, _, _ = run(make_signal(400_000, centres, height=40) + np.rint(drift).astype(np.int16))
    assert holds(windows, centres).tolist() == [1] * len(centres)
    assert len(windows) <= 1.01 * len(centres)


@pytest.mark.parametrize("step", [-2000, -10, 4, 10, 2000])
def test_after_a_step_the_baseline_is_found_again(step):
    centres = np.arange(60_000, 100_000, 1000)
    signal = make_signal(100_000, centres, height=60)
    signal[20_000:] += step
    windows, _, _ = run(signal)
    later = windows[windows["start"] > 50_000]
    assert len(later) == len(centres) == holds(later, centres).sum()


def test_an_overlong_pulse_is_one_cut_off_pulse_and_all_of_it_is_busy_time():
    signal = make_signal(40_000)
    signal[13_000:19_000] += 500
    windows, spans, _ = run(signal)
    assert windows[["length", "flags"]].tolist() == [(4096, CUT_OFF)]
    assert spans["busy"].sum() == pytest.approx(6000, abs=15)
    assert spans["samples"].sum() == 40_000


def test_wide_faint_pulses_are_not_split_by_noise():
    centres = np.arange(2000, 600_000, 2000)
    windows, _, _ = run(make_signal(600_000, centres, sigma=50, height=50))
    assert len(centres) <= len(windows) <= 1.01 * len(centres)


def test_a_pulse_is_given_out_as_soon_as_it_has_ended():
    signal, trigger = make_signal(20_000, [15_400]), Trigger(RULES)
    assert sum(len(batch.windows) for batch in trigger.feed(signal[:15_450])) == 1
    assert sum(len(batch.windows) for batch in trigger.feed(signal[15_450:])) == 0


def test_sample_numbers_go_past_32_bits():
    far, near = run(EVENTFUL, first_sample=2**40)[0], run(EVENTFUL)[0]
    np.testing.assert_array_equal(far["start"] - 2**40, near["start"])


@pytest.mark.parametrize("frames", [1, 2, 17, 1025])
def test_a_very_short_signal_is_accounted_for(frames):
    windows, spans, _ = run(make_signal(frames))
    assert (len(windows), spans["samples"].sum()) == (0, frames)
