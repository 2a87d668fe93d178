"""Speech to text over OpenAI's `/audio/transcriptions`, paid for once a recording."""

from typing import NamedTuple

from oloproof_pipeline.errors import NoAnswer
from oloproof_pipeline.evaluators.base import Services
from oloproof_pipeline.evaluators.judge.connections import Post
from oloproof_pipeline.evaluators.judge.endpoint import Endpoint
from oloproof_pipeline.evaluators.judge.failures import parse, server_message
from oloproof_pipeline.evaluators.judge.options import Transcriber
from oloproof_pipeline.evaluators.judge.providers import Attachment, bearer
from oloproof_pipeline.evaluators.judge.redact import redact
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.formats import FORMATS, sniff
from oloproof_pipeline.values import digest_of, lookup

# The limit of 25 MiB is on the whole request.
MAX_UPLOAD_BYTES = 25 * 2**20 - 2**14
SPEECH_RATE = 16_000
_ACCEPTED = ("flac", "mp3", "mp4", "m4a", "ogg", "wav", "webm")


class Recording(NamedTuple):
    """Sound that is known to decode. `conversion` says how the upload differs from the file."""

    digest: str
    upload: Attachment
    conversion: str | None


def recording_of(file: MediaFile) -> Recording | None:
    """The sound of an audio or video file, or None if it has none. Raises DamagedMedia."""
    from oloproof_pipeline.media.sound import as_wav

    wav = as_wav(file, SPEECH_RATE)
    if wav is None:
        return None
    found = sniff(file.head())
    if file.item.kind == "audio" and found and found.name in _ACCEPTED and file.item.size_bytes <= MAX_UPLOAD_BYTES:
        return Recording(file.item.digest, Attachment(found, file.read()), None)
    if len(wav) > MAX_UPLOAD_BYTES:
        limit = "a transcriber's limit of 25 MiB, even at 16 kHz"
        raise NoAnswer("media_too_large", f"{file.item.label}: its sound is above {limit}")
    return Recording(file.item.digest, Attachment(FORMATS["wav"], wav), "sound sent as 16 kHz wav")


class Transcription:
    """One transcriber, for one pass."""

    def __init__(self, transcriber: Transcriber, services: Services) -> None:
        self._transcriber = transcriber
        self._key = transcriber.read_key()
        self._endpoint = Endpoint.shared(transcriber, services)
        self._remember = services.transcripts

    def text_of(self, recording: Recording) -> str:
        key = digest_of([recording.digest, self._transcriber.identity])
        return str(self._remember(key, lambda: self._transcribe(recording.upload)))

    def _transcribe(self, upload: Attachment) -> str:
        form = {"model": self._transcriber.model, "response_format": "json"}
        if self._transcriber.language:
            form["language"] = self._transcriber.language
        # Servers pick a decoder by the extension, and the file's own name may be wrong.
        part = (f"audio{upload.format.extensions[0]}", upload.data, upload.format.mime_type.replace("video/", "audio/"))
        post = Post("/audio/transcriptions", bearer(self._key), form=form, files={"file": part})
        body = self._endpoint.call(post, self._transcriber, self._key).decode(errors="replace")
        text = lookup(parse(body), "text")
        if not isinstance(text, str):
            raise NoAnswer(
                "model_error", f"{self._endpoint.name} sent no transcript: {server_message(body, self._key)}"
            )
        return redact(text.strip(), self._key)
