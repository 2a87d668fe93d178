"""JSON values: their text, their digests, and dotted paths into them."""

import hashlib
import json
from typing import Any, Final

ABSENT: Final[Any] = object()

_one_line = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def storable(text: str) -> str:
    """Text that UTF-8 can hold: half of a surrogate pair becomes its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def to_json(value: Any) -> str:
    """One line of JSON, with keys in their own order."""
    return storable(_one_line(value))


def digest_of_bytes(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def digest_of(value: Any) -> str:
    """The digest of a JSON value, whatever the order of its keys."""
    return digest_of_bytes(_canonical(value).encode())


def lookup(value: Any, path: str | None) -> Any:
    """The part of `value` at a dotted path such as `photos.0.name`, or ABSENT. No path is the whole value."""
    for step in path.split(".") if path else ():
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return ABSENT
    return value
