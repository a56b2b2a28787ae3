from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser import chromium
from tests.web.site import PATIENCE, Site


@pytest.fixture
def serve(home):
    """Starts a server on a free port, with a scripted model."""
    with ExitStack() as stack:
        yield lambda *replies, **options: stack.enter_context(Site(home, replies, **options))


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, its thread has an event loop, and other tests need their own."""
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, no script may have failed and nothing may have been asked of another server."""
    contexts, faults = [], []

    def open_page(site, address=None, **options):
        contexts.append(context := browser.new_context(**{"locale": "en-GB", **options}))
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        own = (f"{site.url}/", "data:", "blob:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(address or site.server.link)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
