"""Which verdicts can be reused, and giving the others, in one pass over each case's files.

A verdict is kept under its evaluator's folder and a key of the fields and media that the evaluator reads, and its
reference's digest. Paths, the run and the system are no part of it.
"""

import os
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from oloproof_pipeline.errors import ConfigError, DamagedMedia, MediaChanged, NoAnswer, RunStopped
from oloproof_pipeline.evaluators.base import Evaluate, Evaluator, Services, Subject, Verdict
from oloproof_pipeline.media import formats, uris
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.cache import Cache, cache_folder
from oloproof_pipeline.store.records import Record
from oloproof_pipeline.threads import Job, in_order
from oloproof_pipeline.values import digest_of, shortened, without_inline_media

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_VERDICT_FIELDS = tuple(field.name for field in fields(Verdict))


def is_judge(evaluator: Evaluator) -> bool:
    """Whether its calls count as paid."""
    return evaluator.needs_validation or evaluator.called_model is not None


def verdict_folder(project: Project, evaluator: Evaluator) -> Path:
    loaded = evaluator.loaded_identity
    version = evaluator.work_version if loaded is None else digest_of([evaluator.work_version, loaded])
    return cache_folder(project.store, "verdicts", version)


@dataclass(slots=True)
class Question:
    """One evaluator on one case. `verdict` has the fields of a Verdict, and is None until it is answered.

    With no `key`, the answer needed no evaluator: the system failed, or a file is gone.
    """

    evaluator: Evaluator
    cache: Cache
    key: str | None = None
    verdict: dict[str, Any] | None = None
    from_cache: bool = False
    reference_uri: str | None = None
    reference: tuple[str, int] | None = None


Judged = tuple[Record, list[Question]]


class Judging:
    """`rate_share` is this process's part of any rate limit."""

    def __init__(self, project: Project, evaluators: Sequence[Evaluator], rate_share: float = 1.0) -> None:
        self._project, self._root, self._index = project, project.root, project.index
        self._concurrency, self._rate_share = project.config.suite.concurrency.judge, rate_share
        self._evaluators = [(evaluator, verdict_folder(project, evaluator)) for evaluator in evaluators]
        again = {folder for e, folder in self._evaluators if e.criterion in project.options.rejudge or not e.cacheable}
        self._caches = {folder: Cache(folder, project.attempt, fresh=folder in again) for _, folder in self._evaluators}
        self._cores, self._own_judges = threading.Semaphore(CORES), threading.Semaphore(self._concurrency)
        self._evaluate: dict[str, Evaluate] = {}

    def questions(self, record: Record) -> list[Question]:
        """One per evaluator, answered where no work is needed. Raises MediaChanged."""
        lost = None if record.error is not None else self._first_lost(record)
        return [self._question(evaluator, self._caches[folder], record, lost) for evaluator, folder in self._evaluators]

    def verdicts(self, records: Iterable[Record]) -> Generator[Judged, None, None]:
        """Each record with its questions answered, in order."""
        judges = [evaluator for evaluator, _ in self._evaluators if is_judge(evaluator)]
        # More threads than calls, so that the next case is measured and ready when a connection comes free.
        threads = CORES + len(judges) * (self._concurrency + self._concurrency // 4)
        with ExitStack() as stack:
            for cache in self._caches.values():
                stack.enter_context(cache)
            transcripts = stack.enter_context(Cache(cache_folder(self._project.store, "transcripts")))
            warn = self._project.progress.note
            services = Services(self._root, self._concurrency, transcripts.remember, warn, self._rate_share)
            stack.enter_context(services.stack)
            yield from in_order((self._job(record, services) for record in records), threads)

    def _job(self, record: Record, services: Services) -> Job[Judged]:
        # BackgroundScan at a local file is quicker than handing the case to a thread; asking a server is not.
        questions = None if self._has_remote_files(record) else self.questions(record)
        if questions and all(question.verdict for question in questions):
            return Job.known((record, questions))
        # Opened only now, so that a run with nothing to judge imports no codec or client.
        if not self._evaluate:
            self._evaluate = {e.criterion: services.stack.enter_context(e.open(services)) for e, _ in self._evaluators}
        return Job(partial(self._answer_all, record, questions))

    def _has_remote_files(self, record: Record) -> bool:
        references = (evaluator.reference_of(record.case.expected) or "" for evaluator, _ in self._evaluators)
        return any(uris.is_remote(item.uri) for item in record.media) or any(map(uris.is_remote, references))

    def _first_lost(self, record: Record) -> NoAnswer | None:
        """A cached verdict must not speak for a file that has changed or gone."""
        lost = None
        for item in record.media:
            try:
                if self._index.measure(item.uri) != (item.digest, item.size_bytes):
                    raise MediaChanged(item.uri)
            except NoAnswer as error:
                lost = lost or error
        return lost

    def _question(self, evaluator: Evaluator, cache: Cache, record: Record, lost: NoAnswer | None) -> Question:
        question = Question(evaluator, cache)
        if record.error is not None:
            question.verdict = {
                "status": evaluator.on_execution_error,
                "code": record.error_code,
                "reason": record.error,
            }
            return question
        if (place := evaluator.reference_of(record.case.expected)) is not None:
            question.reference_uri = uris.portable(self._root, place)
            try:
                question.reference = self._index.measure(question.reference_uri)
            except NoAnswer as error:
                lost = lost or NoAnswer("reference_unavailable", f"the reference {error}")
        if lost:
            question.verdict = {"status": "missing", "code": lost.code, "reason": str(lost)}
            return question
        read = [record.output if name == "output" else getattr(record.case, name) for name in evaluator.fields_read]
        seen = [(item.role, item.name, item.mime_type, item.digest) for item in record.media if evaluator.sees(item)]
        question.key = digest_of([read, seen, question.reference and question.reference[0]])
        self._recall(question, record)
        return question

    def _recall(self, question: Question, record: Record) -> bool:
        if not (entry := question.cache.get(question.key or "")):
            return False
        verdict, earlier = entry.value, entry.attempt != question.cache.attempt
        if earlier and any(
            self._index.digest(uri) != digest
            for uri, digest in verdict.get("dependencies", verdict.get("rests_on", {})).items()
        ):
            return False
        # Of the cases that share a content, only the one that paid says so.
        question.verdict, question.from_cache = verdict, earlier or verdict["asked_by"] != _asker(question, record)
        return True

    def _answer_all(self, record: Record, questions: list[Question] | None) -> Judged:
        questions = questions or self.questions(record)
        files = [MediaFile(item, self._root) for item in record.media]
        references: dict[str, MediaFile] = {}
        for question in sorted(questions, key=lambda question: is_judge(question.evaluator)):
            if question.verdict or not question.key:
                continue
            case, evaluator, reference = record.case, question.evaluator, None
            if question.reference_uri and question.reference:
                item = _reference_item(question.reference_uri, *question.reference)
                reference = references.setdefault(item.uri, MediaFile(item, self._root))
            seen = tuple(file for file in files if evaluator.sees(file.item))
            with question.cache.claim(question.key):
                if not self._recall(question, record):
                    subject = Subject(case.id, case.input, case.expected, record.output, case.metadata, seen, reference)
                    question.verdict = self._verdict(evaluator, subject) | {"asked_by": _asker(question, record)}
                    reusable = evaluator.cacheable and question.verdict["status"] != "missing"
                    question.cache.put(question.key, question.verdict, reusable=reusable)
        return record, questions

    def _verdict(self, evaluator: Evaluator, subject: Subject) -> dict[str, Any]:
        try:
            with self._slot(evaluator):
                verdict = self._evaluate[evaluator.criterion](subject)
        except (RunStopped, ConfigError):
            raise
        except NoAnswer as error:
            verdict = Verdict("missing", str(error), error.code)
        except DamagedMedia as error:
            verdict = Verdict("fail", f"damaged: {error}")
        except Exception as error:
            verdict = Verdict("missing", shortened(f"{type(error).__name__}: {error}", 500), "evaluator_error")
        stored = {name: value for name in _VERDICT_FIELDS if (value := getattr(verdict, name)) not in (None, {})}
        return stored | {"reason": without_inline_media(verdict.reason)}

    def _slot(self, evaluator: Evaluator) -> AbstractContextManager[object]:
        if evaluator.called_model:
            # Its endpoint keeps the limit, for all the evaluators that share it.
            return nullcontext()
        return self._own_judges if evaluator.needs_validation else self._cores


def _asker(question: Question, record: Record) -> list[str]:
    return [record.case.id, question.evaluator.criterion]


def _reference_item(uri: str, digest: str, size_bytes: int) -> MediaItem:
    """A reference has no declared type. Checks read its format from the bytes."""
    mime_type = (formats.by_extension(uris.file_name(uri)) or formats.FORMATS["png"]).mime_type
    facts = {"uri": uri, "digest": digest, "size_bytes": size_bytes, "name": "the reference", "role": "context"}
    return MediaItem.model_validate({"mime_type": mime_type, **facts})
