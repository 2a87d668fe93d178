"""Work on many threads, with results in order and a bounded number of them held."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")

LOOK_AHEAD = 4096
GRACE_S = 1.0


class Job(Generic[T]):
    """A result that is `known`, or the work that gives it."""

    __slots__ = ("done", "result", "work")
    result: T

    def __init__(self, work: Callable[[], T] | None = None) -> None:
        self.work, self.done = work, False

    @classmethod
    def known(cls, result: T) -> "Job[T]":
        job: Job[T] = cls()
        job.result, job.done = result, True
        return job


class _Pool(Generic[T]):
    """Daemon threads, where an executor's would keep the process alive for a call that hangs."""

    def __init__(self, size: int) -> None:
        self._size, self._threads, self._busy = size, 0, 0
        self._queue: SimpleQueue[Job[T] | None] = SimpleQueue()
        self._changed = threading.Condition()
        self._awaited: Job[T] | None = None
        self._failure: BaseException | None = None
        self._stopping = False

    def submit(self, job: Job[T]) -> None:
        self._queue.put(job)
        if self._threads < self._size:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def result(self, job: Job[T]) -> T:
        if not job.done:
            with self._changed:
                self._awaited = job
                self._changed.wait_for(lambda: job.done or self._failure)
        self.check()
        return job.result

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Start nothing more, and give the calls in flight a moment to be kept."""
        with self._changed:
            self._stopping = True
            for _ in range(self._threads):
                self._queue.put(None)
            self._changed.wait_for(lambda: not self._busy, GRACE_S)

    def _work(self) -> None:
        while (job := self._queue.get()) and job.work:
            with self._changed:
                if self._stopping:
                    return
                self._busy += 1
            failure = None
            try:
                job.result = job.work()
            except BaseException as error:
                failure = error
            with self._changed:
                self._busy -= 1
                job.work, job.done = None, True
                if failure and not self._failure:
                    self._failure, self._stopping = failure, True
                if self._stopping or job is self._awaited:
                    self._changed.notify()


def in_order(jobs: Iterable[Job[T]], threads: int) -> Generator[T, None, None]:
    """Each job's result. The first error of any job ends it at once. Close it to stop the threads."""
    pool: _Pool[T] = _Pool(threads)
    waiting: deque[Job[T]] = deque()
    try:
        for job in jobs:
            pool.check()
            waiting.append(job)
            if not job.done:
                pool.submit(job)
            while waiting and (waiting[0].done or len(waiting) > max(LOOK_AHEAD, threads)):
                yield pool.result(waiting.popleft())
        while waiting:
            yield pool.result(waiting.popleft())
    finally:
        pool.stop()
