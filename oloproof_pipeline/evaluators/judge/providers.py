"""The wire formats: OpenAI's chat completions, as OpenAI and as local servers take them, and Anthropic's messages."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from oloproof_pipeline.evaluators.judge.connections import Post
from oloproof_pipeline.evaluators.judge.prompt import VERDICT_SCHEMA
from oloproof_pipeline.media.formats import Format
from oloproof_pipeline.values import lookup

if TYPE_CHECKING:
    from oloproof_pipeline.evaluators.rubric_judge import RubricJudge


class Attachment(NamedTuple):
    format: Format
    data: bytes


class Limits(NamedTuple):
    """In raw bytes, which base64 makes a third longer."""

    attachment_bytes: int
    request_bytes: int
    side_px: int
    attachments: int = 20


@dataclass(frozen=True)
class Completion:
    """`flaw` completes "the reply ...", where the server itself says that this is no whole answer."""

    text: str
    flaw: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


_CUT_OFF = "was cut off; raise max_tokens"
_FLAWS = {
    "length": _CUT_OFF,
    "max_tokens": _CUT_OFF,
    "model_context_window_exceeded": "was cut off at the end of the model's context",
    "content_filter": "was stopped by a content filter",
    "refusal": "is a refusal",
    "error": "was broken off by the server",
    "abort": "was broken off by the server",
}


class ChatCompletions:
    limits = Limits(attachment_bytes=5 * 2**20, request_bytes=36_000_000, side_px=16_384)

    def request(self, judge: "RubricJudge", key: str | None, text: str, attachments: Sequence[Attachment]) -> Post:
        # Servers of text-only models take a string and no list of parts.
        parts = [{"type": "text", "text": text}, *map(self._part, attachments)] if attachments else text
        body: dict[str, Any] = {"model": judge.model, "messages": [{"role": "user", "content": parts}]}
        if judge.provider == "openai":
            # Reasoning models refuse a temperature, and spend a cap on hidden tokens.
            body |= {"temperature": judge.temperature, "max_completion_tokens": judge.max_tokens}
        else:
            # Local servers sample at 1 unless told, and some stop after a few tokens.
            body |= {"temperature": judge.temperature or 0, "max_tokens": judge.max_tokens or 1024}
        if judge.structured_output:
            schema = {"name": "verdict", "strict": True, "schema": VERDICT_SCHEMA}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return _post("/chat/completions", bearer(key), body)

    def completion(self, body: Any) -> Completion | None:
        """None where the body is no reply of this API."""
        message = lookup(body, "choices.0.message")
        if not isinstance(message, dict):
            return None
        refusal = _text(message.get("refusal"))
        return Completion(
            text=refusal or _text(message.get("content")),
            flaw=_FLAWS.get("refusal" if refusal else _text(lookup(body, "choices.0.finish_reason"))),
            model=_text(body.get("model")) or None,
            input_tokens=_count(body, "usage.prompt_tokens"),
            output_tokens=_count(body, "usage.completion_tokens"),
        )

    def _part(self, attachment: Attachment) -> dict[str, Any]:
        mime_type, data = attachment.format.mime_type, b64encode(attachment.data).decode()
        if mime_type.startswith("audio/"):
            return {"type": "input_audio", "input_audio": {"data": data, "format": attachment.format.name}}
        return {"type": "image_url", "image_url": {"url": f"data:{mime_type};base64,{data}"}}


class Messages:
    limits = Limits(attachment_bytes=3_932_160, request_bytes=23_000_000, side_px=8000)

    def request(self, judge: "RubricJudge", key: str | None, text: str, attachments: Sequence[Attachment]) -> Post:
        parts = [{"type": "text", "text": text}, *map(self._part, attachments)]
        body: dict[str, Any] = {
            "model": judge.model,
            "messages": [{"role": "user", "content": parts}],
            "max_tokens": judge.max_tokens or 4096,
            "temperature": judge.temperature,
        }
        if judge.structured_output:
            body["output_config"] = {"format": {"type": "json_schema", "schema": VERDICT_SCHEMA}}
        return _post("/messages", {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {}), body)

    def completion(self, body: Any) -> Completion | None:
        """None where the body is no reply of this API."""
        if not isinstance(lookup(body, "content"), list):
            return None
        return Completion(
            text=_text(body["content"]),
            flaw=_FLAWS.get(_text(body.get("stop_reason"))),
            model=_text(body.get("model")) or None,
            input_tokens=_count(body, "usage.input_tokens"),
            output_tokens=_count(body, "usage.output_tokens"),
        )

    def _part(self, attachment: Attachment) -> dict[str, Any]:
        data = b64encode(attachment.data).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": attachment.format.mime_type, "data": data}}


def api_of(provider: str) -> ChatCompletions | Messages:
    return Messages() if provider == "anthropic" else ChatCompletions()


def bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def _post(route: str, headers: dict[str, str], body: dict[str, Any]) -> Post:
    given = {name: value for name, value in body.items() if value is not None}
    return Post(route, {"content-type": "application/json", **headers}, json.dumps(given).encode())


def _text(content: Any) -> str:
    """A string, or the text blocks of a list without its thinking blocks."""
    if isinstance(content, list):
        texts = (lookup(block, "text") for block in content if lookup(block, "type") == "text")
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _count(body: Any, path: str) -> int | None:
    count = lookup(body, path)
    return count if type(count) is int and 0 <= count < 2**30 else None
