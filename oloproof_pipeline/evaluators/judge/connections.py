"""HTTP posts with a whole deadline and a cap on the reply, over connections that are kept open."""

import ipaddress
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx

MAX_REPLY_BYTES = 4 * 2**20
CONNECT_TIMEOUT_S = 5.0
_WATCH_EVERY_S = 0.05
_ONE = httpx.Limits(max_connections=1, keepalive_expiry=30)


class Post(NamedTuple):
    """`route` follows the base URL. A body is bytes, or `form` and `files` for multipart."""

    route: str
    headers: dict[str, str]
    body: bytes | None = None
    form: dict[str, str] | None = None
    files: dict[str, tuple[str, bytes, str]] | None = None


class Response(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes


class ReplyTooLarge(Exception):
    pass


class _Line:
    """One connection, and the time by which its call must end."""

    def __init__(self, client: httpx.Client) -> None:
        self.client = client
        self.deadline: float | None = None
        self._socket: socket.socket | None = None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")

    def cut(self) -> None:
        """Wake the thread that waits on this connection."""
        with suppress(OSError):
            if self._socket:
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Connections:
    """A stack of single-connection clients: httpx's own pool spends quadratic time on dozens of connections.

    httpx's timeouts start anew with each byte, so a watcher cuts the connection of a call past its deadline.
    """

    def __init__(self, base_url: str) -> None:
        self._base = urlsplit(base_url)
        self._urls: dict[str, httpx.URL] = {}
        self._tls: ssl.SSLContext | None = None
        self._all: list[_Line] = []
        self._idle: list[_Line] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def post(self, post: Post, timeout_s: float) -> Response:
        """Raises httpx.HTTPError or ReplyTooLarge. Redirects are not followed: they would carry the key elsewhere."""
        line = self._take()
        line.deadline = deadline = time.monotonic() + timeout_s
        try:
            response = self._exchange(line, post, timeout_s)
        except httpx.TransportError as error:
            if time.monotonic() < deadline or isinstance(error, httpx.ConnectTimeout):
                raise
        else:
            # A reply with no stated length seems whole when its connection is cut.
            if time.monotonic() < deadline:
                return response
        finally:
            with self._lock:
                line.deadline = None
                self._idle.append(line)
        raise httpx.ReadTimeout("past the deadline")

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            for line in self._all:
                line.cut()
            for line in self._idle:
                line.client.close()

    def _exchange(self, line: _Line, post: Post, timeout_s: float) -> Response:
        timeouts = {"connect": min(CONNECT_TIMEOUT_S, timeout_s), "read": timeout_s, "write": timeout_s}
        request = httpx.Request(
            "POST",
            self._url(post.route),
            headers={"user-agent": "oloproof-pipeline", "accept-encoding": "identity", **post.headers},
            content=post.body,
            data=post.form,
            files=post.files,
            extensions={"timeout": timeouts, "trace": line.trace},
        )
        response = line.client.send(request, stream=True)
        try:
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise ReplyTooLarge
            return Response(response.status_code, response.headers, bytes(body))
        finally:
            response.close()

    def _url(self, route: str) -> httpx.URL:
        if route not in self._urls:
            self._urls[route] = httpx.URL(self._base._replace(path=self._base.path + route).geturl())
        return self._urls[route]

    def _take(self) -> _Line:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            if self._tls is None:
                # Loading the trusted certificates takes tens of milliseconds, which plain HTTP need not pay.
                secure = self._base.scheme == "https"
                self._tls = httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                threading.Thread(target=self._watch, name="judge deadlines", daemon=True).start()
            use_proxy = not _is_loopback(self._base.hostname or "")
            self._all.append(_Line(httpx.Client(verify=self._tls, limits=_ONE, trust_env=use_proxy)))
            return self._all[-1]

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_EVERY_S):
            with self._lock:
                now = time.monotonic()
                for line in self._all:
                    if line.deadline is not None and line.deadline < now:
                        line.cut()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
