"""A system behind an HTTP address."""

import base64
import binascii
import json
import os
import re
import time
from pathlib import Path
from typing import Any

import httpx
from pydantic import ValidationError

from oloproof_pipeline.config.system import HttpSystem, System
from oloproof_pipeline.errors import ConfigError, NoAnswer
from oloproof_pipeline.media import formats
from oloproof_pipeline.records import Case
from oloproof_pipeline.systems.base import SECRET_HEADER, Execution, Runner
from oloproof_pipeline.usercode.recorder import CaseRecorder, media_file
from oloproof_pipeline.values import ABSENT, as_text, lookup, shortened, to_json, too_deep

DEFAULT_TIMEOUT_S = 30
MAX_REPLY_BYTES = 128 * 2**20


class ServiceRunner(Runner):
    def __init__(self, root: Path, block: System, http: HttpSystem) -> None:
        super().__init__(root, block)
        self._http = http
        self._timeout_s = http.timeout_s or block.timeout_s or DEFAULT_TIMEOUT_S
        self._address = str(httpx.URL(http.url).copy_with(userinfo=b"", query=None))
        self._client = httpx.Client(timeout=self._timeout_s, limits=httpx.Limits(max_connections=None))

    def declared(self) -> dict[str, Any]:
        # A header such as X-Model: ${MODEL} chooses the system, so its value is part of the key.
        public = {name: value for name, value in self._headers().items() if not SECRET_HEADER.search(name)}
        return super().declared() | {"headers": public}

    def call(self, case: Case, run_id: str) -> Execution:
        started = time.perf_counter()
        try:
            status, body = self._request(case)
            if not 200 <= status < 300:
                problem = f"{self._address} answered {status}: {self._quoted(body)}"
                return Execution(code="system_error", error=problem, transient=status in (408, 429) or status >= 500)
            recorder = CaseRecorder(self.root, run_id, case.id, case.replicate)
            output = self._read(body, recorder)
        except httpx.TimeoutException:
            return Execution(
                code="system_timeout", error=f"{self._address} gave no answer within {self._timeout_s:g} s"
            )
        except httpx.HTTPError as error:
            return Execution(code="system_error", error=f"{self._address} cannot be reached: {error}", transient=True)
        except NoAnswer as error:
            return Execution(code=error.code, error=str(error))
        media = [item.model_dump(exclude_none=True) for item in recorder.items]
        return Execution(output, media, latency_s=time.perf_counter() - started)

    def close(self) -> None:
        self._client.close()

    def _headers(self) -> dict[str, str]:
        def variable(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise ConfigError(f"a header needs the environment variable {found[1]}, which is not set.")
            return os.environ[found[1]]

        headers = {name: re.sub(r"\$\{(\w+)\}", variable, text).strip() for name, text in self._http.headers.items()}
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
                raise ConfigError(f"the header {name!r} has a character that HTTP does not allow.")
        return headers

    def _request(self, case: Case) -> tuple[int, bytes]:
        deadline, body = time.monotonic() + self._timeout_s, bytearray()
        headers = httpx.Headers({"content-type": "application/json"})
        headers.update(self._headers())
        content = to_json(case.input).encode()
        with self._client.stream(self._http.method, self._http.url, headers=headers, content=content) as reply:
            for block in reply.iter_bytes():
                body += block
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The reply is still arriving.")
                if len(body) > MAX_REPLY_BYTES:
                    raise NoAnswer("system_error", "the reply is above the limit of 128 MiB; return files by URL")
        return reply.status_code, bytes(body)

    def _read(self, body: bytes, recorder: CaseRecorder) -> Any:
        try:
            reply = json.loads(body)
            to_json(reply)
        except (ValueError, RecursionError) as error:
            raise NoAnswer("output_not_json", f"the reply is not JSON: {self._quoted(body)}") from error
        if too_deep(reply):
            raise NoAnswer("output_not_json", "the reply is nested too deeply")
        for path in self._http.artifacts.values():
            self._record(lookup(reply, path), path, recorder)
        if self._http.media_base64:
            reply = _with_files_saved(reply, self._http.media_base64, recorder)
        if (output := lookup(reply, self._http.output_path)) is ABSENT:
            raise NoAnswer("system_error", f"the reply has nothing at output_path {self._http.output_path}")
        return output

    @staticmethod
    def _record(items: Any, path: str, recorder: CaseRecorder) -> None:
        if items is ABSENT or items is None:
            return
        try:
            recorder.media(items)
        except (ValidationError, ConfigError, TypeError) as error:
            first = error.errors()[0] if isinstance(error, ValidationError) else None
            problem = f"{'.'.join(map(str, first['loc']))} {first['msg']}" if first else str(error)
            raise NoAnswer("system_error", f"the reply's {path} is not media/v1: {problem}") from error

    def _quoted(self, body: bytes) -> str:
        """A reply as an error may show it: short, and without a secret or a file that the server echoed."""
        text = re.sub(r"[A-Za-z0-9+/=]{120,}", "[base64]", body[:4096].decode(errors="replace"))
        for name, value in self._headers().items():
            if SECRET_HEADER.search(name) and value:
                text = text.replace(value.split()[-1], "[secret]")
        return shortened(" ".join(text.split()), 300)


def _with_files_saved(reply: Any, path: str, recorder: CaseRecorder) -> Any:
    """Write each inline file to output_dir, record it, and leave its name in the reply."""
    inline = lookup(reply, path)
    if inline is ABSENT or inline is None:
        raise NoAnswer("system_error", f"the reply has nothing at media_base64 {path}")
    names = []
    for number, text in enumerate(inline if isinstance(inline, list) else [inline]):
        try:
            data = base64.b64decode("".join(as_text(text).rpartition(",")[2].split()), b"-_", validate=True)
        except (binascii.Error, ValueError) as error:
            raise NoAnswer("system_error", f"the reply's {path} is not base64") from error
        if (kind := formats.sniff(data[: formats.HEAD_BYTES])) is None:
            raise NoAnswer("unsupported_media", f"the reply's {path} is no known image, audio or video format")
        file = recorder.output_dir / f"output{number or ''}{kind.extensions[0]}"
        file.write_bytes(data)
        recorder.media(media_file(file))
        names.append(file.name)
    above, _, key = path.rpartition(".")
    holder = lookup(reply, above)
    holder[int(key) if isinstance(holder, list) else key] = names if isinstance(inline, list) else names[0]
    return reply
