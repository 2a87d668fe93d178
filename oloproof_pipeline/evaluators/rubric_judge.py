"""rubric_judge: a model reads a rubric, looks at the case, and says pass or fail."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.evaluators.base import CaseField, Evaluate, Evaluator, Services
from oloproof_pipeline.evaluators.judge import prompt
from oloproof_pipeline.evaluators.judge.options import UNVERSIONED, ServedModel, Transcriber
from oloproof_pipeline.media import uris
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.values import digest_of

MAX_FRAMES = 20
MAX_RUBRIC_CHARACTERS = 2**20
_FIELDS: tuple[CaseField, ...] = ("input", "expected", "output")


class RubricJudge(Evaluator, ServedModel):
    type: Literal["rubric_judge"] = "rubric_judge"
    rubric_file: str | None = None
    rubric_text: str | None = None
    reads: tuple[Literal["input", "expected", "output"], ...] = ("input", "expected", "output")
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    structured_output: bool = False
    media: Literal["none", "input", "output", "all"] = "none"
    prepare_images: Literal["auto", "never"] = "auto"
    video_frames: int | tuple[float, ...] = 4
    video_audio: bool = False
    audio: Literal["transcribe", "native"] = "transcribe"
    transcriber: Transcriber | None = None

    # The rubric counts by its words, wherever they are kept.
    unversioned: ClassVar[dict[str, Any]] = UNVERSIONED | {
        "rubric_file": True,
        "rubric_text": True,
        "transcriber": UNVERSIONED,
    }

    @field_validator("reads")
    @classmethod
    def _in_prompt_order(cls, reads: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in _FIELDS if name in reads)

    @field_validator("video_frames", mode="wrap")
    @classmethod
    def _a_count_or_times(cls, given: Any, read: Any) -> Any:
        try:
            frames = None if isinstance(given, bool) else read(given)
        except ValueError:
            frames = None
        count = len(frames) if isinstance(frames, tuple) and min(frames, default=0) >= 0 else frames
        if not isinstance(count, int) or not 1 <= count <= MAX_FRAMES:
            raise ValueError(f"video_frames is a count from 1 to {MAX_FRAMES}, or a list of that many times in seconds")
        return frames

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if (self.rubric_file is None) == (self.rubric_text is None):
            raise ValueError("give one of rubric_file and rubric_text")
        if self.provider == "openai_compatible" and self.base_url is None:
            raise ValueError("openai_compatible needs a base_url, such as http://127.0.0.1:8000/v1")
        if self.provider == "anthropic" and self.audio == "native":
            raise ValueError("anthropic takes no audio: use `audio: transcribe` with a transcriber")
        if not self.reads and self.media == "none":
            raise ValueError("with no `reads` and no `media`, the judge would see nothing of a case")
        if self.video_audio and self._lacks_transcriber:
            raise ValueError("video_audio needs a transcriber, or `audio: native`")

    @cached_property
    def rubric(self) -> str:
        text = self._read_rubric(self.rubric_file) if self.rubric_file is not None else self.rubric_text or ""
        if not text.strip():
            raise ValueError("the rubric is empty")
        if len(text) > MAX_RUBRIC_CHARACTERS:
            raise ValueError(f"the rubric is above the limit of {MAX_RUBRIC_CHARACTERS:,} characters")
        return text.strip()

    def _read_rubric(self, name: str) -> str:
        path = Path(uris.local_path(self._root, uris.portable(self._root, name)))
        if not path.is_file():
            raise ValueError(f"rubric_file {name} is not a file in {self._root}")
        try:
            with path.open(encoding="utf-8-sig") as source:
                return source.read(MAX_RUBRIC_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise ValueError(f"rubric_file {name} is not UTF-8 text; save it as UTF-8") from None
        except OSError as error:
            raise ValueError(f"rubric_file {name} cannot be read: {error.strerror}") from None

    def named_content(self) -> dict[str, str]:
        wording = [prompt.TEMPLATE, prompt.MEDIA_HEADING, prompt.REMINDER, prompt.VERDICT_SCHEMA]
        return {"rubric": digest_of(self.rubric), "prompt": digest_of(wording)}

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def called_model(self) -> str:
        return self.model

    @property
    def fields_read(self) -> tuple[CaseField, ...]:
        return self.reads

    @property
    def _lacks_transcriber(self) -> bool:
        return self.audio == "transcribe" and self.transcriber is None

    @property
    def used_transcriber(self) -> Transcriber | None:
        return self.transcriber if self.audio == "transcribe" and self.media != "none" else None

    def sees(self, item: MediaItem) -> bool:
        return self.media in ("all", item.role)

    def preflight(self) -> None:
        self.read_key()
        if self.used_transcriber:
            self.used_transcriber.read_key()

    def admit(self, item: MediaItem) -> None:
        if item.kind == "audio" and self._lacks_transcriber:
            native = "" if self.provider == "anthropic" else ", or `audio: native` if the model hears audio"
            raise ConfigError(f"{self.criterion}: {item.label} is audio, so the judge needs a `transcriber`{native}")

    def open(self, services: Services) -> AbstractContextManager[Evaluate]:
        from oloproof_pipeline.evaluators.judge.judging import Judging

        return nullcontext(Judging(self, services).evaluate)
