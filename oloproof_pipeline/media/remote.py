"""Media behind `http(s)://` and `s3://`. An object's ETag tells whether it changed, so it need not be fetched again."""

import functools
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import httpx

from oloproof_pipeline.errors import ConfigError, MediaUnavailable, NoAnswer

TIMEOUT_S = 30
DOWNLOAD_DEADLINE_S = 3600
BLOCK_BYTES = 2**20


def signature(uri: str) -> str | None:
    """None where the server gives no strong ETag. Last-Modified would miss two writes in one second."""
    with _reaching(uri):
        if uri.startswith("s3://"):
            facts = _s3().info(uri, refresh=True)
            size, etag = facts["size"], facts.get("ETag", "")
        else:
            # A server that refuses HEAD, as a signed URL does, may still answer GET.
            reply = _http().head(uri)
            size, etag = reply.headers.get("content-length"), reply.headers.get("etag", "") if reply.is_success else ""
    return f"{size}:{etag.encode().hex()}" if etag and not etag.startswith("W/") else None


def download(uri: str, max_bytes: int) -> IO[bytes]:
    """The object in a nameless temporary file, which is gone once it is closed."""
    deadline = time.monotonic() + DOWNLOAD_DEADLINE_S
    with ExitStack() as stack, _reaching(uri):
        spool = stack.enter_context(tempfile.TemporaryFile())
        for block in _blocks(uri):
            spool.write(block)
            if spool.tell() > max_bytes:
                raise NoAnswer(
                    "media_too_large", f"{_shown(uri)} is above the limit of {max_bytes // 2**30} GiB a file"
                )
            if time.monotonic() > deadline:
                raise TimeoutError(f"still arriving after {DOWNLOAD_DEADLINE_S} s")
        spool.seek(0)
        stack.pop_all()
    return spool


def _blocks(uri: str) -> Iterator[bytes]:
    if uri.startswith("s3://"):
        with _s3().open(uri, "rb", block_size=8 * BLOCK_BYTES) as source:
            yield from iter(lambda: source.read(8 * BLOCK_BYTES), b"")
        return
    with _http().stream("GET", uri) as reply:
        if reply.status_code != httpx.codes.OK:
            raise OSError(f"the server answered {reply.status_code}")
        yield from reply.iter_bytes(BLOCK_BYTES)


@functools.cache
def _http() -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT_S, follow_redirects=True, headers={"accept-encoding": "identity"})


def _s3() -> Any:
    """Endpoint and credentials come from the usual AWS_* variables and files."""
    import fsspec

    try:
        return fsspec.filesystem("s3", use_listings_cache=False)
    except ImportError as error:
        raise ConfigError('s3:// media need the s3 extra: in the checkout, run `pip install ".[s3]"`.') from error


@contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except (ConfigError, NoAnswer):
        raise
    # botocore's errors share no base class with OSError or httpx's.
    except Exception as error:
        cause = (
            "there is no such object" if isinstance(error, FileNotFoundError) else str(error) or type(error).__name__
        )
        raise MediaUnavailable(f"{_shown(uri)} cannot be read: {cause.replace(uri, _shown(uri))}") from error


def _shown(uri: str) -> str:
    """Without the query, which may be a signature."""
    return uri.partition("?")[0]
