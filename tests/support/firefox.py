"""Debian's Firefox, driven through geckodriver's WebDriver protocol. Playwright drives only its own build."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.support.served import free_port

BINARY = shutil.which("firefox-esr") or shutil.which("firefox")
needs_firefox = pytest.mark.skipif(not (BINARY and shutil.which("geckodriver")), reason="needs Firefox and geckodriver")

# With no name lookups, Firefox's own services reach nothing.
PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "media.autoplay.default": 0}


class Firefox:
    def __init__(self, client, session):
        self._client, self._session = client, session

    def goto(self, url):
        _call(self._client, f"{self._session}/url", {"url": url})

    def evaluate(self, function, *arguments):
        """What a JavaScript function returns, once its promise has settled."""
        script = {"script": f"return ({function})(...arguments)", "args": arguments}
        return _call(self._client, f"{self._session}/execute/sync", script)


@contextmanager
def firefox(profile_root):
    command = ["geckodriver", "--port", "0", "--websocket-port", str(free_port()), "--profile-root", profile_root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as driver:
        try:
            address = re.search(r"Listening on (\S+)", driver.stdout.readline())[1]
            with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=300) as client:
                options = {"binary": BINARY, "args": ["-headless"], "prefs": PREFERENCES}
                wanted = {"moz:firefoxOptions": options, "timeouts": {"script": 120_000}}
                session = (
                    "/session/" + _call(client, "/session", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
                )
                try:
                    yield Firefox(client, session)
                finally:
                    client.delete(session).raise_for_status()
        finally:
            driver.terminate()


def _call(client, path, body):
    reply = client.post(path, json=body)
    assert reply.is_success, reply.text
    return reply.json()["value"]
