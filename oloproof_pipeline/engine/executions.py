"""Which executions can be reused, and making the others.

An execution is kept under its system's folder and a key of the case's id, its input, and the digests of the files
that the input names. It is reused only while every file that it recorded still has its digest.
"""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oloproof_pipeline.errors import NoAnswer, RunStopped, ServerDown
from oloproof_pipeline.media import formats, uris
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.records import Case
from oloproof_pipeline.store.cache import Cache, cache_folder
from oloproof_pipeline.systems.base import Execution
from oloproof_pipeline.usercode.source import path_independent
from oloproof_pipeline.values import digest_of, strings_in, to_json, without_inline_media

MAX_PATH_CHARACTERS = 2048
RECHECK_CODE_EVERY_S = 0.5
_IN_NO_PATH = re.compile("[\x00-\x1f\ud800-\udfff]")

Named = dict[str, str | None]


def code_files(project: Project) -> dict[str, str]:
    """The digest of each module and `code_paths` file, by URI."""
    with project.config.at("system", "code_paths"):
        others = {uri: project.index.measure(uri)[0] for uri in project.runner.code_paths()}
    return dict(sorted((others | project.runner.modules()).items()))


def execution_folder(project: Project, code: dict[str, str]) -> Path:
    system = [project.runner.digest, project.runner.declared(), path_independent(code)]
    return cache_folder(project.store, "executions", digest_of(system))


@dataclass(frozen=True, slots=True)
class Lookup:
    """`answer` is the stored execution if it holds. `why` says why the case is executed; None if reused."""

    key: str
    named: Named
    answer: dict[str, Any] | None
    why: str | None


class Executions:
    def __init__(self, project: Project, code: dict[str, str]) -> None:
        self._root, self._index, self._runner = project.root, project.index, project.runner
        self._fresh = project.options.fresh
        self._folders = list(dict.fromkeys(["", project.config.dataset.folder]))
        self._other_code = {uri: code.get(uri) for uri in self._runner.code_paths()}
        self._code_checked = time.monotonic()
        self.cache = Cache(execution_folder(project, code), project.attempt, fresh=self._fresh)
        # Another shard of this run may have begun the cache.
        self._first = all(entry.attempt == project.attempt for _, entry in self.cache.items())

    def named_uris(self, case: Case) -> list[str]:
        """The files that a case's input names: any that exists, and media files that do not yet."""
        locations = list(self._runner.files_of(case))
        for text in strings_in(case.input):
            if len(text) > MAX_PATH_CHARACTERS or _IN_NO_PATH.search(text) or not ("." in text or "/" in text):
                continue
            if uris.is_remote(text):
                locations += [text] if formats.by_extension(uris.file_name(text)) else []
                continue
            tried = [uris.portable(self._root, text if "://" in text else os.path.join(f, text)) for f in self._folders]
            found = [uri for uri in tried if os.path.isfile(uris.local_path(self._root, uri))]
            locations += found or (tried[:1] if formats.by_extension(text) else [])
        return locations

    def look_up(self, case: Case, locations: list[str]) -> Lookup:
        named = {uri: self._index.digest(uri) for uri in locations}
        if not self._runner.paid:
            return Lookup("", named, None, "files are listed on every run")
        key = _key(case, named)
        entry = self.cache.get(key)
        if entry is None:
            return Lookup(key, named, None, self._why_absent(key))
        answer = entry.value
        if entry.attempt == self.cache.attempt:
            return Lookup(key, named, answer, answer["why"])
        why = self._why_stale(answer)
        return Lookup(key, named, None if why else answer, why)

    def execute(self, case: Case, lookup: Lookup, run_id: str) -> dict[str, Any]:
        with self.cache.claim(lookup.key or case.id):
            execution = self._runner.execute(case, run_id)
        self._check_code()
        media = [item | {"uri": uris.portable(self._root, item["uri"])} for item in execution.media]
        made = {item["uri"] for item in media if item["role"] == "output"}
        # An input may name where the call writes. A file that the call only read must not have changed under it.
        after = {uri: self._index.digest(uri) for uri in self.named_uris(case)}
        made |= after.keys() - lookup.named.keys()
        steady = all(after.get(uri) == before or before is None or uri in made for uri, before in lookup.named.items())
        named = {uri: digest for uri, digest in (after if steady else lookup.named).items() if uri not in made}
        answer = _answer(execution, media, named, lookup.why)
        if self._runner.paid:
            key, reusable = _key(case, after) if steady else lookup.key, steady and execution.error is None
            answer["cache_key"] = f"{self.cache.name}/{key[-16:]}"
            self.cache.put(key, answer, reusable=reusable)
            self._runner.kept(case)
        return answer

    def _why_absent(self, key: str) -> str:
        if self._fresh:
            return "a fresh execution was asked for"
        if self._first:
            return "the system is new or changed"
        return "it failed last time" if key in self.cache else "the case or a file that it names is new or changed"

    def _why_stale(self, answer: dict[str, Any]) -> str | None:
        for item in answer["media"]:
            try:
                if self._index.measure(item["uri"])[0] != item["digest"]:
                    return f"a recorded {item['role']} file changed"
            except ServerDown:
                # Its verdicts will be missing until the server is back. Paying again would not help.
                continue
            except NoAnswer:
                return f"a recorded {item['role']} file is gone"
        if any(self._index.digest(uri) != digest for uri, digest in answer["rests_on"].items()):
            return "a module that it imported changed"
        return None

    def _check_code(self) -> None:
        """A prompt edited in mid-run must not leave its answers under the old prompt's key."""
        if self._other_code and time.monotonic() - self._code_checked > RECHECK_CODE_EVERY_S:
            for uri, digest in self._other_code.items():
                if self._index.digest(uri) != digest:
                    raise RunStopped(f"{uri}, which is under code_paths, changed during the run. Run again.")
            self._code_checked = time.monotonic()


def _key(case: Case, named: Named) -> str:
    return digest_of([case.id, case.input, list(named.values()), *([case.replicate] if case.replicate else [])])


def _answer(execution: Execution, media: list[dict[str, Any]], named: Named, why: str | None) -> dict[str, Any]:
    failed = execution.error is not None
    return {
        "output": None if failed else without_inline_media(to_json(execution.output)),
        "media": [] if failed else media,
        "named": named,
        "rests_on": execution.dependencies,
        "usage": execution.usage,
        "latency_s": execution.latency_s,
        "code": execution.code,
        "error": execution.error and without_inline_media(execution.error),
        "why": why,
    }
