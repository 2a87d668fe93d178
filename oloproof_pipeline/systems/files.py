"""A system whose media were made elsewhere: path patterns, and no code."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from oloproof_pipeline.config.system import System
from oloproof_pipeline.errors import ConfigError, NoAnswer
from oloproof_pipeline.media import formats, uris
from oloproof_pipeline.records import Case
from oloproof_pipeline.systems.base import Execution, Runner
from oloproof_pipeline.usercode.recorder import type_of
from oloproof_pipeline.values import ABSENT, as_text, lookup

_FIELD = re.compile(r"\{([^{}]*)\}")
_FIELDS = ("id", "input", "expected", "metadata")


class FilesRunner(Runner):
    """`measure` gives a file's digest and size, so that unchanged files are not read at all."""

    paid = False

    def __init__(self, root: Path, block: System, measure: Callable[[str], tuple[str, int]]) -> None:
        super().__init__(root, block)
        self._measure = measure
        self._patterns = [
            (role, pattern)
            for role, patterns in (block.files or {}).items()
            for pattern in ((patterns,) if isinstance(patterns, str) else patterns)
        ]
        for _, pattern in self._patterns:
            if wrong := [name for name in _FIELD.findall(pattern) if name.partition(".")[0] not in _FIELDS]:
                raise ConfigError(f"{{{wrong[0]}}} is no field of a case; use {{id}} or such as {{input.photo}}.")

    def files_of(self, case: Case) -> Iterable[str]:
        try:
            return [uri for _, uri in self._places(case)]
        except NoAnswer:
            return ()

    def call(self, case: Case, run_id: str) -> Execution:
        try:
            return Execution(output={}, media=[self._item(role, uri) for role, uri in self._places(case)])
        except NoAnswer as error:
            return Execution(code=error.code, error=str(error))
        except ConfigError as error:
            return Execution(code="unsupported_media", error=str(error))

    def _item(self, role: str, uri: str) -> dict[str, object]:
        digest, size = self._measure(uri)
        name, head = uris.file_name(uri), b""
        if not formats.by_extension(name):
            with uris.open_file(self.root, uri) as source:
                head = source.read(formats.HEAD_BYTES)
        mime_type = type_of(uri, head)
        facts = {"uri": uri, "digest": digest, "size_bytes": size, "role": role, "name": name}
        return {"kind": mime_type.partition("/")[0], "mime_type": mime_type, **facts}

    def _places(self, case: Case) -> Iterator[tuple[str, str]]:
        fields = {name: getattr(case, name) for name in _FIELDS}
        for role, pattern in self._patterns:
            in_url = pattern.startswith(("http://", "https://", "file://"))
            # Odd pieces are the names between braces.
            pieces = _FIELD.split(pattern)
            for index in range(1, len(pieces), 2):
                value = lookup(fields, pieces[index])
                if value is ABSENT or value is None:
                    raise NoAnswer("no_media", f"the case has no {pieces[index]} for the pattern {pattern}")
                pieces[index] = quote(as_text(value)) if in_url else as_text(value)
            yield role, uris.portable(self.root, "".join(pieces))
