"""The parent's side of a project's function: it starts `worker.py`, enforces timeouts and outlives crashes."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from oloproof_pipeline.errors import ConfigError, MediaChanged, RunStopped
from oloproof_pipeline.usercode.calls import FunctionReply, FunctionRequest, LoadedFunction

IMPORT_TIMEOUT_S = 900
STUCK_AFTER_S = 2

Message = dict[str, Any]


class _Exited(Exception):
    """The child ended with calls in flight."""


class _Child:
    def __init__(self, root: Path, target: str) -> None:
        # -P: a project's own json.py or typing.py must not shadow the worker's imports.
        command = [sys.executable, "-P", "-u", "-m", "oloproof_pipeline.usercode.worker", target]
        self._process = subprocess.Popen(
            command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.hello: Future[Message] = Future()
        self.ended: str | None = None
        self._pending: dict[int | None, Future[Message]] = {None: self.hello}
        self._ids = itertools.count()
        self._lock, self._sending = threading.Lock(), threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._reap, daemon=True).start()

    def ask(self, request: Message, timeout_s: float) -> Message:
        call = next(self._ids)
        try:
            return self._exchange(call, request, timeout_s)
        except TimeoutError:
            with suppress(_Exited):
                try:
                    self._exchange(next(self._ids), {"cancel": call}, STUCK_AFTER_S)
                except TimeoutError:
                    self.kill()
            raise

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if os.name == "posix":
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()

    def _exchange(self, call: int, request: Message, timeout_s: float) -> Message:
        reply: Future[Message] = Future()
        with self._lock:
            if self.ended:
                raise _Exited(self.ended)
            self._pending[call] = reply
        assert self._process.stdin
        # A broken pipe means that the child has ended, which the listener reports.
        with self._sending, suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps({"id": call, **request}).encode() + b"\n")
            self._process.stdin.flush()
        return reply.result(timeout_s)

    def _reap(self) -> None:
        """A process that the function forked may keep the pipe open after the child has died."""
        self._process.wait()
        self.kill()

    def _listen(self) -> None:
        assert self._process.stdin and self._process.stdout
        with self._process.stdout as replies, suppress(ValueError):
            for line in replies:
                message = json.loads(line)
                self._pending.pop(message.get("id")).set_result(message)
        status = self._process.wait()
        with self._lock:
            self.ended = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        for reply in self._pending.values():
            reply.set_exception(_Exited(self.ended))
        with self._sending, suppress(OSError):
            self._process.stdin.close()


class Host:
    """Calls one `module:function` from any number of threads."""

    def __init__(self, root: Path, target: str) -> None:
        self._root, self._target = root, target
        self._child: _Child | None = None
        self._hello: Message | None = None
        self._closed = False
        self._starting = threading.Lock()
        self._turns = threading.Condition()
        self._together = self._wanting_alone = 0
        self._alone = False

    def start(self) -> _Child:
        """Begin the import without waiting for it."""
        with self._starting:
            if self._closed:
                raise RunStopped("The run has ended.")
            if self._child is None or self._child.ended:
                self._child = _Child(self._root, self._target)
            return self._child

    def loaded(self) -> LoadedFunction:
        hello = self._hello or self._greet(self.start())
        return LoadedFunction(hello["declared"], hello["loaded"])

    def call(self, request: FunctionRequest, timeout_s: float) -> FunctionReply:
        """The worker's reply. It has `error` and `code` if the function raised, hung or ended its process."""
        with suppress(_Exited), self._turn(alone=False):
            return self._ask(request, timeout_s)
        # Any of the calls in flight may have ended the process. Each runs again alone, so only that one is lost.
        try:
            with self._turn(alone=True):
                return self._ask(request, timeout_s)
        except _Exited as ended:
            return FunctionReply(code="exited", error=f"the function's process {ended}")

    def close(self) -> None:
        with self._starting:
            self._closed = True
            if self._child:
                self._child.kill()

    def _ask(self, request: FunctionRequest, timeout_s: float) -> FunctionReply:
        child = self.start()
        self._greet(child)
        try:
            reply = FunctionReply(**child.ask(dict(request), timeout_s)["reply"])
        except TimeoutError:
            return FunctionReply.timed_out(timeout_s)
        if reply.changed:
            raise MediaChanged(reply.changed)
        return reply

    def _greet(self, child: _Child) -> Message:
        try:
            hello = child.hello.result(IMPORT_TIMEOUT_S)
        except _Exited as ended:
            hello = {"error": f"its process {ended}"}
        except TimeoutError:
            hello = {"error": f"the import took more than {IMPORT_TIMEOUT_S} s"}
        if "error" in hello:
            raise ConfigError(f"{self._target} cannot be loaded: {hello['error']}")
        self._hello = self._hello or hello
        if hello["loaded"] != self._hello["loaded"]:
            raise RunStopped(f"The code of {self._target} changed during the run. Run again.")
        return hello

    @contextmanager
    def _turn(self, *, alone: bool) -> Iterator[None]:
        with self._turns:
            self._wanting_alone += alone
            self._turns.wait_for(lambda: not (self._alone or self._together) if alone else not self._wanting_alone)
            self._together += not alone
            self._alone = alone
        try:
            yield
        finally:
            with self._turns:
                self._wanting_alone -= alone
                self._together -= not alone
                self._alone = False
                self._turns.notify_all()
