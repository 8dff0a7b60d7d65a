from types import SimpleNamespace

import numpy as np
import pytest

from photic.calibration.analyser import AnalyserCalibration
from photic.calibration.beads import Counting, fit_beads
from photic.dsp.pulse_names import FEATURE_NAMES
from photic.errors import PhoticError
from photic.formats.record import CONNECTED, GAP, PHASE, STATION, STOP, Record
from photic.instruments.pfsa.acquisition import Acquisition, card_wiring
from photic.instruments.pfsa.instrument import Pfsa
from photic.models.particles.training import fit_classifier
from photic.pipelines.pfsa import records
from photic.pipelines.pfsa.arrays import find_particles
from photic.pipelines.pfsa.detection import Wiring
from photic.pipelines.pfsa.settings import PfsaSettings
from photic.simulators.pfsa.recording import simulate
from tests.pfsa_signals import MATRIX, RATE_HZ, make_signal
from tests.station import Replay
from tests.support import assert_tables_equal

SCALE = 2.0**-12
WIRING = Wiring(RATE_HZ, np.full(5, SCALE), np.zeros(5), np.zeros(5), -32768, 32767, 1)
FLOW_ML_PER_S = 0.05
WIDE, NARROW = 12, 4
PERIOD = 2000
CENTRES = np.arange(1000, 2 * RATE_HZ, PERIOD)
SIGNAL = make_signal(2 * RATE_HZ, CENTRES, sigma=np.resize([WIDE, NARROW, NARROW, NARROW], 200), shot=True)
"""Two seconds, with 100 pulses a second, a quarter of them wide."""


def find(signal):
    return find_particles(signal, RATE_HZ, MATRIX, volts_per_count=SCALE, threads=1)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assets")
    AnalyserCalibration(MATRIX, {"detector_gains": [1, 1, 1, 1, 1]}).save(folder / "calibration")
    sigma = np.resize([WIDE, NARROW], 1000)
    found = find(make_signal(400_000, np.arange(200, 400_000, 400), sigma=sigma, shot=True, seed=5))
    rows = np.column_stack([found.particles[name] for name in FEATURE_NAMES])
    for name, labels, simulated in [("model", ["wide", "narrow"], False), ("other", ["long", "short"], True)]:
        marks = {"conditions": found.conditions, "simulated": simulated, "max_epochs": 10}
        fit_classifier(rows, np.resize(labels, len(rows)), FEATURE_NAMES, **marks).save(folder / name)
    counting = Counting(found.pulses, found.live_s, found.busy_s, found.baseline, found.noise)
    fit_beads(counting, counting.rate_per_s / FLOW_ML_PER_S, conditions=found.conditions).save(
        folder / "beads"
    )
    return {path.name: str(path) for path in folder.iterdir()}


class Rig:
    """The source's trigger and the pipeline, with a clock that follows the samples."""

    def __init__(self, folder, files, **changes):
        named = {name: files[name] for name in ("calibration", "model", "beads")}
        self.settings = {
            **named,
            "digitiser": {"driver": "scpi", "address": "-"},
            "interval_s": 0.5,
            **changes,
        }
        self.replay = Replay(folder, "pfsa", self.settings)
        self.rows, self.position, self.restarts = self.replay.rows, 0, False
        self.acquisition = Acquisition(self, WIRING, PfsaSettings(**self.settings))
        self.payloads = []

    def record(self, kind, payload):
        self.payloads.append(payload)
        self.replay.feed("digitiser", kind, payload, at_s=self.position / RATE_HZ + 0.003)
        if self.restarts:
            self.replay.restart_from_checkpoint()

    def play(self, signal, block_frames=10_000):
        for start in range(0, len(signal), block_frames):
            self.position += len(block := signal[start : start + block_frames])
            self.acquisition.take(block, records.Stamp(self.position, self.position * (10**9 // RATE_HZ)))
        return self

    def phase(self, name, /, **details):
        self.replay.feed(STATION, PHASE, {"sequence": "sample", "phase": name, **details})

    def stop(self):
        self.acquisition.interrupt()
        self.replay.feed(STATION, STOP)
        return self


def test_particles_equal_those_of_the_file_and_carry_their_ids(tmp_path, files):
    particles, expected = Rig(tmp_path, files).play(SIGNAL).stop().rows("particles"), find(SIGNAL).particles
    for name in ("start_sample", "n_samples", "flags", *FEATURE_NAMES):
        np.testing.assert_array_equal(particles[name], expected[name], err_msg=name)
    is_known = particles.names("label") != "unknown"
    assert is_known.mean() > 0.9
    assert np.all((particles.names("label") == np.resize(["wide", *["narrow"] * 3], 200))[is_known])
    assert set(particles.names("calibration")) == {
        AnalyserCalibration(MATRIX, {"detector_gains": [1] * 5}).id
    }
    assert len(particles.names("model")[0]) == 12


def test_intervals_count_every_particle_and_give_shares_and_concentration(tmp_path, files):
    rig = Rig(tmp_path, files).play(SIGNAL).stop()
    rows = rig.rows("intervals")
    assert rows["pulses"].tolist() == rows["counts"].sum(axis=1).tolist()
    assert (len(rows), rows["pulses"].sum(), rows["flags"].max()) == (4, 200, 0)
    assert rows["live_s"].sum() == pytest.approx(2)
    assert rows["busy_s"].sum() * RATE_HZ == pytest.approx(rig.rows("particles")["n_samples"].sum())
    np.testing.assert_allclose(rows["particles_per_ml"], 100 / FLOW_ML_PER_S, rtol=0.05)
    wide = rows.schema.axes["class"].values.index("wide")
    np.testing.assert_allclose(rows["share"][:, wide], 0.25, atol=0.04)
    np.testing.assert_allclose(rows["per_ml"].sum(axis=1), rows["particles_per_ml"])
    np.testing.assert_allclose(rows["noise_ratio"], 1, atol=0.1)
    np.testing.assert_allclose(rows["channel_baseline"][0] / SCALE, [100, 140, -30, 75, 220], atol=0.3)
    preview = rig.rows("preview")
    assert len(preview) == 8
    np.testing.assert_allclose(preview["q"][:, 25], 0.3, atol=0.03)


@pytest.mark.parametrize(
    ("keeps_all", "block_frames", "restarts"), [(0, 777, 0), (0, 150_000, 1), (1, 9001, 1)]
)
def test_blocks_restarts_and_keeping_every_sample_change_no_row(
    tmp_path, files, keeps_all, block_frames, restarts
):
    expected = Rig(tmp_path / "plain", files).play(SIGNAL).stop()
    rig = Rig(tmp_path, files, keep_every_sample=bool(keeps_all))
    rig.restarts = restarts
    rig.play(SIGNAL, block_frames).stop()
    for stream in ("particles", "intervals", "preview"):
        assert_tables_equal(rig.rows(stream), expected.rows(stream))


@pytest.mark.parametrize("keeps_all", [False, True])
def test_an_overflow_past_32_bits_is_a_gap_and_times_stay_right(tmp_path, files, keeps_all):
    rig = Rig(tmp_path, files, keep_every_sample=keeps_all)
    rig.position = first = 5 * 86_400 * RATE_HZ
    rig.play(SIGNAL[:51_000]).acquisition.interrupt()
    rig.replay.feed("digitiser", GAP, {"reason": "overflow", "count": 1})
    rig.position += 30_500
    particles = rig.play(SIGNAL[81_500:]).stop().rows("particles")

    centres = first + CENTRES[(CENTRES <= 51_000) | (CENTRES > 81_500)]
    assert np.flatnonzero(particles.flagged("cut_off")).tolist() == [25]
    np.testing.assert_allclose(particles["start_sample"] - centres, -30, atol=30)
    assert (particles["time"] - rig.replay.start_ns).tolist() == (particles["start_sample"] * 5000).tolist()
    intervals = rig.rows("intervals")
    assert intervals["lost_s"].sum() == pytest.approx(30_500 / RATE_HZ)
    assert intervals["live_s"].sum() == pytest.approx(2 - 30_500 / RATE_HZ)
    assert intervals.flagged("gap").tolist() == [True, False, False, False]
    assert intervals["particles_per_ml"][0] == pytest.approx(100 / FLOW_ML_PER_S, rel=0.05)


def test_a_sample_names_its_particles_and_gets_one_row(tmp_path, files):
    rig = Rig(tmp_path, files)
    rig.restarts = True
    rig.phase("flush", name="=pond", kind="sample")
    rig.play(SIGNAL[:100_000]).phase("measure", name="=pond", kind="sample", label="mixed", known_per_ml=None)
    rig.play(SIGNAL[100_000:300_000]).phase("finish")
    rig.phase("done")
    rig.play(SIGNAL[300_000:]).stop()

    particles, (row,) = rig.rows("particles"), [rig.rows("samples").to_xarray().isel(time=0)]
    assert particles["sample"].tolist() == [0] * 50 + [1] * 100 + [0] * 50
    assert set(particles.names("sample_name")[50:150]) == {"=pond"}
    assert [row[key].item() for key in ("sample", "name", "label", "status")] == [1, "=pond", "mixed", "done"]
    assert row["counts"].sum() == row["particles"] == 100
    assert row["particles_per_ml"] == pytest.approx(100 / FLOW_ML_PER_S, rel=0.05)
    assert rig.rows("intervals").flagged("not_sample").tolist()[:2] == [True, False]


@pytest.mark.parametrize("ending", ["cancelled", "crash"])
def test_a_blank_says_nothing_of_the_water_and_ends_however_it_ends(tmp_path, files, ending):
    rig = Rig(tmp_path, files)
    rig.phase("measure", name="blank", kind="blank", label="")
    rig.play(make_signal(250_000))
    rig.replay.configure(rig.settings, new_run=True) if ending == "crash" else rig.phase(ending)
    assert rig.rows("samples")["status"].tolist() == ["failed" if ending == "crash" else ending]
    assert np.isnan(rig.rows("intervals")["per_ml"]).all()
    assert not rig.play(SIGNAL).rows("particles")["sample"].any()
    assert np.isfinite(rig.rows("intervals")["per_ml"][-1]).all()


def test_clean_water_reads_zero_but_a_stopped_pump_reads_nothing(tmp_path, files):
    rig, quiet = Rig(tmp_path, files, pump={"address": "-"}), make_signal(110_000)
    rig.replay.feed("pump", "pump", {"running": True, "rpm": 50})
    rig.play(quiet).play(quiet)
    rig.replay.feed("pump", GAP, {"reason": "disconnected"})
    rows = rig.play(quiet).play(quiet).rows("intervals")
    assert rows["per_ml"][0].tolist() == [0, 0, 0]
    assert rows.flagged("no_flow")[-1]
    assert np.isnan([rows["particles_per_ml"][-1], rows["rate_per_s"][-1]]).all()


@pytest.mark.parametrize("has_beads", [True, False])
def test_water_too_dense_to_count_is_a_lower_bound(tmp_path, files, has_beads):
    dense = make_signal(20_000, np.random.default_rng(0).uniform(0, 20_000, 6000), height=1000)
    rig = Rig(tmp_path, files, **({} if has_beads else {"beads": None})).play(SIGNAL[:200_000])
    rows = rig.play(np.tile(dense[100:-100], (11, 1))).rows("intervals")
    assert rows.flagged("lower_bound").tolist() == [False, False, True, True]
    assert np.isnan([rows["rate_per_s"][-1], *rows["share"][-1]]).all()
    assert not has_beads or np.isnan(rows["per_ml"][-1]).all()
    assert not has_beads or rows["particles_per_ml"][-1] > 10 * rows["particles_per_ml"][0]


@pytest.mark.parametrize(("kind", "per_ml"), [("Microcystis", 2e5), ("PS 0.5 um", 2e5), ("PS 10 um", 1e6)])
def test_a_station_that_starts_in_a_gapless_bloom_does_not_take_it_for_clean(tmp_path, files, kind, per_ml):
    bloom = simulate([kind], per_ml=per_ml, seconds=0.54).counts
    rig = Rig(tmp_path, files, beads=None).play(bloom)
    rig.phase("measure", name="not filtered", kind="blank")
    rig.play(bloom).phase("finish")
    rows = rig.play(bloom).play(bloom).rows("intervals")
    assert rows["live_s"][rows.flagged("lower_bound")].sum() == rows["live_s"].sum() > 1.5
    assert np.isnan(rows["rate_per_s"]).all()

    after = rig.play(SIGNAL).rows("intervals")
    assert not after["flags"][-1]
    assert (after["rate_per_s"][-1], after["noise_ratio"][-1]) == pytest.approx((100, 1), rel=0.1)


@pytest.mark.parametrize("lowpass_hz", [2000, 20_000, 90_000, 100_000])
def test_correlated_noise_is_no_bloom_through_any_filter(tmp_path, files, lowpass_hz):
    rig = Rig(tmp_path, files, beads=None, model=None, detection={"lowpass_hz": lowpass_hz})
    assert rig.play(simulate({}, seconds=0.8).counts).rows("intervals")["flags"].tolist() == [0]


def test_detectors_held_at_the_card_s_limit_do_not_read_as_clear_water(tmp_path, files):
    rows = Rig(tmp_path, files).play(np.full((160_000, 5), 32767, np.int16)).rows("intervals")
    assert rows.flagged("lower_bound").tolist() == [True]
    assert np.isnan([*rows["particles_per_ml"], *rows["per_ml"][0]]).all()


@pytest.mark.parametrize("keeps_all", [False, True])
def test_a_model_swap_loses_no_particle(tmp_path, files, keeps_all):
    rig = Rig(tmp_path, files, simulated=True, keep_every_sample=keeps_all).play(SIGNAL[:131_000])
    rig.replay.restart_from_checkpoint()
    rig.replay.configure({**rig.settings, "model": files["other"]})
    particles = rig.play(SIGNAL[131_000:]).stop().rows("particles")
    np.testing.assert_array_equal(particles["i_kurt"], find(SIGNAL).particles["i_kurt"])
    assert [len(set(particles.names("model")[rows])) for rows in np.s_[:65, 65:, :]] == [1, 1, 2]
    assert np.nansum(rig.rows("intervals")["counts"]) == 200


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "other"}, "trained on a simulator"),
        ({"model": "beads"}, "not a Photic particle classifier"),
        ({"peak_fraction": 0.2}, "peak_fraction = 0.1"),
        ({"digitiser": {"driver": "scpi", "address": "-", "rate_hz": 1e5}}, "lowpass_hz = 20000"),
        ({"detector_gains": [1, 1, 1, 1, 2]}, "detector_gains"),
        ({"detection": {"threshold_sigma": 8}}, "Bead calibration .* threshold_sigma"),
    ],
)
def test_files_made_under_other_conditions_are_refused(tmp_path, files, changes, message):
    with pytest.raises(AssertionError, match=message):
        Rig(tmp_path, files, **{key: files.get(str(value), value) for key, value in changes.items()})


def test_a_reconnected_card_may_number_its_samples_afresh(tmp_path, files):
    rig = Rig(tmp_path, files).play(SIGNAL[:150_000])
    rig.acquisition.interrupt()
    rig.replay.feed("digitiser", CONNECTED, {"identity": "card"})
    rig.position, rig.replay.start_ns = 0, rig.replay.start_ns + 10**10
    particles = rig.play(SIGNAL[150_000:]).stop().rows("particles")
    assert len(particles) == rig.rows("intervals")["pulses"].sum() == 200
    assert np.all(np.diff(particles["time"]) > 0)


def test_a_damaged_record_is_refused_or_stays_within_its_samples(tmp_path, files):
    whole, rng = (
        np.frombuffer(Rig(tmp_path, files).play(SIGNAL[:20_000]).payloads[0], np.uint8),
        np.random.default_rng(0),
    )
    refused = 0
    for _ in range(500):
        damaged = whole[: rng.choice([len(whole), rng.integers(len(whole))], p=[0.8, 0.2])].copy()
        damaged[:400][rng.integers(0, min(400, max(len(damaged), 1)), 3 * bool(len(damaged)))] = rng.integers(
            256
        )
        record = Record("digitiser", records.WINDOWS, damaged.tobytes())
        try:
            records.decode_head(record)
            samples, windows, _ = records.decode_windows(record, 4)
        except PhoticError:
            refused += 1
        else:
            assert np.all(
                (windows["row"] >= 4) & (windows["row"] + windows["length"] + 4 + 16 <= len(samples))
            )
    assert 100 < refused < 500


def test_only_keeping_every_sample_lets_replay_change_the_trigger(tmp_path, files):
    rig = Rig(tmp_path, files, keep_every_sample=True, beads=None)
    stricter = {**rig.settings, "detection": {"least_threshold_v": 0.5}}
    rig.replay.configure(stricter)
    signal = make_signal(40_000, [10_000, 20_000, 30_000], height=[4000, 400, 4000])
    assert len(rig.play(signal).stop().rows("particles")) == 2 == find(signal).pulses - 1
    assert "detection" not in Pfsa(PfsaSettings(**stricter)).acquisition_keys()
    assert "detection" in Pfsa(PfsaSettings(**stricter | {"keep_every_sample": False})).acquisition_keys()


@pytest.mark.parametrize("keeps_every_sample", [False, True])
def test_a_quiet_twelve_bit_cards_flicker_is_no_particle(tmp_path, files, keeps_every_sample):
    rig = Rig(tmp_path, files, keep_every_sample=keeps_every_sample)
    settings, card = PfsaSettings(**rig.settings), SimpleNamespace(**vars(WIRING), count_step=16)
    rig.acquisition = Acquisition(rig, card_wiring(card, settings), settings)
    flicker = np.random.default_rng(0).random((200_000, 5)) < 0.002
    pulse = np.rint(40 * np.exp(-((np.arange(200_000) - 60_000) ** 2) / 200))
    rig.play((16 * (flicker + pulse[:, None])).astype(np.int16)).stop()
    assert len(rig.rows("particles")) == 1
