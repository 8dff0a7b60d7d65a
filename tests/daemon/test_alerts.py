import email
import email.policy
import itertools
import json
import math
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from photic.daemon.alerts.health import health_alerts
from photic.daemon.alerts.rules import Health, Rule
from photic.daemon.alerts.watch import Watch
from photic.formats.table import Axis, Column, Schema, Table
from photic.simulators.serving import TcpServer
from tests.station import running_station, write_config
from tests.support import wait_until

SCHEMA = Schema(
    "s", (Column("x", axes=(Axis("class", ("a", "b")),)), Column("flags", "u1", flags=("lower_bound",)))
)


def watch_of(**keys):
    defaults = {"name": "n", "instrument": "i", "stream": "s", "column": "x", "element": "B"}
    return Watch(Rule(**{**defaults, "average_s": 0, "persist_s": 0, **keys}))


def levels(watch, values, is_bound=False, start_s=0):
    seen = []
    for second, value in enumerate(values, start_s):
        watch.wait(1)
        watch.observe(Table.of_row(SCHEMA, x=[0, value], flags=is_bound), second)
        seen.append(watch.level and watch.level[1])
    return seen


def test_levels_rise_at_their_thresholds_and_fall_only_past_the_hysteresis():
    watch = watch_of(above={"red": 100, "amber": 10})
    assert levels(watch, [9, 10, 100, 91, 89, 9.1, 8.9]) == [
        None,
        "amber",
        "red",
        "red",
        "amber",
        "amber",
        None,
    ]
    assert levels(watch_of(below=10), [11, 10, 10.9, 11.1]) == [None, "alert", "alert", None]


def test_a_level_must_persist_both_to_rise_and_to_clear():
    values = [20, 20, 0, 20, 20, 20, 0, 20, 0, 0, 0]
    assert levels(watch_of(above=10, persist_s=2), values) == [None] * 5 + ["alert"] * 5 + [None]


def test_smoothing_finds_a_bloom_whose_single_readings_dip_below_the_level():
    values = [30, 30, 0] * 20
    assert levels(watch_of(above=10, persist_s=10), values)[-1] is None
    assert levels(watch_of(above=10, persist_s=10, average_s=5), values)[-1] == "alert"


def test_neither_a_lower_bound_nor_missing_data_clears_an_alert():
    watch = watch_of(above=10, no_data_s=3)
    assert levels(watch, [20, 1, 1], is_bound=True) == ["alert"] * 3
    assert levels(watch, [math.nan] * 4) == ["alert"] * 4
    assert watch.has_no_data
    assert levels(watch, [1]) == [None] and not watch.has_no_data


@pytest.mark.parametrize("is_silent", [False, True])
def test_time_without_data_is_no_evidence(is_silent):
    watch = watch_of(above=10, persist_s=300, average_s=60)
    assert levels(watch, [20] * 400)[-1] == "alert"
    for _ in range(2):
        watch.wait(400) if is_silent else levels(watch, [math.nan] * 400)
        assert levels(watch, [0]) == ["alert"]


def test_lower_bounds_that_settle_nothing_are_an_alert_of_their_own():
    watch = watch_of(above=10, persist_s=3)
    levels(watch, [5] * 6, is_bound=True)
    assert [alert.name for alert in watch.alerts()] == ["n.beyond_range"]


def test_renaming_a_level_does_not_clear_it_and_another_column_starts_afresh():
    old = watch_of(above=10)
    levels(old, [500])
    assert Watch(old.rule.model_copy(update={"element": "a"}), old.state).level is None
    assert Watch(old.rule.model_copy(update={"above": {"red": 100}}), old.state).level[1] == "red"


@pytest.mark.parametrize(
    ("cycle", "is_losing", "expected"),
    [
        (["connecting", *["reconnecting"] * 20, *["resting"] * 100], False, ["a.silence"]),
        (["reconnecting"] * 3 + ["running"], False, ["a.silence"]),
        (["running"], True, ["a.losses"]),
        (["connecting", *["running"] * 20, *["resting"] * 20], False, []),
    ],
)
def test_trouble_outlasts_rests_and_moments_of_health(cycle, is_losing, expected):
    troubles, seen = {}, []
    for second, state in enumerate(itertools.islice(itertools.cycle(cycle), 8000)):
        own = {"state": state, "detail": "", "simulated": False, "losses": {"error": second * is_losing}}
        status = {"instruments": {"a": own}, "free_bytes": 1e12, "simulated": False}
        seen.append([alert.name for alert in health_alerts(troubles, status, Health(), 1, False)])
    assert seen[1000:] == [expected] * 7000


def test_cells_are_particles_times_the_sites_conversion():
    assert levels(watch_of(above=1000, units="cells/mL", cells_per_particle=50), [19, 20]) == [None, "alert"]


def test_growth_needs_its_factor_within_its_time_and_above_its_floor():
    def grows(values):
        watch = watch_of(growth={"factor": 2, "within_s": 10, "floor": 5})
        levels(watch, values)
        return watch.state.is_growing

    assert grows([4, 6, 8])
    assert not grows([1, 2, 4])
    assert not grows([5 * 1.05**second for second in range(40)])


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert self.path == "/hook?sig=hunter2"
        self.server.attempts += 1
        self.server.titles += [body["title"]] * self.server.is_up
        self.send_response(200 if self.server.is_up else 500)
        self.end_headers()

    def do_GET(self):
        self.server.pings += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.titles, server.is_up, server.attempts, server.pings = [], True, 0, 0
        server.url = f"http://127.0.0.1:{server.server_port}/hook?sig=hunter2"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mail():
    def smtp(wire):
        wire.send(b"220 test\r\n")
        while True:
            if wire.receive_line().upper().startswith(b"DATA"):
                wire.send(b"354 go\r\n")
                letter = email.message_from_bytes(
                    wire.receive_line(b"\r\n.\r\n"), policy=email.policy.default
                )
                server.titles.append(letter["Subject"])
            wire.send(b"250 ok\r\n")

    with TcpServer(smtp) as server:
        server.titles = []
        server.url = f"mailto://127.0.0.1:{server.port}?from=a@example.org&to=b@example.org&mode=insecure"
        yield server


def test_an_alert_is_mailed_while_the_webhook_is_down_and_all_survives_a_kill(
    tmp_path, meter, counter, hook, mail
):
    hook.is_up = False
    settings = {
        "notify": {"urls": [hook.url, mail.url], "heartbeat_url": hook.url, "heartbeat_s": 1},
        "health": {"silence_s": 4, "low_disk_gb": 0},
        "alerts": [{"preset": "high", "average_s": 0, "persist_s": 0.2, "no_data_s": 4}],
    }

    def active():
        return {alert["name"]: alert for alert in station.status()["alerts"]}

    def saved():
        return '"acknowledged":true' in (station.data / "alerts.json").read_text()

    with running_station(tmp_path, counter, **settings) as station:
        wait_until(lambda: "photic: high: alert" in mail.titles and hook.attempts and hook.pings)
        station.client.acknowledge("high")
        wait_until(saved)
        since = active()["high"]["since"]
        station.stop(signal.SIGKILL)

    hook.is_up, meter.fault = True, "unplugged"
    with running_station(tmp_path, counter, state=None, **settings) as station:
        wait_until(
            lambda: {"photic: high.no_data: no data", "photic: counter.silence: silent"} <= {*hook.titles}
        )
        assert (active()["high"]["since"], active()["high"]["acknowledged"]) == (since, True)
        meter.fault = None
        wait_until(lambda: active().keys() == {"high"} and station.status()["undelivered"] == 0)

    assert hook.titles.count("photic: high: alert") == 1 and "photic: high: clear" not in hook.titles
    assert not any(b"hunter2" in path.read_bytes() for path in station.data.rglob("*") if path.is_file())


def test_a_low_disk_is_an_alert_and_is_repeated_until_acknowledged(tmp_path, counter, hook):
    settings = {"notify": {"urls": [hook.url], "remind_s": 0.5}, "health": {"low_disk_gb": 1e9}}
    with running_station(tmp_path, counter, **settings):
        wait_until(lambda: hook.titles.count("photic: disk: low") >= 2)


def test_check_sends_a_test_alert(tmp_path, photic, counter, hook):
    config = write_config(tmp_path, counter, notify={"urls": [hook.url]})
    assert photic("check", config, "--test-alert").status == 0 and hook.titles == ["photic: test"]
    hook.is_up = False
    assert "did not reach address 1" in photic("check", config, "--test-alert").out
