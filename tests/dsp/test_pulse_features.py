import numpy as np
import pytest

from photic.dsp.pulse_features import FeatureExtractor
from photic.dsp.pulse_filter import channel_taps, lowpass_taps
from photic.dsp.pulse_names import CLIPPED, COINCIDENT, DOP_ABOVE_ONE, FEATURE_NAMES
from photic.dsp.pulse_scan import WINDOW
from photic.dsp.pulse_trigger import Pulses, Trigger, TriggerRules
from tests.pfsa_signals import BASELINE, FILTER_SIGMA, MATRIX, STOKES, make_signal, reference_features

SKEW = np.arange(5) / 5


def measure(signal, gains=(1.0,) * 5, skew=(0,) * 5, cutoff=0.1, matrix=MATRIX, clip_level=32767):
    lowpass, gains = lowpass_taps(cutoff), np.array(gains)
    extractor = FeatureExtractor(channel_taps(lowpass, np.array(skew)), gains, matrix, clip_level, 0.1, 0.63)
    trigger = Trigger(TriggerRules(gains, lowpass, extractor.margin))
    batches = trigger.feed(signal) + trigger.finish()
    features, flags = zip(*map(extractor.measure, batches), strict=True)
    return np.concatenate([batch.windows for batch in batches]), np.hstack(features).T, np.hstack(flags)


@pytest.mark.parametrize(
    ("gain", "skew", "cutoff", "dtype"),
    [
        (3e-4, None, 0.1, np.int16),
        (-3e-4, SKEW, 0.1, np.int16),
        (1, None, 0.02, np.int16),
        (1, SKEW, 0.1, "f4"),
    ],
)
def test_features_equal_a_float64_reference(gain, skew, cutoff, dtype):
    rng = np.random.default_rng(2)
    centres = np.arange(1000, 100_000, 1000)
    sigma, height = rng.uniform(2.5, 50, len(centres)), np.exp(rng.uniform(4, 10, len(centres)))
    signal = (np.sign(gain) * make_signal(100_000, centres, sigma=sigma, height=height, shot=True)).astype(
        dtype
    )
    gains = gain * np.array([1, 1.02, 0.97, 1.01, 0.5])
    windows, features, _ = measure(signal, gains, (0,) * 5 if skew is None else skew, cutoff)
    assert len(windows) >= len(centres)
    expected = [
        reference_features(
            signal, w["start"], w["length"], w["baseline"], gains, skew, FILTER_SIGMA * 0.1 / cutoff
        )
        for w in windows
    ]
    for name, actual, wanted in zip(FEATURE_NAMES, features.T, np.transpose(expected), strict=True):
        # Skewness and the mean polarization pass through zero, where only an absolute error has meaning.
        absolute = 1e-4 if name.endswith("skew") else 1e-6 if name[0] in "quv" and "mean" in name else 0
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=absolute, err_msg=name)


def test_the_longest_pulse_keeps_its_precision_and_leaves_its_neighbours_alone():
    signal = make_signal(300_000, [1000, 150_000, 290_000], sigma=[4, 20_000, 9], height=20_000, shot=True)
    windows = np.zeros(3, WINDOW)
    windows["row"], windows["length"], windows["baseline"] = (
        [985, 20_000, 289_970],
        [30, 1 << 18, 60],
        BASELINE,
    )
    extractor = FeatureExtractor(
        channel_taps(lowpass_taps(0.1), np.zeros(5)), np.ones(5), MATRIX, 32767, 0.1, 1
    )
    pulses = Pulses(signal, windows, np.empty(0))
    features = extractor.measure(pulses)[0]
    expected = reference_features(signal, 20_000, 1 << 18, BASELINE)
    np.testing.assert_allclose(features[:, 1], expected, rtol=1e-4, atol=1e-5)
    alone = [extractor.measure(pulses._replace(windows=windows[[n]]))[0] for n in range(3)]
    np.testing.assert_array_equal(features, np.hstack(alone))


def test_the_means_are_those_of_the_light():
    _, features, flags = measure(make_signal(20_000, [5000, 9000], sigma=20, height=20_000))
    np.testing.assert_allclose(features[:, 1:5], [[*STOKES[1:], np.linalg.norm(STOKES[1:])]] * 2, atol=1e-3)
    np.testing.assert_allclose(features[:, 5] / features[:, 0], 0.2, rtol=1e-3)
    assert not flags.any()


def test_correcting_skew_removes_the_false_swing_of_polarization():
    signal, swing = make_signal(20_000, [9000], height=30_000, skew=SKEW), FEATURE_NAMES.index("v_peak")
    assert measure(signal)[1][0, swing] > 0.15
    assert measure(signal, skew=SKEW)[1][0, swing] < 0.01


def test_without_a_filter_a_rectangle_has_exact_features():
    signal = np.zeros((5000, 5), np.int16)
    signal[3000:3020] = [650, 350, 250, 300, 80]
    named = dict(zip(FEATURE_NAMES, measure(signal, cutoff=0.5)[1][0], strict=True))
    expected = {
        "i_mean": 1000,
        "q_mean": 0.3,
        "f_mean": 80,
        "i_peak": 0,
        "u_rms": 0.5,
        "v_skew": 0,
        "q_waveform": 1,
    }
    assert {name: named[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_clipped_and_coincident_pulses_are_flagged():
    centres, height = [3000, 6000, 9000, 9030, 12_000, 12_004], [4000, 90_000, 4000, 2000, 4000, 4000]
    signal = make_signal(20_000, centres, height=height)
    assert measure(signal)[2].tolist() == [0, CLIPPED, COINCIDENT, 0]
    assert measure(~signal, gains=[-1.0] * 5, clip_level=-32768)[2].tolist() == [0, CLIPPED, COINCIDENT, 0]


def test_noise_on_single_pulses_is_not_taken_for_coincidence():
    centres = np.arange(1000, 300_000, 1000)
    height = np.geomspace(30, 3000, len(centres))
    flags = measure(make_signal(300_000, centres, sigma=40, height=height, shot=True))[2]
    assert np.mean(flags & COINCIDENT > 0) < 0.02


def test_a_dop_above_one_is_flagged_and_not_clipped():
    _, features, flags = measure(make_signal(20_000, [9000]), matrix=np.diag([1, 2, 2, 2]) @ MATRIX)
    assert features[0, 4] == pytest.approx(2 * np.linalg.norm(STOKES[1:]), rel=0.01)
    assert flags.tolist() == [DOP_ABOVE_ONE]


def test_a_pulse_that_scatters_no_light_has_no_features():
    signal = np.zeros((5000, 5), np.int16)
    signal[3000:3020, 4] = 500
    assert np.isnan(measure(signal)[1]).all(axis=1).tolist() == [True]
