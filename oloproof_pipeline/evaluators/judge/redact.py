"""Removing keys and base64 from a server's words before they are stored, since servers echo both."""

import re

from oloproof_pipeline.values import storable

_BASE64 = re.compile(r"(?<=;base64,)[\w+/=\\.-]+|[A-Za-z0-9+/\\]{64,}={0,2}", re.ASCII)
# Local servers take placeholders such as "x" or "EMPTY", which are ordinary text.
_SHORTEST_SECRET = 8


def redact(text: str, key: str | None, limit: int | None = None) -> str:
    if key and len(key) >= _SHORTEST_SECRET:
        text = text.replace(key, "[key]")
    text = storable(_BASE64.sub(_hide, text))
    return text if limit is None or len(text) <= limit else text[:limit] + "…"


def _hide(match: re.Match[str]) -> str:
    run = match[0]
    # Digests and long numbers have no capitals.
    is_data = run != run.lower() or match.string.endswith(";base64,", 0, match.start())
    return "[base64]" if is_data else run
