"""Pictures as a provider takes them: the file itself where it can be, else a copy made in memory."""

import io
from typing import TYPE_CHECKING

from oloproof_pipeline.errors import NoAnswer
from oloproof_pipeline.evaluators.judge.providers import Attachment, Limits
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.formats import FORMATS

if TYPE_CHECKING:
    from PIL.Image import Image

# Every server takes the first two; the vendors also take the others.
_EVERYWHERE = ("png", "jpeg")
_BY_VENDORS = (*_EVERYWHERE, "gif", "webp")
_LOSSY = ("jpeg", "heic", "avif")
_NEVER = "and prepare_images is never"


def attach_picture(file: MediaFile, limits: Limits, convert: bool) -> tuple[Attachment, str, str | None]:
    """The attachment, what the judge is told of it, and how it differs from the file if it does."""
    from oloproof_pipeline.media.picture import as_seen, inspect_picture

    facts = inspect_picture(file)
    taken = (facts.plain and facts.format in _EVERYWHERE) if convert else facts.format in _BY_VENDORS
    fits = file.item.size_bytes <= limits.attachment_bytes and max(facts.width, facts.height) <= limits.side_px
    if taken and fits:
        return Attachment(FORMATS[facts.format], file.read()), "", None
    if not convert and not taken:
        raise NoAnswer("unsupported_media", f"{file.item.label}: judges take no {facts.format}, {_NEVER}")
    if not convert:
        limit = f"{limits.attachment_bytes:,} bytes or {limits.side_px} px a side"
        raise NoAnswer("media_too_large", f"{file.item.label}: above the limit of {limit}, {_NEVER}")
    attachment, (width, height) = encode(as_seen(file), limits, lossless=facts.format not in _LOSSY)
    note = f", the first of {facts.frames} frames" if facts.frames > 1 else ""
    sent = f"{attachment.format.name} {width}x{height}{note}"
    return attachment, note, f"{facts.format} {facts.width}x{facts.height} sent as {sent}"


def encode(image: "Image", limits: Limits, lossless: bool) -> tuple[Attachment, tuple[int, int]]:
    """The best copy within the limits, and its size: PNG, else JPEG, else a smaller JPEG."""
    scale = min(1.0, limits.side_px / max(image.size))
    # A photograph that large never fits as PNG, and trying takes seconds.
    name = "png" if lossless and image.width * image.height * scale**2 <= 4 * limits.attachment_bytes else "jpeg"
    while True:
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        copy = image.convert("RGB").resize(size)
        # A colour profile or comment of the original may itself be above the limit.
        copy.info.clear()
        copy.save(buffer := io.BytesIO(), name, quality=90, compress_level=3)
        if buffer.tell() <= limits.attachment_bytes:
            return Attachment(FORMATS[name], buffer.getvalue()), size
        if name == "jpeg":
            scale *= 0.9 * (limits.attachment_bytes / buffer.tell()) ** 0.5
        name = "jpeg"
