import subprocess
import sys

import pytest

import photic


@pytest.mark.parametrize("area", ["", "pfsa", "acs", "pigments", "sizes", "core", "asd"])
def test_every_public_name_loads_and_a_wrong_one_does_not(area):
    module = getattr(photic, area) if area else photic
    assert set(module.__all__) <= set(dir(module)) and "open_results" in photic.__all__
    assert all(getattr(module, name) is not None for name in dir(module) if not name.startswith("_"))
    assert not hasattr(module, "no_such_name")


def test_importing_the_instruments_and_the_command_loads_no_heavy_library():
    script = "import sys, photic.cli.main; from photic import pfsa, acs, core, asd; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "polars", "h5py", "rich"} & {*loaded}
