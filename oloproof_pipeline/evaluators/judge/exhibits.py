"""What a judge is shown of a case's files: pictures, frames, sound and transcripts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from oloproof_pipeline.errors import DamagedMedia, NoAnswer
from oloproof_pipeline.evaluators.judge import images, prompt
from oloproof_pipeline.evaluators.judge.providers import Attachment, Limits
from oloproof_pipeline.evaluators.judge.transcription import (
    AS_SPEECH,
    Recording,
    Transcription,
    as_speech,
    recording_of,
)
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.formats import FORMATS, known_format
from oloproof_pipeline.media.record import MediaItem

if TYPE_CHECKING:
    from oloproof_pipeline.evaluators.rubric_judge import RubricJudge


@dataclass
class Exhibit:
    """One file, ready to send. Each attachment has a note for the prompt's list; `facts` go on the judgment."""

    item: MediaItem
    attachments: list[tuple[Attachment, str]] = field(default_factory=list)
    recording: Recording | None = None
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass
class Shown:
    lines: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def prepare(judge: "RubricJudge", files: Sequence[MediaFile], limits: Limits) -> list[Exhibit]:
    """Pays for nothing. Raises DamagedMedia, naming the file, if an output is damaged, whatever else is wrong."""
    count = sum(_attachment_count(judge, file.item) for file in files)
    if count > limits.attachments:
        raise NoAnswer("too_many_media", f"{count} attachments are above the limit of {limits.attachments} a request")
    share = limits._replace(attachment_bytes=min(limits.attachment_bytes, limits.request_bytes // max(count, 1)))
    exhibits, problems = [], []
    for file in files:
        try:
            exhibits.append(_exhibit(judge, file, share))
        except DamagedMedia as error:
            if file.item.role == "output":
                raise DamagedMedia(f"{file.item.label}: {error}") from error
            problems.append(NoAnswer("unsupported_media", f"{file.item.label}: {error}"))
        except NoAnswer as error:
            problems.append(error)
    if problems:
        raise problems[0]
    return exhibits


def show(exhibits: Sequence[Exhibit], transcription: Transcription | None) -> Shown:
    """The prompt's list and the attachments, in recorded order. Transcribes what is to be transcribed."""
    shown = Shown()
    numbers: Counter[str] = Counter()
    for exhibit in exhibits:
        name = prompt.describe(exhibit.item)
        for attachment, note in exhibit.attachments:
            kind = attachment.format.mime_type.partition("/")[0].title()
            numbers[kind] += 1
            shown.lines.append(f"{kind} {numbers[kind]}: {name}{note}")
            shown.attachments.append(attachment)
        if exhibit.recording and transcription:
            exhibit.facts["transcript"] = text = transcription.text_of(exhibit.recording)
            shown.lines.append(f"Transcript of {name}: {prompt.quoted(text)}")
        if exhibit.facts.get("soundtrack") is False:
            shown.lines.append(f"No sound: {name} has no soundtrack")
        if exhibit.facts:
            entry = {"role": exhibit.item.role, "name": exhibit.item.name, **exhibit.facts}
            shown.details.setdefault("media", []).append(entry)
    if any(exhibit.item.kind != "image" for exhibit in exhibits):
        from oloproof_pipeline.media.frames import ffmpeg_version

        shown.details["ffmpeg_version"] = ffmpeg_version()
    return shown


def _attachment_count(judge: "RubricJudge", item: MediaItem) -> int:
    native = judge.audio == "native"
    if item.kind == "video":
        frames = judge.video_frames if isinstance(judge.video_frames, int) else len(judge.video_frames)
        return frames + (native and judge.video_audio)
    return int(item.kind == "image" or native)


def _exhibit(judge: "RubricJudge", file: MediaFile, limits: Limits) -> Exhibit:
    exhibit = Exhibit(file.item)
    conversion = None
    if file.item.kind == "image":
        attachment, note, conversion = images.attach_picture(file, limits, convert=judge.prepare_images == "auto")
        exhibit.attachments.append((attachment, note))
    if file.item.kind == "video":
        _add_frames(exhibit, file, judge.video_frames, limits)
    if file.item.kind == "audio" or (file.item.kind == "video" and judge.video_audio):
        judge.admit(file.item)
        conversion = _add_sound(exhibit, file, limits) if judge.audio == "native" else _add_recording(exhibit, file)
    if conversion:
        exhibit.facts["conversion"] = conversion
    return exhibit


def _add_frames(exhibit: Exhibit, file: MediaFile, when: int | tuple[float, ...], limits: Limits) -> None:
    from oloproof_pipeline.media.frames import frames_at

    frames = frames_at(file, when)
    exhibit.facts["frame_times_s"] = times = [round(frame.time_s, 3) for frame in frames]
    for frame, time_s in zip(frames, times, strict=True):
        attachment, _ = images.encode(frame.image, limits, lossless=False)
        exhibit.attachments.append((attachment, f", frame at {time_s} s"))


def _add_recording(exhibit: Exhibit, file: MediaFile) -> str | None:
    exhibit.recording = recording_of(file)
    if exhibit.recording is None:
        _note_no_sound(exhibit)
        return None
    return exhibit.recording.conversion


def _add_sound(exhibit: Exhibit, file: MediaFile, limits: Limits) -> str | None:
    from oloproof_pipeline.media.sound import as_wav, inspect_sound

    if (facts := inspect_sound(file)) is None:
        _note_no_sound(exhibit)
        return None
    found = known_format(file)
    if found.name in ("wav", "mp3") and file.item.size_bytes <= limits.attachment_bytes:
        attachment, conversion = Attachment(found, file.read()), None
    elif (facts.samples + 100) * facts.channels * 2 <= limits.attachment_bytes:
        # The model may be asked how it sounds, so rate and channels are kept where they fit.
        attachment, conversion = Attachment(FORMATS["wav"], as_wav(file) or b""), "sound sent as wav"
    else:
        attachment, conversion = as_speech(file, limits.attachment_bytes), AS_SPEECH
    exhibit.attachments.append((attachment, ", soundtrack" if file.item.kind == "video" else ""))
    return conversion


def _note_no_sound(exhibit: Exhibit) -> None:
    if exhibit.item.kind == "audio":
        raise DamagedMedia("it holds no sound")
    exhibit.facts["soundtrack"] = False
