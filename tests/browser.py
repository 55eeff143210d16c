"""Headless Chromium, for the tests of the page and of the report."""

import os
from contextlib import contextmanager

import pytest
from conftest import CHROMIUM
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """Yield a browser. Without one, the test is skipped, but in CI it fails."""
    if not CHROMIUM:
        if os.environ.get("CI"):
            pytest.fail("CI must have Chromium on the PATH.")
        pytest.skip("needs Chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=quiet)
