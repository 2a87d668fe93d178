"""Where files are: in the project, elsewhere on this machine, or behind a URL."""

import hashlib
import os
import re
import stat
import time
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from oloproof_pipeline.errors import MediaUnavailable, NoAnswer

MAX_FILE_BYTES = 16 * 2**30
REMOTE_SCHEMES = ("http://", "https://", "s3://")

_PLAIN = re.compile(r"(?:[\w-][\w .-]*/)*[\w-][\w .-]*")
# Not urlsplit, which raises for a host such as "[".
_URI_PATH = re.compile(r"[^:]*://[^/?#]*([^?#]*)")


def is_remote(uri: str) -> bool:
    return uri.startswith(REMOTE_SCHEMES)


def local_path(root: Path, uri: str) -> str:
    """The path of a `file://` URI, an absolute path, or a path relative to the project."""
    if uri.startswith("file://"):
        path = _path_of(uri)
        return path.lstrip("/") if os.name == "nt" else path
    return os.path.join(root, uri)


def portable(root: Path, place: str) -> str:
    """The URI to store for a path or URI: relative inside the project, so that a moved folder loses nothing."""
    if is_remote(place):
        return place
    # Most paths are already as they will be stored, and a run asks this of every file.
    if _PLAIN.fullmatch(place):
        return place
    path = os.path.normpath(local_path(root, place))
    if "\\" in place and not os.path.exists(path):
        path = os.path.normpath(local_path(root, place.replace("\\", "/")))
    inside = os.path.join(root, "")
    return path[len(inside) :].replace(os.sep, "/") if path.startswith(inside) else Path(path).as_uri()


def file_name(uri: str) -> str:
    return _path_of(uri).rpartition("/")[2]


def signature(root: Path, uri: str) -> str | None:
    """A token that changes whenever the file's bytes do, or None where only hashing can tell."""
    if is_remote(uri):
        from oloproof_pipeline.media import remote

        return remote.signature(uri)
    facts = _stat(root, uri)
    # A write within the clock tick of the last one would leave the same times behind.
    tick = 2_000_000_000 if facts.st_ctime_ns % 1_000_000_000 == 0 else 50_000_000
    if time.time_ns() - facts.st_ctime_ns < tick:
        return None
    return f"{facts.st_size}:{facts.st_mtime_ns}:{facts.st_ctime_ns}:{facts.st_ino}"


def open_file(root: Path, uri: str) -> IO[bytes]:
    """The file as it is now, seekable and unverified. A remote one is spooled to a nameless temporary file."""
    if is_remote(uri):
        from oloproof_pipeline.media import remote

        return remote.download(uri, MAX_FILE_BYTES)
    if _stat(root, uri).st_size > MAX_FILE_BYTES:
        raise NoAnswer("media_too_large", f"{uri} is above the limit of {MAX_FILE_BYTES // 2**30} GiB a file")
    try:
        return open(local_path(root, uri), "rb")
    except OSError as error:
        raise MediaUnavailable(f"{uri} cannot be read: {error.strerror}") from error


def measure(source: IO[bytes]) -> tuple[str, int]:
    """The digest and size of an open file."""
    sha256, size = hashlib.sha256(), 0
    while block := source.read(2**20):
        sha256.update(block)
        size += len(block)
    return "sha256:" + sha256.hexdigest(), size


def _path_of(uri: str) -> str:
    # An S3 key is not escaped: "#", "?" and "%" are part of its name.
    found = None if uri.startswith("s3://") else _URI_PATH.match(uri)
    return unquote(found[1]) if found else uri


def _stat(root: Path, uri: str) -> os.stat_result:
    try:
        facts = os.stat(local_path(root, uri))
    except (OSError, ValueError) as error:
        raise MediaUnavailable(f"{uri} cannot be read: {getattr(error, 'strerror', error)}") from error
    # Opening a pipe or a device could block for ever.
    if not stat.S_ISREG(facts.st_mode):
        raise MediaUnavailable(f"{uri} is not a file")
    return facts
