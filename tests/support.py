"""Helpers that any test may import."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

REAL_DATA = Path(os.environ.get("PHOTIC_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def skip_unless(is_available, reason):
    """Skip on a developer's machine, but fail in CI, where everything must be present."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_until(condition, timeout_s=90):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out waiting for a condition"
        time.sleep(0.02)
    return value


def assert_tables_equal(actual, expected):
    assert actual.schema == expected.schema
    for name, values in expected.arrays.items():
        np.testing.assert_array_equal(actual[name], values, err_msg=name)
