"""The child process in which a project's function runs. It speaks JSON lines with `host.py`.

Whatever the function does here (hang, crash, print, or exit with status 0), the run outlives it.
"""

import asyncio
import contextvars
import functools
import importlib
import json
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from oloproof_pipeline.media import uris
from oloproof_pipeline.usercode.calls import (
    call_function,
    check_callable,
    declared_values,
    describe_error,
    reply_json,
    without_exit,
)
from oloproof_pipeline.usercode.source import is_own
from oloproof_pipeline.values import digest_of_bytes

ROOT = Path.cwd()
LOADED: dict[str, str] = {}
_cached_code = SourceFileLoader.get_code

Message = dict[str, Any]


def own_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
    """Notes the digest of the very bytes that run, and skips bytecode, which misses an edit made within a second."""
    if not is_own(path := os.path.abspath(loader.path)):
        return _cached_code(loader, fullname)
    source = loader.get_data(path)
    LOADED[uris.portable(ROOT, path)] = digest_of_bytes(source)
    return loader.source_to_code(source, path)


def load(target: str) -> Callable[[Any], Any]:
    # On the class, since a path hook misses editable installs and modules that are loaded by their file's name.
    SourceFileLoader.get_code = own_code  # type: ignore[method-assign, assignment]
    sys.path.insert(0, str(ROOT))
    module, _, name = target.partition(":")
    function: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    check_callable(function, name)
    return function  # type: ignore[no-any-return]


class Worker:
    def __init__(self) -> None:
        # The pipes move aside, so that the function's prints go to standard error and its reads find nothing.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._sending = threading.Lock()
        self._awaited: dict[int, Future[Any]] = {}
        # One loop for every call, since a module's async clients belong to the loop that first used them.
        self._loop = asyncio.new_event_loop()
        # Far more than any concurrency: a hung call keeps its thread.
        self._threads = ThreadPoolExecutor(max_workers=2**15)

    def serve(self, target: str) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._function = load(target)
        except BaseException as error:
            self._send(json.dumps({"error": describe_error(error, ROOT)}))
            return
        self._at_start = set(LOADED)
        hello = {"declared": declared_values(self._function), "loaded": LOADED}
        self._send(json.dumps(hello))
        self._loop.run_forever()

    def _listen(self) -> None:
        for line in self._requests:
            request = json.loads(line)
            if "cancel" not in request:
                self._threads.submit(contextvars.Context().run, self._answer, request)
                continue
            if awaited := self._awaited.get(request["cancel"]):
                awaited.cancel()
            # Answered by the loop, so that silence shows a loop or an interpreter that is stuck.
            self._loop.call_soon_threadsafe(self._send, json.dumps({"id": request["id"]}))
        # The run has ended or was killed. Nothing that the function started may go on spending.
        if os.name == "posix":
            os.killpg(0, 9)
        os._exit(0)

    def _answer(self, request: Any) -> None:
        reply = call_function(self._function, request, ROOT, functools.partial(self._await, request["id"]))
        reply.dependencies = {uri: digest for uri, digest in LOADED.copy().items() if uri not in self._at_start}
        self._send(f'{{"id": {request["id"]}, "reply": {reply_json(reply)}}}')

    def _await(self, call: int, awaitable: Awaitable[Any]) -> Any:
        self._awaited[call] = asyncio.run_coroutine_threadsafe(without_exit(awaitable), self._loop)
        try:
            return self._awaited[call].result()
        finally:
            del self._awaited[call]

    def _send(self, message: str) -> None:
        with self._sending:
            self._replies.write(message.encode() + b"\n")
            self._replies.flush()


if __name__ == "__main__":
    Worker().serve(sys.argv.pop())
    os._exit(0)
