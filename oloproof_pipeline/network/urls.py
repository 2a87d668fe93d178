"""Removing passwords and keys from URLs."""

import ipaddress
import re
from typing import Any

_URL = re.compile(r"://(?:[^/?\s]*@)?([^?\s\"]*)(?:\?[^\s\"]*)?")
# Systems' digests are made with this pattern, so a change to it would execute their cases again.
_CREDENTIALS = re.compile(r"(?<=://)[^/?@]*@|(?<=[?&])(api[_-]?key|access[_-]?token|token)=[^&]*", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Text that is safe to show or store: each URL loses its password and its query, which may be a signature."""
    return _URL.sub(r"://\1", text)


def json_without_secrets(value: Any) -> Any:
    """A JSON value with `without_secrets` applied to each string."""
    if isinstance(value, dict):
        return {key: json_without_secrets(part) for key, part in value.items()}
    if isinstance(value, list):
        return [json_without_secrets(part) for part in value]
    return without_secrets(value) if isinstance(value, str) else value


def url_identity(url: str) -> str:
    """A URL for a digest, never to show. A new password or token leaves it the same; the rest of the query counts."""
    return _CREDENTIALS.sub("", url)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
