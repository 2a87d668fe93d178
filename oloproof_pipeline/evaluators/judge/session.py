"""One judgment, from a case to its verdict."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from oloproof_pipeline.errors import DamagedMedia, NoAnswer
from oloproof_pipeline.evaluators.base import Services, Subject, Verdict
from oloproof_pipeline.evaluators.judge import exhibits, prompt
from oloproof_pipeline.evaluators.judge.endpoint import Endpoint
from oloproof_pipeline.evaluators.judge.failures import parse, server_message
from oloproof_pipeline.evaluators.judge.providers import Completion, api_of
from oloproof_pipeline.evaluators.judge.redact import redact
from oloproof_pipeline.evaluators.judge.reply import Unreadable, read_verdict
from oloproof_pipeline.evaluators.judge.transcription import Transcription

if TYPE_CHECKING:
    from oloproof_pipeline.evaluators.rubric_judge import RubricJudge

KEPT_REPLY_CHARACTERS = 20_000
_OLLAMA_PORT, _OLLAMA_IMAGES = 11434, 4


class Judging:
    """One judge, for one pass."""

    def __init__(self, judge: "RubricJudge", services: Services) -> None:
        self._judge = judge
        self._api = api_of(judge.provider)
        self._key = judge.read_key()
        self._endpoint = Endpoint.shared(judge, services)
        self._transcription = Transcription(judge.used_transcriber, services) if judge.used_transcriber else None
        self._warn = services.warn
        self._warned = threading.Lock()

    def evaluate(self, subject: Subject) -> Verdict:
        judge = self._judge
        if judge.media != "none" and not subject.files:
            role = "" if judge.media == "all" else f"{judge.media} "
            raise NoAnswer("no_media", f"the case recorded no {role}media to show the judge")
        try:
            prepared = exhibits.prepare(judge, subject.files, self._api.limits)
        except DamagedMedia as error:
            return Verdict("fail", f"{error} (the judge was not asked)")
        shown = exhibits.show(prepared, self._transcription)
        self._warn_of_dropped_images(len(shown.attachments))
        text = prompt.write_prompt(judge.rubric, {name: getattr(subject, name) for name in judge.reads}, shown.lines)
        replies: list[Completion] = []
        verdict = self._decide(text, shown, replies)
        return replace(
            verdict,
            details=shown.details | verdict.details,
            served_model=redact(replies[-1].model, self._key, 200) if replies[-1].model else None,
            input_tokens=_total(reply.input_tokens for reply in replies),
            output_tokens=_total(reply.output_tokens for reply in replies),
        )

    def _decide(self, text: str, shown: exhibits.Shown, replies: list[Completion]) -> Verdict:
        """Asks once more after a reply with no verdict. Each reply is added to `replies`, since each is paid for."""
        for asked in (text, text + prompt.REMINDER):
            try:
                replies.append(self._ask(asked, shown))
                if replies[-1].flaw:
                    raise Unreadable(replies[-1].flaw)
                answer = read_verdict(replies[-1].text, text)
                return Verdict("pass" if answer.passed else "fail", redact(answer.rationale, self._key))
            except Unreadable as flaw:
                code, reason = "judge_reply_unreadable", f"asked twice; the judge's reply {flaw}"
            except NoAnswer as error:
                if not replies:
                    raise
                code, reason = error.code, str(error)
        raw = redact(replies[-1].text, self._key, KEPT_REPLY_CHARACTERS)
        excerpt = f": {prompt.quoted(redact(raw.strip(), None, 200))}" if raw.strip() else ""
        reason += excerpt if code == "judge_reply_unreadable" else ""
        return Verdict("missing", reason, code, details={"raw_reply": raw})

    def _ask(self, text: str, shown: exhibits.Shown) -> Completion:
        post = self._api.request(self._judge, self._key, text, shown.attachments)
        body = self._endpoint.call(post, self._judge, self._key).decode(errors="replace")
        completion = self._api.completion(parse(body))
        if completion is None:
            flaw = f"is not in the format of the provider {self._judge.provider}"
            return Completion(server_message(body, self._key), flaw)
        return completion

    def _warn_of_dropped_images(self, count: int) -> None:
        crowded = count > _OLLAMA_IMAGES and urlsplit(self._judge.address).port == _OLLAMA_PORT
        if crowded and self._warned.acquire(blocking=False):
            self._warn(
                f"{self._judge.criterion} sends {count} images in one request. Ollama drops the first ones, with no "
                "error, when its context is full (about five images at 4k): raise OLLAMA_CONTEXT_LENGTH."
            )


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
