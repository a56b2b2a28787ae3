"""Starts Chromium in a container of the test-tools image."""

import json
import secrets
from contextlib import contextmanager

import httpx
from playwright.sync_api import sync_playwright

from tests.containers import serving


@contextmanager
def chromium():
    """Yields a Playwright browser whose pages reach this machine's loopback addresses."""
    # The server runs whichever program a client names, so its address is a secret.
    path = f"/{secrets.token_hex()}"
    script = f"exec node /opt/playwright/cli.js run-server --unsafe --host 0.0.0.0 --port 3000 --path {path}"

    def connect(port):
        return httpx.get(f"http://127.0.0.1:{port}", trust_env=False)

    with serving(script, 3000, connect, httpx.TransportError) as (port, _), sync_playwright() as playwright:
        browser = playwright.chromium.connect(
            f"ws://127.0.0.1:{port}{path}",
            headers={"x-playwright-launch-options": json.dumps({"executablePath": "/usr/bin/chromium"})},
            expose_network="<loopback>",
        )
        yield browser
        browser.close()
