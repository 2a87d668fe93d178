"""Real Chromium, with its own traffic to the outside switched off."""

import shutil
from contextlib import contextmanager

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium(*flags):
    """A Playwright browser: the chromium on PATH, or else the one that `playwright install chromium` fetched."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, *flags])
        try:
            yield browser
        finally:
            browser.close()


def decoded(picture):
    """The size of an <img>, once the browser has decoded it."""
    picture.scroll_into_view_if_needed()
    return tuple(picture.evaluate("async (img) => (await img.decode(), [img.naturalWidth, img.naturalHeight])"))


def plays(player, seek_to=0.3):
    """Whether an <audio> or <video> seeks to a second, plays on from there, and decodes something."""
    return player.evaluate(
        """async (player, second) => {
            const next = (name) => new Promise((resolve, reject) => {
                player.addEventListener(name, resolve, { once: true });
                player.addEventListener("error", () => reject(player.error.message));
                setTimeout(() => reject(`no ${name} event`), 30000);
            });
            await player.play();
            player.pause();
            player.currentTime = second;
            await next("seeked");
            const landed = player.currentTime;
            await player.play();
            while (player.currentTime < landed + 0.1) await next("timeupdate");
            player.pause();
            const bytes = player.videoWidth ? player.webkitVideoDecodedByteCount : player.webkitAudioDecodedByteCount;
            return Math.abs(landed - second) < 0.1 && bytes > 0;
        }""",
        seek_to,
    )


def watched_page(browser, **options):
    """A page, and the list into which its script errors and refused resources go."""
    page, problems = browser.new_context(**options).new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    return page, problems


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)
