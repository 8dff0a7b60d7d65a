from datetime import time

import pytest

from photic.daemon.config import load_config
from photic.daemon.schedule import Scheduled, Timetable
from tests.station import write_config

COUNTER = '[instruments.counter]\naddress = "x"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'instruments' is missing"),
        ("data = \n", "not valid TOML"),
        ('data = "C:\\Users\\me"\n' + COUNTER, "single quotes"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("#" * 2_000_000, "larger than the limit"),
        ('publsh = "x"\n' + COUNTER, "Did you mean 'publish'"),
        ('publish = "5740"\n' + COUNTER, "needs a host and a port"),
        ('publish = "tcp://0.0.0.0:5740"\n' + COUNTER, "needs keys"),
        ('control = "tcp://*:5741"\n' + COUNTER, "needs keys"),
        ('dashboard = "0.0.0.0:80"\n' + COUNTER, "needs keys"),
        ("[instruments.thing]\n", "not a kind of instrument"),
        ('[instruments."../up"]\nkind = "counter"\n', "a name has letters"),
        ("[instruments.counter]\n", "[instruments.counter]: 'address' is missing"),
        (COUNTER + 'gain_file = "absent"\n', "gain_file: there is no file"),
        (COUNTER + 'gain_file = "station.toml"\n', "holds no number"),
        (COUNTER + 'schedule = [{command = "smaple", every_s = 5}]\n', "'smaple' is not a command"),
        (COUNTER + 'schedule = [{command = "sample x"}]\n', "either every_s or at_utc"),
        (COUNTER + 'schedule = [{command = "sample x", at_utc = ["06:00+02:00"]}]\n', "takes no offset"),
        (
            COUNTER + 'schedule = [{command = "sample x", at_utc = ["07:00"]}]\n'
            "duty = {on_s = 600, every_s = 7200}\n",
            "resting at 07:00",
        ),
        (COUNTER + "[retention]\nresults_days = 3\n", "set journal_days too"),
        (COUNTER + '[health]\nskip = ["nonsense"]\n', "health.skip names 'nonsense'"),
        (COUNTER + '[[alerts]]\npreset = "high"\nname = "disk"\n', "another alert is named"),
        (COUNTER + '[[alerts]]\npreset = "low"\n', "They offer: high"),
        (COUNTER + '[[alerts]]\ntopic = "counter.readings"\ncolumn = "x"\nabove = 1\n', "has no 'x'"),
        (COUNTER + '[[alerts]]\ntopic = "counter.readings"\ncolumn = "note"\nabove = 1\n', "not a number"),
        (
            COUNTER + '[[alerts]]\ntopic = "counter.readings"\ncolumn = "scaled"\n',
            "either `above` or `below`",
        ),
        (COUNTER + '[[alerts]]\npreset = "high"\nunits = "cells/mL"\n', "particles are not cells"),
        (COUNTER + '[notify]\nurls = ["nonsense://me:hunter2@x"]\n', "address 1 of notify.urls is not"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_configuration_gets_one_clear_line_and_starts_nothing(tmp_path, photic, text, message):
    (tmp_path / "station.toml").write_text(text)
    for command in ("check", "run"):
        outcome = photic(command, tmp_path / "station.toml")
        assert outcome.status == 1
        assert message in outcome.err and outcome.err.count("\n") == 1 and "hunter2" not in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["station.toml"]


def test_a_file_saved_on_windows_in_other_letter_case_reads_the_same(tmp_path):
    (tmp_path / "s.toml").write_bytes(b'\xef\xbb\xbfData = "d"\r\n[Instruments.counter]\r\nAddress = "x"\r\n')
    config = load_config(tmp_path / "s.toml")
    assert (config.station.data, config.built["counter"].settings.address) == (tmp_path / "d", "x")


def test_check_probes_devices_and_sizes_the_disk(tmp_path, photic, meter, counter):
    config = write_config(tmp_path, counter)
    outcome = photic("check", config)
    assert outcome.status == 0
    assert "ok     counter.meter: counter" in outcome.out and "(10 GB a day) in a bloom" in outcome.out
    meter.fault = "unplugged"
    outcome = photic("check", config)
    assert outcome.status == 1 and "FAILED counter.meter" in outcome.out


def test_init_never_overwrites_and_service_quotes_its_paths(tmp_path, photic):
    assert photic("init", "counter", "-o", tmp_path / "100% a$b.toml").status == 0
    assert photic("init", "counter", "-o", tmp_path / "100% a$b.toml").status == 2
    assert photic("service", tmp_path / "100% a$b.toml", "-o", tmp_path / "p.service").status == 0
    unit = (tmp_path / "p.service").read_text()
    assert f'photic run "{tmp_path}/100%% a$$b.toml"\n' in unit
    assert {"Type=notify", "Restart=always", "WatchdogSec=120", "StartLimitIntervalSec=0"} < set(unit.split())


def test_a_scheduled_command_keeps_its_backslashes():
    assert Scheduled(command=r"model C:\new.h5 'a #1'", every_s=1).words == ["model", r"C:\new.h5", "a #1"]


def test_a_timetable_takes_turns_and_makes_up_no_missed_ones():
    entries = [Scheduled(command="a", every_s=10), Scheduled(command="b", every_s=100, first_after_s=5)]
    timetable = Timetable(entries, 0, 0)
    taken = [(due := timetable.take_due(now_s, 0)) and due.command for now_s in (0, 1, 55, 56, 57, 60)]
    assert taken == ["a", None, "b", "a", None, "a"]


def test_a_time_of_day_fires_once_a_day_even_if_the_clock_steps_back():
    timetable = Timetable([Scheduled(command="a", at_utc=(time(1),))], 0, 0)
    utc_times_s = (3599, 3601, 3602, 3500, 3601, 86_400 + 3605)
    assert [bool(timetable.take_due(0, utc_s)) for utc_s in utc_times_s] == [
        False,
        True,
        False,
        False,
        False,
        True,
    ]
