"""Headless Chromium, driven by Playwright."""

import os
import shutil

from playwright.sync_api import Browser, Playwright

ALL_DRAWN = "() => [...document.querySelectorAll('.chart')].every((it) => it.querySelector('svg'))"


def launch(playwright: Playwright) -> Browser:
    setting = os.environ.get("RLDB_CHROMIUM")
    names = [setting] if setting else ["chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise SystemExit(f"error: {names[0]} is not installed; install it, or set RLDB_CHROMIUM")
    return playwright.chromium.launch(
        executable_path=path, args=["--disable-gpu", "--disable-quic"]
    )
