import socket
from urllib.parse import urlsplit

import numpy as np

from photic.daemon.dashboard.panels import Profile, Series
from photic.formats.table import TIME, Column, Schema, Table, View
from tests.browser import chromium_page
from tests.station import running_station, stored
from tests.support import wait_until

MARKUP = "<img src=x onerror=\"document.title='run'\">=1+1 ../"


def test_an_operator_watches_samples_and_acknowledges_on_a_phone(tmp_path, counter):
    alerts = [{"preset": "high", "average_s": 0, "persist_s": 0}]
    with (
        running_station(tmp_path, counter, name=MARKUP, dashboard="127.0.0.1:0", alerts=alerts) as station,
        chromium_page(390, 800) as page,
    ):
        url = urlsplit(station.client.dashboard_url)
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        stalled = socket.create_connection((url.hostname, url.port))
        stalled.sendall(b"GET /plotly/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n")

        page.goto(url.geturl())
        page.wait_for_selector(".pill.running")
        page.wait_for_selector(".panel .scatterlayer path", state="attached")
        assert page.inner_text("h1") == MARKUP and page.locator("img").count() == 0
        assert "token" not in page.url
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        page.get_by_role("button", name="sample").click()
        page.fill("[name=name]", MARKUP)
        page.fill("[name=readings]", "many")
        page.click("button[type=submit]")
        page.wait_for_selector("#form-error:has-text('valid integer')")
        page.fill("[name=readings]", "2")
        page.click("button[type=submit]")
        page.wait_for_selector(".command:has-text('sample done')")

        page.get_by_role("button", name="acknowledge").click()
        page.wait_for_selector(".alert.acknowledged")
        assert wait_until(lambda: station.status()["alerts"])[0]["acknowledged"]

        assert station.stop() == 0
        page.wait_for_selector("#offline:has-text('does not answer')")
        assert hosts - {""} == {url.netloc}
        stalled.close()

    readings = stored(station.data, "counter.readings")
    assert MARKUP in readings["note"] and (np.diff(readings["number"]) == 1).all()


def test_panels_stay_bounded_and_show_gaps():
    schema = Schema("s", (TIME, Column("x"), Column("cast", "i4")))
    series = Series(schema, View("series", "", ("x",)))
    profile = Profile(schema, View("profile", "", ("x",), along="x", restart_on="cast"))
    for day in range(3):
        seconds = np.arange(day * 86_400, day * 86_400 + 80_000, 10)
        table = Table(
            schema, {"time": seconds * 10**9, "x": seconds, "cast": np.full(len(seconds), day // 2)}
        )
        series.add(table)
        profile.add(table)
    recent, whole_day = series.content(is_day=False), series.content(is_day=True)
    assert (len(recent["x"]), len(whole_day["x"])) == (600, 1441)
    assert np.isnan(whole_day["traces"][0]["y"]).sum() == 1
    depths = profile.content(is_day=False)["y"]
    assert len(depths) <= 1200 and depths[0] == 2 * 86_400 and depths[-1] > 2 * 86_400 + 79_900
