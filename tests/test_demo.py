"""All four instruments together: the station's guide, and a short fault campaign."""

import tomllib

import pytest
import tomli_w

import photic as library
from benchmarks import faults
from photic.daemon.config import load_config
from photic.instruments.kinds import KINDS
from tests import guide
from tests.browser import chromium_page
from tests.support import wait_until


def test_the_station_guide_runs(tmp_path, photic, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in guide.commands("station.md"):
        guide.run(photic, words)
    assert (tmp_path / "particles.csv").read_text().count("\n") > 10
    assert library.open_results("trial-again", "pfsa.particles").equals(
        library.open_results("trial", "pfsa.particles")
    )
    assert (tmp_path / "keys/laptop.key").is_file()


@pytest.mark.parametrize("kind", KINDS)
def test_an_unedited_template_fails_the_check_by_name(tmp_path, photic, kind):
    assert photic("init", kind, "-o", tmp_path / "station.toml").status == 0
    outcome = photic("check", tmp_path / "station.toml")
    assert (
        outcome.status == 1
        and kind in outcome.err.rpartition("station.toml")[2]
        and outcome.err.count("\n") == 1
    )


def test_the_dashboard_shows_every_instrument_and_the_demos_bloom(tmp_path):
    with faults.demo(tmp_path / "data", ()) as (station, _), chromium_page() as page:
        page.goto(station.client.dashboard_url)
        for panel in (
            "pfsa .shares",
            "pfsa .curves",
            "acs .curves",
            "acs .profile",
            "specim .profile",
            "asd .curves",
        ):
            page.wait_for_selector(f"#instrument-{panel} .scatterlayer path", state="attached")
        page.wait_for_function("() => document.querySelector('#instrument-specim img')?.naturalWidth > 0")
        assert {"sample", "blank", "scan", "white"} <= {
            *map(str.lower, page.locator("button").all_text_contents())
        }
        wait_until(
            lambda: any(alert["name"] == "cyanobacteria_share" for alert in station.status()["alerts"])
        )
        page.wait_for_selector(".alert:has-text('Cyanophyta')")
        assert "ERROR" not in (station.data / "photic.log").read_text()

    example = tomllib.loads(guide.blocks("alerts.md", "toml")[0])
    station.config.write_text(tomli_w.dumps(tomllib.loads(station.config.read_text()) | example))
    assert "bloom" in [rule.name for rule in load_config(station.config).rules]


def test_all_four_instruments_survive_kills_and_damage(tmp_path):
    faults.kills(tmp_path / "data", (), count=6)
    faults.damage_journals(tmp_path / "data", count=8)
