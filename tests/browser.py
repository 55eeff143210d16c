"""Headless Chromium, for the tests of the page and of the report."""

import os
import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import sync_playwright

# The first is Chromium without its windows and toolbars, which take most of the others' time.
_NAMES = "chromium-headless-shell", "chromium", "chromium-browser", "chrome"
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium():
    """Yield a browser. Without one, the test is skipped, but in CI it fails."""
    if not CHROMIUM:
        if os.environ.get("CI"):
            pytest.fail("CI must have Chromium on the PATH.")
        pytest.skip("needs Chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=quiet)


def assert_accessible(page):
    """Assert that axe-core finds nothing serious in either theme, and that 400 pixels suffice."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    # A theme changes only the colours.
    of_colours = {"runOnly": ["color-contrast", "link-in-text-block"]}
    for theme, options in (("dark", of_colours), ("light", {})):
        page.emulate_media(color_scheme=theme)
        found = page.evaluate(
            "async options => (await axe.run(options)).violations",
            options | {"resultTypes": ["violations"], "preload": False},
        )
        serious = [
            f"{theme}, {fault['id']}: {node['html']} {node['failureSummary']}"
            for fault in found
            if fault["impact"] in ("serious", "critical")
            for node in fault["nodes"]
        ]
        assert not serious, "\n".join(serious)
    assert page.viewport_size["width"] == page.evaluate("document.documentElement.scrollWidth")
