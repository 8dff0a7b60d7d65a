import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import photic.dsp

CALLER = """
from maths.callee import step
from photic.dsp.jit import kernel

@kernel
def stepped(value):
    return step(value)
"""
CALLEE = """
from photic.dsp.jit import kernel

@kernel
def step(value):
    return value + {}
"""
SCRIPT = """
import json, sys
from maths.caller import stepped
results = [stepped(value) for value in json.loads(sys.argv[1])]
print(json.dumps([results, len(stepped.stats.cache_hits), "numba.np.arraymath" in sys.modules]))
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "maths").mkdir()
    (tmp_path / "maths" / "caller.py").write_text(CALLER)
    (tmp_path / "maths" / "callee.py").write_text(CALLEE.format(1))
    return tmp_path / "maths"


def call(package, *values):
    """In a new process: the results, how many came from the cache, and whether the compiler was loaded."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(package / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", SCRIPT, json.dumps(values)]
    return json.loads(subprocess.check_output(command, cwd=package.parent, env=environment))


def test_a_kernel_loads_without_the_compiler_until_a_callee_in_another_file_changes(package):
    assert call(package, 1) == [[2], 0, True]
    assert call(package, 1) == [[2], 1, False]
    (package / "callee.py").write_text(CALLEE.format(10))
    assert call(package, 1) == [[11], 0, True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_torn_cache_is_compiled_again_and_mended(package, suffix):
    call(package, 1)
    for path in package.rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:40])
    assert call(package, 1) == [[2], 0, True]
    assert call(package, 1) == [[2], 1, False]


def test_code_stored_for_other_types_is_never_run(package):
    call(package, 1, 0.5)
    for_integers, for_floats = sorted(package.rglob("caller*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert call(package, 0.5)[0] == [1.5]


def test_code_stored_for_an_older_source_is_never_run_even_if_it_cannot_be_replaced(package):
    call(package, 1)
    old = {path: path.read_bytes() for path in package.rglob("*.nbc")}
    (package / "caller.py").write_text(CALLER.replace("step(value)", "-step(value)"))
    assert call(package, 1)[0] == [-2]
    for path, content in old.items():  # As after a crash between writing the index and the code.
        path.write_bytes(content)
    assert call(package, 1)[0] == [-2]
    for path in old:
        path.unlink()
        path.mkdir()  # Writing it now fails, as on a full disk.
    assert call(package, 1)[0] == [-2]


def test_kernels_import_each_other_in_the_one_way_that_the_digest_sees():
    for module in Path(photic.dsp.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Import):
                assert "photic" not in ast.unparse(node), module
            elif isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("photic")):
                assert node.module.startswith("photic.dsp.") and node.col_offset == 0, module
