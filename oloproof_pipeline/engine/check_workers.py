"""Worker processes for the checks that decode, so that they are not held to one interpreter's lock."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from oloproof_pipeline.errors import OloproofError
from oloproof_pipeline.evaluators.base import Evaluator, Subject, Verdict
from oloproof_pipeline.evaluators.guard import verdict_of
from oloproof_pipeline.threads import CORES

# A worker takes about half a second to import its codecs, which a few quick cases would not win back.
START_AFTER_S = 0.5
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    def __init__(self, evaluators: dict[str, Evaluator]) -> None:
        self._process = subprocess.Popen(
            # -P: the project's folder may hold a module with the name of one of ours.
            [sys.executable, "-P", "-m", "oloproof_pipeline.evaluators.check_worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            # Ctrl-C goes to the run alone, which then ends its workers.
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        pickle.dump(evaluators, self._requests)

    def ask(self, criterion: str, subject: Subject) -> Verdict | OloproofError:
        pickle.dump((criterion, subject), self._requests)
        self._requests.flush()
        reply: Verdict | OloproofError = pickle.load(self._replies)
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()
        self._replies.close()


class _ThreadState(threading.local):
    worker: _Worker | None = None
    spent_s = 0.0


class CheckWorkers:
    """Each calling thread gets a process of its own, once it has spent long enough on checks."""

    def __init__(self, evaluators: Sequence[Evaluator]) -> None:
        self._evaluators = {evaluator.criterion: evaluator for evaluator in evaluators}
        self._state = _ThreadState()
        self._started: list[_Worker] = []
        self._lock = threading.Lock()
        self._closed = False

    def verdict(self, evaluator: Evaluator, subject: Subject) -> Verdict:
        state = self._state
        if state.worker is None and state.spent_s >= START_AFTER_S and CORES > 1:
            state.worker = self._start()
        if state.worker is None:
            began = time.thread_time()
            verdict = verdict_of(evaluator.evaluate, subject)
            state.spent_s += time.thread_time() - began
            return verdict
        try:
            reply = state.worker.ask(evaluator.criterion, subject)
        except (EOFError, OSError, pickle.UnpicklingError):
            state.worker = None
            return Verdict("missing", "its check crashed, or ran out of memory", "evaluator_error")
        if isinstance(reply, OloproofError):
            raise reply
        return reply

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._started:
            worker.close()

    def _start(self) -> _Worker | None:
        with self._lock:
            if self._closed:
                return None
            self._started.append(_Worker(self._evaluators))
            return self._started[-1]
