"""`tdlab explore` in a process of its own, and headless Chromium on its page."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@contextmanager
def served():
    """Gives the process and the address that it printed."""
    command = [sys.executable, "-m", "tdlab", "explore", "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A job in the background inherits a deaf ear for Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield process, address
        finally:
            process.kill()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser
        browser.close()


def settled(page):
    """Wait for the answer to the present settings."""
    page.locator('#answer[aria-busy="false"]').wait_for(state="attached")
    return page


def follow(page, *links):
    for name in links:
        with page.expect_navigation():
            page.get_by_role("link", name=name).click()
    return settled(page)


def control(page, label):
    return page.get_by_label(label, exact=True)


def row(page, label):
    """The cells that follow a label, in the numbers beside the picture."""
    head = settled(page).locator(".tdlab-report tr > :first-child").and_(page.get_by_text(label, exact=True))
    return head.first.locator("xpath=following-sibling::td").all_inner_texts()


def scrolls_sideways(page):
    """The page, or a table in it."""
    boxes = page.locator("html, .tdlab-report > div")
    return boxes.evaluate_all("boxes => boxes.some(box => box.scrollWidth > box.clientWidth)")
