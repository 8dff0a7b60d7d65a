import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.models.particles.shares import ShareCorrector, measure_drift, measure_outshone

RATES = np.array([[0.7, 0.2, 0.07, 0.03], [0.1, 0.8, 0.07, 0.03], [0.02, 0.15, 0.8, 0.03]])
EVEN = np.full((3, 3), 0.5)
EXACT = ShareCorrector(RATES * 1e9, np.zeros(3), EVEN)


def test_the_expected_counts_give_back_the_true_shares_strangers_included():
    counts = np.array([5000, 1000, 2000]) @ RATES + [0, 0, 0, 2000]
    shares = EXACT(counts)
    np.testing.assert_allclose(shares.share, [0.5, 0.1, 0.2, 0.2])
    np.testing.assert_allclose(
        shares.among(np.array([1, 1, 0, 0], bool)).share, [5 / 6, 1 / 6, np.nan, np.nan]
    )


@pytest.mark.parametrize(("tested", "particles"), [(300, 20_000), (20_000, 300), (2000, 2000)])
def test_90_percent_intervals_cover_90_percent(tested, particles):
    random, covered, is_algal = np.random.default_rng(0), [], np.array([1, 1, 0, 0], bool)
    for _ in range(400):
        true = random.dirichlet([2, 2, 2])
        corrector = ShareCorrector(random.multinomial(tested, RATES), np.zeros(3), EVEN)
        shares = corrector(random.multinomial(particles, true @ RATES))
        algae, algal_share = shares.among(is_algal), true[0] / true[:2].sum()
        is_inside = (shares.low[:3] <= true) & (true <= shares.high[:3])
        covered.append([is_inside.mean(), algae.low[0] <= algal_share <= algae.high[0]])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.045)


@given(st.lists(st.sampled_from([0, 1, 2, 50, 10**9]), min_size=4, max_size=4).filter(any), st.floats(0, 1))
def test_any_counts_give_fractions_within_their_intervals(counts, busy_share):
    shares = EXACT(counts, busy_share)
    assert shares.share.sum() == pytest.approx(1)
    assert np.all(np.diff([np.zeros(4), shares.low, shares.share, shares.high, np.ones(4)], axis=0) >= 0)


def test_no_particles_are_no_data_and_few_particles_prove_no_absence():
    nothing = EXACT(np.zeros(4))
    assert np.isnan([nothing.share, nothing.low, nothing.high]).all()
    assert EXACT([10, 0, 0, 0]).high[2] > 0.1


def test_classes_that_cannot_be_told_apart_say_so():
    confusion = np.array([[50, 50, 0, 0], [50, 50, 0, 0], [0, 0, 100, 0]])
    shares = ShareCorrector(confusion, np.zeros(3), EVEN)([310, 290, 400, 0])
    assert shares.high[:2].tolist() == [1, 1]
    assert shares.low[:2].tolist() == [0, 0]
    assert shares.share[2] == pytest.approx(0.4, abs=0.01)


def test_overlaps_are_not_taken_for_strangers_but_a_bloom_of_strangers_stays_one():
    counts = np.array([4500, 4500, 0]) @ RATES + [0, 0, 0, 1000]
    np.testing.assert_allclose(EXACT(counts, busy_share=0.3).share, [0.5, 0.5, 0, 0], atol=1e-9)
    assert EXACT([0, 0, 0, 1000], busy_share=0.3).share[-1] == pytest.approx(1)


def test_drift_is_found_only_where_the_rates_wander_and_widens_the_interval():
    random = np.random.default_rng(0)
    confusions = random.multinomial(500, RATES, (400, 3))
    confusions[:, 0] = random.multinomial(500, random.dirichlet(RATES[0] * 19, 400))
    drift = measure_drift(confusions)
    np.testing.assert_allclose(drift, [1 / 20, 0, 0], rtol=0.15)
    counts = np.array([5000, 3000, 2000]) @ RATES
    wide, narrow = ShareCorrector(RATES * 1e9, drift, EVEN)(counts), EXACT(counts)
    assert (wide.high - wide.low)[0] > 5 * (narrow.high - narrow.low)[0]


def test_a_dim_class_gets_back_what_brighter_particles_hid():
    outshone = measure_outshone(np.array([1.0, 2, 1, 2, 10, 20]), np.repeat([0, 1, 2], 2))
    np.testing.assert_allclose(outshone, [[0.5, 0.5, 1], [0.5, 0.5, 1], [0, 0, 0.5]], atol=0.01)
    corrector, counts = ShareCorrector(RATES * 1e9, np.zeros(3), outshone), np.array([5e3, 0, 5e3]) @ RATES
    np.testing.assert_allclose(corrector(counts).share, [0.5, 0, 0.5, 0], atol=1e-9)
    np.testing.assert_allclose(corrector(counts, busy_share=0.3).share, [0.537, 0, 0.463, 0], atol=1e-3)
