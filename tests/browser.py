import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import skip_unless


@contextmanager
def chromium_page(width=1400, height=900, **options):
    """A page in the system's Chromium. A script error on it fails the test."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    skip_unless(path, "Chromium is not installed")
    errors = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors
