import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import REAL_DATA, skip_unless

settings.register_profile(
    "photic", derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("photic")


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's measurements, which is read in place and never copied."""
    skip_unless(REAL_DATA.is_dir(), "the real measurements are absent; set PHOTIC_REAL_DATA to their folder")
    return REAL_DATA


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Keep the tests' stations out of the user's list of running stations."""
    os.environ["PHOTIC_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["PYTHONPATH"] = str(
        Path(__file__).parent / "plugin"
    )  # The `counter` kind, for their processes.


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def photic(capsys):
    """Run the `photic` command in this process."""
    from photic.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code, *capsys.readouterr())

    return run
