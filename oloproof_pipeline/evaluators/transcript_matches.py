"""transcript_matches: what a transcriber hears is the expected text, within an error rate."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from oloproof_pipeline.errors import DamagedMedia, NoAnswer
from oloproof_pipeline.evaluators.base import CaseField, Evaluate, Evaluator, Services, Subject, Verdict
from oloproof_pipeline.evaluators.judge.options import UNVERSIONED, Transcriber
from oloproof_pipeline.evaluators.judge.prompt import quoted
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.values import ABSENT, lookup

if TYPE_CHECKING:
    from oloproof_pipeline.evaluators.judge.transcription import Recording

_APOSTROPHE = re.compile("['’ʼ]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Unicode calls these punctuation, but they are spoken.
_SPOKEN = "%&#@"
_MINUS = re.compile(r"(?<!\S)-(?=\d)")


class TranscriptMatches(Evaluator):
    type: Literal["transcript_matches"] = "transcript_matches"
    transcriber: Transcriber
    role: Literal["input", "output", "all"] = "output"
    expected_field: str | None = None
    unit: Literal["word", "character"] = "word"
    max_error_rate: float = Field(default=0.1, ge=0, lt=1)

    unversioned: ClassVar[dict[str, Any]] = {"transcriber": UNVERSIONED}

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def called_model(self) -> str:
        return self.transcriber.model

    @property
    def rubric(self) -> str:
        text = f"the text in expected.{self.expected_field}" if self.expected_field else "the expected text"
        return f"Pass if the recording says {text}, with at most {self.max_error_rate:.0%} of the {self.unit}s wrong."

    @property
    def fields_read(self) -> tuple[CaseField, ...]:
        return ("expected",)

    def sees(self, item: MediaItem) -> bool:
        return item.kind != "image" and self.role in ("all", item.role)

    def preflight(self) -> None:
        self.transcriber.read_key()

    def open(self, services: Services) -> AbstractContextManager[Evaluate]:
        from oloproof_pipeline.evaluators.judge.transcription import Transcription

        return nullcontext(partial(self._evaluate, Transcription(self.transcriber, services).text_of))

    def _evaluate(self, text_of: Callable[["Recording"], str], subject: Subject) -> Verdict:
        expected = lookup(subject.expected, self.expected_field)
        place = f"expected.{self.expected_field}" if self.expected_field else "expected"
        if expected is ABSENT or expected is None:
            return Verdict("excluded", f"the case has no {place}")
        if isinstance(expected, dict | list | bool):
            raise NoAnswer("expected_not_text", f"{place} is not text; name the text in expected_field")
        if not subject.files:
            raise NoAnswer("no_media", "the case recorded no audio or video to transcribe")
        try:
            recordings = [_recording(file) for file in subject.files]
        except DamagedMedia as error:
            return Verdict("fail", str(error))
        heard = [(file.item, text_of(recording)) for file, recording in zip(subject.files, recordings, strict=True)]
        return self._verdict(str(expected), heard)

    def _verdict(self, expected: str, heard: list[tuple[MediaItem, str]]) -> Verdict:
        rates = [error_rate(expected, text, self.unit) for _, text in heard]
        rate = max(rates)
        item, text = heard[rates.index(rate)]
        passed = rate <= self.max_error_rate
        return Verdict(
            "pass" if passed else "fail",
            f"{item.label}: {self.unit} error rate {rate:.1%} is {'within' if passed else 'above'} "
            f"{self.max_error_rate:.1%}; heard {quoted(text if len(text) <= 200 else text[:200] + '…')}",
            measurements={f"{self.unit}_error_rate": rate},
            details={"media": [{"role": item.role, "name": item.name, "transcript": text} for item, text in heard]},
        )


def _recording(file: MediaFile) -> "Recording":
    from oloproof_pipeline.evaluators.judge.transcription import recording_of

    try:
        recording = recording_of(file)
    except DamagedMedia as error:
        raise DamagedMedia(f"{file.item.label}: {error}") from error
    if recording is None:
        raise DamagedMedia(f"{file.item.label}: it has no soundtrack")
    return recording


def normalise(text: str) -> str:
    """The words alone: case, punctuation and spacing are a transcriber's choice, not the speaker's."""
    text = _THOUSANDS.sub("", _APOSTROPHE.sub("", unicodedata.normalize("NFKC", text).casefold()))
    text = _MINUS.sub("\N{MINUS SIGN}", text)
    kept = (" " if unicodedata.category(letter)[0] == "P" and letter not in _SPOKEN else letter for letter in text)
    return " ".join("".join(kept).split())


def error_rate(expected: str, heard: str, unit: str) -> float:
    """Substitutions, deletions and insertions, over the expected words, or characters without spaces."""
    import jiwer

    expected, heard = normalise(expected), normalise(heard)
    if unit == "word":
        return float(jiwer.wer(expected, heard))
    return float(jiwer.cer(expected.replace(" ", ""), heard.replace(" ", "")))
