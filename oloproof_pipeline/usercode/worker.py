"""The child process in which a project's function runs. It speaks JSON lines with `host.py`.

Whatever the function does here (hang, crash, print, or exit with status 0), the run outlives it.
"""

import asyncio
import contextvars
import functools
import importlib
import inspect
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from oloproof_pipeline.errors import MediaChanged, NoAnswer, OloproofError, TransientError
from oloproof_pipeline.media import uris
from oloproof_pipeline.usercode.decorators import DECLARED, EvaluatedCase
from oloproof_pipeline.usercode.host import MAX_MESSAGE_BYTES
from oloproof_pipeline.usercode.recorder import CURRENT, CaseRecorder
from oloproof_pipeline.usercode.source import is_own
from oloproof_pipeline.values import MAX_DEPTH, digest_of_bytes, shortened, too_deep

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
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise TypeError(f"{name} should take one argument") from None
    return function  # type: ignore[no-any-return]


def described(error: BaseException) -> str:
    """The error and the project's innermost line, in place of a traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)]
    place = f" ({uris.portable(ROOT, frames[-1].filename)}:{frames[-1].lineno})" if frames else ""
    kind = "" if isinstance(error, OloproofError) else f"{type(error).__name__}: "
    return f"{kind}{shortened(str(error), 2000)}{place}"


def _plain(value: Any) -> Any:
    """Pydantic models and NumPy numbers are JSON in all but type."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if getattr(value, "shape", None) == ():
        return value.item()
    raise TypeError(f"it holds a {type(value).__name__}")


def _declared(value: Any) -> Any:
    """A decorator's value as JSON. A default repr holds an address, which would change the key on every run."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return type(value).__qualname__ if " at 0x" in repr(value) else repr(value)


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
            self._send(json.dumps({"error": described(error)}))
            return
        self._at_start = set(LOADED)
        hello = {"declared": getattr(self._function, DECLARED, {}), "loaded": LOADED}
        self._send(json.dumps(hello, default=_declared, skipkeys=True))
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

    def _answer(self, request: Message) -> None:
        reply: Message = {"id": request["id"]}
        recorder = CaseRecorder(ROOT, request.get("run_id", ""), request.get("case_id", ""))
        started = time.perf_counter()
        try:
            if "input" in request:
                CURRENT.set(recorder)
            result = self._function(request["input"] if "input" in request else EvaluatedCase(request["case"]))
            reply["result"] = self._await(request["id"], result) if inspect.isawaitable(result) else result
        except MediaChanged as error:
            reply["changed"] = error.uri
        except BaseException as error:
            reply |= {"error": described(error), "transient": isinstance(error, TransientError)}
            reply["code"] = error.code if isinstance(error, NoAnswer) else "error"
        reply["latency_s"] = time.perf_counter() - started
        reply["media"] = [item.model_dump(exclude_none=True) for item in recorder.items]
        reply["usage"] = recorder.spent
        reply["loaded"] = {uri: digest for uri, digest in LOADED.copy().items() if uri not in self._at_start}
        self._send(_encoded(reply))

    def _await(self, call: int, awaitable: Awaitable[Any]) -> Any:
        async def guarded() -> Any:
            try:
                return await awaitable
            except (SystemExit, KeyboardInterrupt) as error:
                # These two would end the loop, and every other call with it.
                raise RuntimeError(f"the function raised {error!r}") from error

        self._awaited[call] = asyncio.run_coroutine_threadsafe(guarded(), self._loop)
        try:
            return self._awaited[call].result()
        finally:
            del self._awaited[call]

    def _send(self, message: str) -> None:
        with self._sending:
            self._replies.write(message.encode() + b"\n")
            self._replies.flush()


def _encoded(reply: Message) -> str:
    try:
        if too_deep(reply.get("result")):
            raise ValueError(f"it is nested past the limit of {MAX_DEPTH} levels")
        text = json.dumps(reply, allow_nan=False, default=_plain)
        if len(text) >= MAX_MESSAGE_BYTES:
            raise ValueError("it is above the limit of 16 MiB; record large results as files")
    except Exception as error:
        problem = f"the result cannot be stored as JSON: {error}"
        return json.dumps(reply | {"result": None, "media": [], "code": "not_json", "error": problem})
    return text


if __name__ == "__main__":
    Worker().serve(sys.argv.pop())
    os._exit(0)
