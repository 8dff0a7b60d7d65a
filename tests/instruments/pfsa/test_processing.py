import numpy as np
import polars as pl
import pytest
from nptdms import ChannelObject, TdmsWriter

from photic.calibration.analyser_fit import Readings, fit_analyser
from photic.dsp.pulse_names import CHANNELS, FEATURE_NAMES
from photic.errors import PhoticError
from photic.formats import signals, table_blocks
from photic.formats.hdf5 import read_hdf5
from photic.instruments.pfsa import processing
from photic.models.particles.training import fit_classifier
from photic.pipelines.pfsa.arrays import find_particles
from photic.pipelines.pfsa.detection import Detection
from photic.simulators.pfsa.recording import simulate
from tests.pfsa_signals import MATRIX, RATE_HZ, STOKES, make_signal

CENTRES = np.arange(700, 12_000, 1000)
COUNTS = make_signal(12_000, CENTRES)
VOLTS = COUNTS / 4096
CYTOSENSE = ["FWS L", "FWS R", "SWS HS", "SWS LS", "FL Red HS"]


@pytest.fixture
def process(photic, tmp_path):
    np.savetxt(tmp_path / "A.csv", MATRIX, delimiter=",")

    def run(recording, *options, rate=RATE_HZ, output="out.csv"):
        """Returns the table, or the error."""
        if isinstance(recording, np.ndarray):
            np.save(tmp_path / "in.npy", recording)
            recording = tmp_path / "in.npy"
        given = ["--calibration", tmp_path / "A.csv", *(["--rate", rate] if rate else []), *options]
        outcome = photic("pfsa", "process", recording, *given, "-o", tmp_path / output)
        if outcome.status:
            assert not (tmp_path / output).exists()
            return outcome.err
        table = (read_hdf5 if output.endswith(".h5") else pl.read_csv)(tmp_path / output)
        (tmp_path / output).unlink()
        return table

    return run


def assert_right(table):
    assert len(table) == len(CENTRES)
    np.testing.assert_allclose(np.array(table["start_sample"] + table["n_samples"] / 2), CENTRES, atol=8)
    means = np.column_stack([table[name] for name in FEATURE_NAMES[1:4]])
    np.testing.assert_allclose(means, [STOKES[1:]] * len(CENTRES), atol=0.005)


def channels_of(archive):
    return archive["mv"][:, [list(archive["channels"]).index(name) for name in CYTOSENSE]]


@pytest.mark.parametrize("direction", [1, -1], ids=["rising drift", "falling drift"])
def test_real_beads_at_six_deviations_in_real_noise(real_data, process, direction):
    background = channels_of(np.load(real_data / "pfsa/cytosense_background.npz"))[::direction]
    beads = np.load(real_data / "pfsa/cytosense_bead_pulses.npz")
    # The deviation without the slow drift, which is the smaller, so the test is the harder.
    deviation = np.median(background[:64_000].sum(axis=1).reshape(-1, 1000).std(axis=1))
    signal, peaks = background.copy(), []
    for number, pulse in enumerate(np.split(channels_of(beads) - 0.5, beads["offsets"][1:-1])):
        start = 120 * (number + 1)
        signal[start : start + len(pulse)] += pulse * 6 * deviation / pulse.sum(axis=1).max()
        peaks.append(start + pulse.sum(axis=1).argmax())

    assert len(process(background, rate=4e6)) == 0
    found = process(signal, rate=4e6)
    starts, stops = found["start_sample"].to_numpy(), (found["start_sample"] + found["n_samples"]).to_numpy()
    inside = np.searchsorted(peaks, stops) - np.searchsorted(peaks, starts)
    assert (len(peaks), np.sum(inside == 1), np.sum(inside != 1)) == (535, 535, 0)


def test_the_real_droplet_trace_has_54_dips(real_data, process):
    path = real_data / "pfsa/droplet_trace.csv"
    found = process(path, "--channels", "side_scatter", rate=1000, output="out.h5")
    is_deep = pl.read_csv(path)["side_scatter"].to_numpy() < 5
    assert len(found) == 54
    assert all(
        is_deep[a : a + n].any() for a, n in zip(found["start_sample"], found["n_samples"], strict=True)
    )
    assert found.flagged("cut_off")[0]
    assert np.isnan(found["q_mean"]).all()
    assert "--channels" in process(path, rate=1000)


def test_the_real_tdms_file_is_read(real_data, process):
    path = real_data / "pfsa/ni_daqmx_raw.tdms"
    with signals.open_signal(path, ["first channel", "2"], CHANNELS) as signal:
        (block,) = signal.blocks
    assert (block.shape, signal.rate_hz) == ((2000, 2), 50_000)
    np.testing.assert_allclose(block[:3, 0], [-0.18403, 0.14801, -0.24506], atol=1e-5)
    assert len(process(path, "--channels", "1,2,3,4,5", rate=None)) == 0
    assert "7 channels" in process(path)
    assert "sampled at 50000 Hz" in process(path, "--channels", "1,2,3,4,5")


def test_the_columns_are_the_promised_ones(process):
    table = process(VOLTS)
    assert table.columns == ["start_sample", "n_samples", *FEATURE_NAMES, "flags", "calibration"]
    assert_right(table)
    np.testing.assert_allclose(
        table["i_mean"], process(COUNTS, "--volts-per-count", 1 / 4096)["i_mean"], rtol=1e-4
    )


@pytest.mark.parametrize(
    "samples",
    [
        VOLTS.T,
        np.asfortranarray(VOLTS),
        -VOLTS,
        ~COUNTS,
        COUNTS.astype(">i2"),
        COUNTS + np.int32(40_000),
        VOLTS * 1e-6,
    ],
    ids=["transposed", "fortran", "negative", "negative counts", "big-endian", "int32", "microvolts"],
)
def test_arrays_as_people_save_them(process, samples):
    assert_right(process(samples))


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("", [1, 2, 3, 4, 5]),
        ("Time (s),ch1,ch2,ch3,ch4,ch5", [0, 1, 2, 3, 4, 5]),
        ("F [V],t,i4 [V],i3 [V],i2 [V],i1 [V]", [5, 0, 4, 3, 2, 1]),
        ("fluorescence,I1,I2,I3,I4", [5, 1, 2, 3, 4]),
    ],
)
def test_text_files_whole_and_in_pieces(process, tmp_path, monkeypatch, header, order):
    columns = np.column_stack([np.arange(len(VOLTS)) / RATE_HZ, VOLTS])[:, order]
    np.savetxt(tmp_path / "in.csv", columns, "%.6f", ",", header=header, comments="")
    assert_right(whole := process(tmp_path / "in.csv"))
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", 200_000)
    monkeypatch.setattr(signals, "BLOCK_FRAMES", 5000)
    assert process(tmp_path / "in.csv").equals(whole)

    lines = (tmp_path / "in.csv").read_text().splitlines()
    lines[11_000] = lines[11_000].rpartition(",")[0] + ","
    (tmp_path / "in.csv").write_text("\n".join(lines))
    assert "line 11001" in process(tmp_path / "in.csv")


def test_whole_numbers_in_a_text_file_are_counts(process, tmp_path):
    np.savetxt(tmp_path / "in.csv", COUNTS, "%d", ",")
    table = process(tmp_path / "in.csv", output="out.h5")
    assert table.schema["i_mean"].units == "counts"
    np.testing.assert_array_equal(table["i_mean"], process(COUNTS, output="out.h5")["i_mean"])
    assert (
        process(tmp_path / "in.csv", "--volts-per-count", 1e-3, output="out.h5").schema["i_mean"].units == "V"
    )


def test_a_twelve_bit_cards_steps_in_a_text_file_are_no_particles(process, tmp_path):
    steps = np.where(np.random.default_rng(0).random(len(COUNTS)) < 0.002, 16, 0)
    counts = steps + np.rint(500 * np.exp(-((np.arange(len(COUNTS)) - 6000) ** 2) / 200)) * 16
    np.savetxt(tmp_path / "in.csv", counts, "%d")
    assert len(process(tmp_path / "in.csv")) == 1


@pytest.mark.parametrize(("step", "dtype"), [(16, np.int16), (16, np.int32), (10 / 2048, np.float32)])
def test_a_quiet_twelve_bit_cards_flicker_is_no_particle(step, dtype):
    flicker = np.random.default_rng(0).random((200_000, 5)) < 0.002
    pulse = np.rint(40 * np.exp(-((np.arange(200_000) - 60_000) ** 2) / 200))
    found = find_particles(((flicker + pulse[:, None]) * step).astype(dtype), RATE_HZ, MATRIX)
    assert len(found.particles) == 1 and abs(found.particles["start_sample"][0] - 60_000) < 50


def test_a_model_of_volts_says_how_to_use_it_on_counts():
    features = np.random.default_rng(0).normal(size=(200, len(FEATURE_NAMES)))
    model = fit_classifier(features, ["a", "b"] * 100, FEATURE_NAMES, conditions={"units": "V"}, max_epochs=1)
    with pytest.raises(PhoticError, match="--volts-per-count"):
        find_particles(COUNTS, RATE_HZ, MATRIX, model=model)
    assert find_particles(COUNTS, RATE_HZ, MATRIX, model=model, volts_per_count=1).pulses


def test_the_long_rise_of_a_pulse_without_noise_is_no_column_of_times():
    pulses = sum(np.exp(-((np.arange(20_000) - centre) ** 2) / 800) for centre in (400, 5000, 12_000))
    assert find_particles(pulses, RATE_HZ, None).pulses == 3


def test_an_unnamed_column_of_times_does_not_pass_for_a_detector(process, tmp_path):
    timed = np.column_stack([np.arange(len(VOLTS)) / RATE_HZ, VOLTS[:, :4]])
    np.savetxt(tmp_path / "in.csv", timed, "%.6f", ",")
    assert "channel 1 only rises" in process(tmp_path / "in.csv")
    assert "channel 1 only rises" in process(timed)
    assert_right(process(timed, "--channels", "2,3,4,5"))


def write_tdms(path):
    with TdmsWriter(path) as writer:
        for part in np.array_split(VOLTS, 7):
            properties = {"wf_increment": 1 / RATE_HZ}
            writer.write_segment(
                [ChannelObject("run", f"Dev1/ai{n}", part[:, n], properties) for n in range(5)]
            )


def test_a_tdms_file_of_many_segments_states_its_own_rate(process, tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "BLOCK_FRAMES", 5000)
    write_tdms(tmp_path / "in.tdms")
    assert_right(process(tmp_path / "in.tdms", rate=None))


def test_a_tdms_file_that_was_cut_short_says_so(tmp_path):
    write_tdms(path := tmp_path / "in.tdms")
    assert processing.process(path, tmp_path / "out.csv", channels=["1"]).notes == []
    path.write_bytes(path.read_bytes()[:-800])
    found = processing.process(path, tmp_path / "out.csv", channels=[5])
    assert found.tally.live_s == pytest.approx(11_900 / RATE_HZ)
    assert found.notes == ["The file was cut short while it was written. Its first 11,900 samples were read."]


def test_a_direction_that_had_to_be_guessed_is_admitted(tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "BLOCK_FRAMES", 5000)
    np.save(path := tmp_path / "in.npy", -make_signal(40_000, [30_000, 35_000])[:, 0])
    guessed = processing.process(path, tmp_path / "out.csv", rate_hz=RATE_HZ)
    assert "--polarity negative" in guessed.notes[0]
    told = processing.process(
        path, tmp_path / "out.csv", rate_hz=RATE_HZ, detection=Detection(polarity="negative")
    )
    assert (guessed.tally.particles, told.tally.particles, told.notes) == (0, 2, [])


@pytest.mark.parametrize("matrix", [np.ones((4, 4)), np.eye(3), np.full((4, 4), np.nan)])
def test_an_array_that_cannot_be_the_matrix_is_refused(matrix):
    with pytest.raises(PhoticError, match="The calibration"):
        find_particles(COUNTS, RATE_HZ, matrix)


@pytest.mark.parametrize("suffix", ["npy", "tdms"])
def test_a_damaged_file_gives_samples_or_a_clear_error(tmp_path, suffix):
    path, rng = tmp_path / f"in.{suffix}", np.random.default_rng(0)
    write_tdms(path) if suffix == "tdms" else np.save(path, VOLTS)
    whole, refused = np.fromfile(path, np.uint8), 0
    for _ in range(60):
        damaged = whole[: rng.choice([len(whole), rng.integers(400, len(whole))])].copy()
        damaged[rng.integers(0, 400, 2)] = rng.integers(0, 256, 2)
        damaged.tofile(path)
        try:
            with signals.open_signal(path, (), CHANNELS) as signal:
                assert all(block.ndim == 2 for block in signal.blocks)
        except PhoticError:
            refused += 1
    assert refused > 10


def test_a_calibration_of_negative_detectors_finds_their_pulses(tmp_path):
    states = np.column_stack([np.ones(6), np.vstack([np.eye(3), -np.eye(3)])])
    calibration = fit_analyser(Readings("abcdef", -states @ np.linalg.inv(MATRIX).T, states))
    assert_right(find_particles(-VOLTS, RATE_HZ, calibration).particles)
    calibration.save(tmp_path / "A.h5")
    np.save(tmp_path / "in.npy", VOLTS)
    found = processing.process(
        tmp_path / "in.npy", tmp_path / "out.csv", rate_hz=RATE_HZ, calibration=tmp_path / "A.h5"
    )
    assert "--polarity positive" in found.notes[0]


def test_clipping_is_found_in_a_file_of_volts(process):
    volts = make_signal(12_000, [3000, 6000], height=[4000, 20_000]) / 1000
    assert process(volts)["flags"].to_list() == [0, 0]
    assert process(volts.clip(None, 10))["flags"].to_list() == [0, 1]
    assert process(volts, "--clip", 10)["flags"].to_list() == [0, 1]


def test_noise_free_pulses_are_found_and_a_flat_line_has_none(process):
    assert_right(process(make_signal(12_000, CENTRES, noise=0) / 4096))
    assert len(process(np.zeros((3000, 5)))) == 0


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.where(np.arange(12_000)[:, None] == 9000, np.nan, VOLTS), [], "sample 9000 of channel 1 is nan"),
        (np.empty((0, 5)), [], "0 x 5"),
        (VOLTS[:, :3], [], "3 channels"),
        (VOLTS.astype(complex), [], "not (n, 5) real numbers"),
        (np.zeros((9, 9, 5)), [], "not (n, 5) real numbers"),
        (VOLTS, ["--channels", "1,2,3,4,9"], "no '9'"),
        (VOLTS, ["--channels", "1,2"], "2 channels"),
        (VOLTS, ["--rate", "nan"], "positive number"),
        (VOLTS, ["--lowpass", "10"], "too low"),
        (VOLTS, ["--threshold", "1"], "threshold_sigma"),
        (-VOLTS, ["--clip", "10"], "give the lower limit"),
        (VOLTS, ["--skew", "2"], "skew"),
    ],
)
def test_bad_input_names_its_cause(process, samples, options, message):
    assert message in process(samples, *options)


def test_a_recording_too_dense_to_count_says_so(photic, tmp_path):
    water = simulate(["Microcystis"], per_ml=300_000, seconds=0.2)
    assert find_particles(water.counts, RATE_HZ, water.matrix).looks_swamped
    assert not find_particles(COUNTS, RATE_HZ, MATRIX).looks_swamped
    np.save(tmp_path / "in.npy", water.counts[:, 0])
    for output in ("out.csv", "campaign/{name}.csv"):
        words = ["pfsa", "process", tmp_path / "in.npy", "--rate", RATE_HZ, "-o", tmp_path / output]
        assert "most particles were missed" in photic(*words).err


def test_a_campaign_gives_what_the_plain_command_does(process, photic, tmp_path):
    plain = process(VOLTS, "--threshold", 6)
    given = ["--rate", RATE_HZ, "--calibration", tmp_path / "A.csv", "--threshold", 6]
    words = ["pfsa", "process", tmp_path / "in.npy", *given, "-o", tmp_path / "out/{name}.csv"]
    assert "1 done" in photic(*words).err
    assert pl.read_csv(tmp_path / "out/in.csv").equals(plain)
    assert "1 skipped" in photic(*words).err


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_threads_and_block_edges_change_nothing(dtype):
    centres = np.arange(500, 1_100_000, 997)
    counts = np.tile(make_signal(99_700, centres[:100]), (11, 1)).astype(dtype)
    alone, shared = (find_particles(counts, RATE_HZ, MATRIX, threads=threads) for threads in (1, 3))
    assert alone.pulses == len(alone.particles) == pytest.approx(1100, abs=1)
    assert alone.live_s == pytest.approx(len(counts) / RATE_HZ)
    for name, values in alone.particles.arrays.items():
        np.testing.assert_array_equal(shared.particles[name], values)


def test_a_lower_low_pass_keeps_long_faint_pulses_whole():
    centres = np.arange(1000, 600_000, 1000)
    counts = make_signal(600_000, centres, sigma=50, height=25)
    found = find_particles(counts, RATE_HZ, MATRIX, detection=Detection(lowpass_hz=3 * RATE_HZ / 300))
    assert found.pulses == len(centres)
