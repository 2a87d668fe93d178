"""A project's calls to its workspace."""

import os
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from oloproof_pipeline.errors import ConfigError, RunStopped
from oloproof_pipeline.workbench.serving import is_loopback, origin_of

TOKEN_VARIABLE, ADDRESS_VARIABLE = "OLOPROOF_TOKEN", "OLOPROOF_WORKSPACE"
MAX_PUSH_BYTES = 512 * 2**20


class Workspace:
    """`ca` is the certificate to trust, where the workspace's is not publicly signed."""

    def __init__(self, url: str | None, ca: Path | None = None) -> None:
        if not url:
            raise ConfigError(f"Name the workspace with --workspace URL, or in {ADDRESS_VARIABLE}.")
        self.origin, self._token = origin_of(url), os.environ.get(TOKEN_VARIABLE, "").strip()
        self._nearby = is_loopback(urlsplit(self.origin).hostname or "")
        if not (self._nearby or self.origin.startswith("https:")):
            raise ConfigError(f"The token would travel to {self.origin} unencrypted. Serve the workspace over HTTPS.")
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise ConfigError(f"Put an owner's token in {TOKEN_VARIABLE}. `oloproof workspace add-user` issues one.")
        try:
            self._verify: ssl.SSLContext | bool = ssl.create_default_context(cafile=ca) if ca else True
        except OSError as error:
            raise ConfigError(f"{ca} is not a PEM certificate: {error}") from error

    def push(self, body: bytes) -> dict[str, Any]:
        if len(body) > MAX_PUSH_BYTES:
            raise ConfigError(f"The run's records take {len(body):,} bytes, above the limit of {MAX_PUSH_BYTES:,}.")
        return self._call("runs", body, ("outcome", "origin"))

    def labels(self) -> dict[str, Any]:
        return self._call("labels", None, ("labels", "samples"))

    def register_collector(self, origin: str) -> dict[str, Any]:
        return self._call("collector", origin.encode(), ("key", "origin"))

    def _call(self, name: str, body: bytes | None, expected: tuple[str, ...]) -> dict[str, Any]:
        import httpx

        try:
            reply = httpx.request(
                "GET" if body is None else "POST",
                f"{self.origin}/api/{name}",
                content=body,
                headers={"Authorization": f"Bearer {self._token}"},
                verify=self._verify,
                timeout=httpx.Timeout(600, connect=10),
                trust_env=not self._nearby,
            )
        except httpx.HTTPError as error:
            raise RunStopped(f"No answer from {self.origin}: {error}. It is safe to try again.") from error
        try:
            answer = dict(reply.json())
        except (TypeError, ValueError):
            answer = {}
        if reply.is_success and all(name in answer for name in expected):
            return answer
        problem = answer.get("error") or f"HTTP {reply.status_code}. Is it a workspace, and is that its --url?"
        raise (RunStopped if reply.is_server_error else ConfigError)(f"{self.origin} answered: {problem}")
