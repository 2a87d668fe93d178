"""Which files a user's function depends on. An audit hook in its process sees every `open` that Python makes.

A function may keep what it reads, so a file counts for the call that read it and for the calls after it. A file
whose name comes from a value of the case counts only for the cases that have that value.
"""

import json
import os
import re
import stat
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from oloproof_pipeline.media import uris
from oloproof_pipeline.usercode.calls import FunctionRequest
from oloproof_pipeline.usercode.decorators import MEDIA
from oloproof_pipeline.usercode.recorder import OUTPUT_FOLDER
from oloproof_pipeline.usercode.source import GENERATED, is_own, relative_uri
from oloproof_pipeline.values import digest_of_bytes

# Once this many calls have each read a new file of one kind, such files are taken to belong to their cases.
MAX_SHARING_CALLS = 32
# More files than this, read on import, go in the cache key rather than into every execution's record.
MAX_LISTED_FILES = 500
MAX_NAME_CHARACTERS = 2048
# A link may lead to a folder above itself, which gives a file names without end.
MAX_LINKS = 4
# File times lag the clock by up to a scheduler tick.
CLOCK_TICK_NS = 20_000_000
UNREADABLE = "unreadable"

_WRITING = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset({"open", "os.rename", "os.remove", "tempfile.mkstemp", "tempfile.mkdtemp"})
_NEVER_WATCHED = re.compile(r"__pycache__|\.oloproof|\.git|\.cache|\.env(\..*)?|.*\.(egg|dist)-info")
_CHOSEN_NAME = re.compile(r"(?!.*[0-9a-f]{8})[A-Za-z_]+\d{0,2}\.py")

# Each file's `file_stamp` when it was read, by URI.
Stamps = dict[str, str | None]


def file_stamp(path: str) -> str | None:
    """Changes whenever the file does. None if it is absent."""
    try:
        facts = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(facts.st_mode):
        return UNREADABLE
    return f"{facts.st_ctime_ns}:{facts.st_mtime_ns}:{facts.st_size}:{facts.st_ino}"


class TrackedCall:
    """`message` is the request as it arrived. The function may change its own copy."""

    def __init__(self, root: Path, message: bytes) -> None:
        self._root, self._message = root, message
        self.started_ns = time.time_ns()
        self.read: dict[str, str | None] = {}
        self.shared_kinds: set[tuple[str, str, str]] = set()

    @cached_property
    def request(self) -> FunctionRequest:
        request: FunctionRequest = json.loads(self._message)["request"]
        return request

    @cached_property
    def values(self) -> list[str]:
        case = {name: value for name, value in self.request.get("case", {}).items() if name != MEDIA}
        return list(_short_values([self.request.get("case_id"), self.request.get("input"), case]))

    @cached_property
    def paths(self) -> set[str]:
        """The files that the case names in full."""
        paths = (value for value in self.values if "." in value or "/" in value)
        return {os.path.normpath(uris.local_path(self._root, path)) for path in paths}

    @cached_property
    def names(self) -> set[str]:
        """What the case's files may be called: its values, and the stems of those that are paths."""
        return {_unpadded(name) for value in self.values for name in (value, _stem(value))} - {""}

    def name_in(self, uri: str) -> str:
        """The value of the case that a file or its nearest folder is named after. Empty if there is none."""
        *folders, file = uri.split("/")
        stem = _stem(file)
        numbered = [word for word in re.split(r"[\W_]+", stem) if not word.isalpha()]
        candidates = [file, stem, file.partition(".")[0], *numbered, *re.findall(r"\d+", stem), *reversed(folders)]
        return next((name for name in map(_unpadded, candidates) if name in self.names), "")


_CALL: ContextVar[TrackedCall | None] = ContextVar("tracked_call", default=None)


class FileTracker:
    """`modules` has the digest of each module of the user's own that was loaded, by URI."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._outputs = os.path.join(root, OUTPUT_FOLDER, "")
        self.modules: dict[str, str] = {}
        self._module_paths: set[str] = set()
        self._late_modules: dict[str, str] = {}
        self._importing = True
        self._written: set[str] = set()
        self._temporary: set[str] = set()
        self._seen: set[str] = set()
        # The symbolic links that were resolved, by where they lead.
        self._links: dict[str, str] = {}
        # By the value that they are named after. Those under "" count for every case.
        self._kept: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        self._sharing_calls: Counter[tuple[str, str, str]] = Counter()
        self._in_flight: set[TrackedCall] = set()
        self._lock = threading.RLock()
        repository = next((folder for folder in root.parents if (folder / ".git").exists()), root)
        self._folders = {root, repository, root.parent} - {Path(root.anchor)} | {root}
        self._uri = lru_cache(maxsize=4096)(self._watched_uri)

    def install(self) -> None:
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                self._on_event(event, arguments)

        def readlink(path: Any, **options: Any) -> Any:
            target = real_readlink(path, **options)
            if not options:
                self._on_link(os.path.abspath(os.fsdecode(path)), os.fsdecode(target))
            return target

        sys.addaudithook(hook)
        # `Path.resolve` calls this, and it raises no audit event.
        real_readlink, os.readlink = os.readlink, readlink
        if os.name == "posix":
            # Another thread may hold the lock at the moment of a fork.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def note_module(self, path: str, source: bytes) -> None:
        with self._lock:
            self._module_paths.add(path)
            # Loading it opened it.
            self._seen.discard(path)
            self._kept[""].pop(path, None)
            uri = relative_uri(self._root, path)
            in_temporary_folder = any(str(folder) in self._temporary for folder in Path(path).parents)
            if path in self._written or in_temporary_folder:
                # The process made it, from other code and files that are watched.
                name = os.path.basename(path)
                if not self._importing or path in self._temporary or not _CHOSEN_NAME.fullmatch(name):
                    return
                uri = GENERATED + name if in_temporary_folder else uri
            elif not any(Path(path).is_relative_to(folder) for folder in self._folders):
                self._folders.add(Path(path).parent)
                self._uri.cache_clear()
            (self.modules if self._importing else self._late_modules)[uri] = digest_of_bytes(source)

    def finish_import(self) -> Stamps:
        """The files that the import read. If they are too many to list for every call, no call lists them."""
        with self._lock:
            self._importing = False
            files = self._stamps(self._kept[""], ())
            if len(files) > MAX_LISTED_FILES:
                self._kept[""].clear()
            return files

    def begin(self, message: bytes) -> TrackedCall:
        """Call this in the context that the function will run in."""
        call = TrackedCall(self._root, message)
        _CALL.set(call)
        with self._lock:
            self._in_flight.add(call)
        return call

    def finish(self, call: TrackedCall, recorded: Iterable[dict[str, Any]]) -> tuple[dict[str, str], Stamps]:
        """The modules loaded since the import, and the files that the call depends on, apart from its media."""
        with self._lock:
            self._in_flight.discard(call)
            if not self._seen:
                return dict(self._late_modules), {}
            items = [*recorded, *call.request.get("case", {}).get(MEDIA, ())]
            checked_elsewhere = {os.path.normpath(uris.local_path(self._root, item["uri"])) for item in items}
            for path in checked_elsewhere & call.read.keys():
                self._kept[""].pop(path, None)
            if "input" in call.request:
                checked_elsewhere |= call.paths
            files = dict(self._kept[""])
            for name in (call.names | call.paths) & self._kept.keys():
                files |= self._kept[name]
            return dict(self._late_modules), self._stamps(files | call.read, checked_elsewhere)

    def _stamps(self, files: dict[str, str | None], left_out: Iterable[str]) -> Stamps:
        paths = files.keys() - left_out
        wanted = (path for path in paths if path not in self._written and path not in self._module_paths)
        return {self._uri(path) or uris.portable(self._root, path): files[path] for path in sorted(wanted)}

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        given = arguments[:2] if event == "os.rename" else arguments[:1]
        try:
            paths = [os.path.abspath(os.fsdecode(path)) for path in given]
        except (TypeError, OSError):
            # A file descriptor, or a working folder that was removed.
            return
        with self._lock:
            if self._links:
                paths += [name for path in paths for name in self._through_links(path)]
            if event.startswith("tempfile."):
                self._temporary.update(paths)
            if event != "open" or arguments[2] & _WRITING:
                self._written.update(path for path in paths if not path.startswith(self._outputs))
            elif paths[0] not in self._written:
                for path in filter(is_own, paths):
                    # os.open has no mode, and its path may be relative to another folder.
                    self._on_read(path, may_be_absent=arguments[1] is not None)

    def _on_link(self, link: str, target: str) -> None:
        with self._lock:
            if self._uri(link):
                self._links[os.path.normpath(os.path.join(os.path.dirname(link), target))] = link

    def _through_links(self, path: str) -> list[str]:
        """A file's other names. Under checkpoints/latest, it changes when that link is pointed elsewhere."""
        names = [path]
        for name in names:
            for place in map(str, (name, *Path(name).parents)):
                if place in self._links and len(names) <= MAX_LINKS:
                    names.append(self._links[place] + name.removeprefix(place))
        return names[1:]

    def _on_read(self, path: str, may_be_absent: bool) -> None:
        current = _CALL.get()
        # A thread that the function started has no call of its own.
        calls = [current] if current in self._in_flight and current else list(self._in_flight)
        naming = [call for call in calls if path in call.paths]
        if len(calls) == 1 and naming and "input" in naming[0].request:
            # The files that an input names are in the execution's cache key.
            return
        uri = self._uri(path)
        if uri is None and not naming:
            return
        stamp = file_stamp(path)
        if stamp == UNREADABLE or (stamp is None and not may_be_absent):
            return
        if stamp and calls and path not in self._seen and _changed_since(stamp, min(call.started_ns for call in calls)):
            # Made during the call, by a program or a library that the hook cannot see.
            self._written.add(path)
            return
        self._seen.add(path)
        owners = [(call, path) for call in naming] or [(call, call.name_in(uri or "")) for call in calls]
        owners = [(call, name) for call, name in owners if name] or owners
        if not owners:
            self._kept[""][path] = stamp
        for call, name in owners:
            call.read[path] = stamp
            if self._may_share(call, name, uri or "") or path in self._kept[name]:
                self._kept[name][path] = stamp

    def _may_share(self, call: TrackedCall, name: str, uri: str) -> bool:
        """Without a limit, a file for each case would be listed for every later case."""
        kind = (name, os.path.dirname(uri).lstrip("./").partition("/")[0], os.path.splitext(uri)[1])
        if kind in call.shared_kinds:
            return True
        if self._sharing_calls[kind] >= MAX_SHARING_CALLS:
            return False
        if not call.read.keys() <= self._kept[name].keys():
            self._sharing_calls[kind] += 1
            call.shared_kinds.add(kind)
        return True

    def _watched_uri(self, path: str) -> str | None:
        """None for a file that is no part of the project: far from it, installed, hidden outside it, or a cache."""
        file = Path(path)
        folders = [folder for folder in self._folders if file.is_relative_to(folder)]
        installed = file.is_relative_to(sys.prefix) and not self._root.is_relative_to(sys.prefix)
        if not folders or installed:
            return None
        parts = file.relative_to(max(folders, key=lambda folder: len(folder.parts))).parts
        hidden_outside = not file.is_relative_to(self._root) and any(part.startswith(".") for part in parts)
        if hidden_outside or OUTPUT_FOLDER in parts or any(map(_NEVER_WATCHED.fullmatch, parts)):
            return None
        return relative_uri(self._root, path)


def _changed_since(stamp: str, moment_ns: int) -> bool:
    """A time in the future comes from a file server's clock, and says nothing."""
    return moment_ns - CLOCK_TICK_NS < int(stamp.partition(":")[0]) < time.time_ns() + CLOCK_TICK_NS


def _short_values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _short_values(part)
    elif isinstance(value, str | int) and len(str(value)) <= MAX_NAME_CHARACTERS:
        yield str(value)


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _unpadded(name: str) -> str:
    """7 names frame_0007.png."""
    return (name.lstrip("0") or "0") if name.isdecimal() else name
