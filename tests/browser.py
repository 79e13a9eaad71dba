"""A headless Chromium for tests of pages. Import `browser` where it is needed."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """A Playwright browser. The test skips where Chromium is not installed."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
