"""File formats: their names, MIME types and signatures."""

from pathlib import PurePosixPath
from typing import NamedTuple

HEAD_BYTES = 4096


class Format(NamedTuple):
    name: str
    mime_types: tuple[str, ...]
    extensions: tuple[str, ...]

    @property
    def mime_type(self) -> str:
        return self.mime_types[0]


FORMATS = {
    entry.name: entry
    for entry in (
        Format("png", ("image/png", "image/apng"), (".png", ".apng")),
        Format("jpeg", ("image/jpeg", "image/jpg"), (".jpg", ".jpeg", ".jfif")),
        Format("gif", ("image/gif",), (".gif",)),
        Format("webp", ("image/webp",), (".webp",)),
        Format("bmp", ("image/bmp", "image/x-ms-bmp"), (".bmp",)),
        Format("tiff", ("image/tiff",), (".tiff", ".tif")),
        Format("avif", ("image/avif",), (".avif",)),
        Format("heic", ("image/heic", "image/heif"), (".heic", ".heif")),
        Format("wav", ("audio/wav", "audio/x-wav", "audio/wave", "audio/vnd.wave"), (".wav",)),
        Format("mp3", ("audio/mpeg", "audio/mp3"), (".mp3",)),
        Format("flac", ("audio/flac", "audio/x-flac"), (".flac",)),
        Format("ogg", ("audio/ogg", "audio/opus", "video/ogg"), (".ogg", ".oga", ".opus")),
        Format("aac", ("audio/aac", "audio/x-aac"), (".aac",)),
        Format("m4a", ("audio/mp4", "audio/x-m4a", "audio/m4a"), (".m4a",)),
        Format("mp4", ("video/mp4",), (".mp4", ".m4v")),
        Format("mov", ("video/quicktime",), (".mov",)),
        Format("webm", ("video/webm", "audio/webm"), (".webm",)),
        Format("mkv", ("video/x-matroska", "video/matroska", "audio/x-matroska"), (".mkv",)),
        Format("avi", ("video/x-msvideo", "video/avi"), (".avi",)),
    )
}
_BY_EXTENSION = {extension: entry for entry in FORMATS.values() for extension in entry.extensions}
_BRANDS = {b"avif": "avif", b"avis": "avif", b"heic": "heic", b"heix": "heic", b"M4A ": "m4a", b"qt  ": "mov"}
_RIFF = {b"WAVE": "wav", b"WEBP": "webp", b"AVI ": "avi"}
_PREFIXES = {
    b"\x89PNG\r\n\x1a\n": "png",
    b"\xff\xd8\xff": "jpeg",
    b"GIF8": "gif",
    b"BM": "bmp",
    b"II*\0": "tiff",
    b"MM\0*": "tiff",
    b"fLaC": "flac",
    b"OggS": "ogg",
    b"ID3": "mp3",
}


def by_extension(name: str) -> Format | None:
    """The format that a file's name claims."""
    return _BY_EXTENSION.get(PurePosixPath(name).suffix.lower())


def sniff(head: bytes) -> Format | None:
    """The format that a file's first HEAD_BYTES show."""
    name = next((name for prefix, name in _PREFIXES.items() if head.startswith(prefix)), None)
    if head[:4] in (b"RIFF", b"RIFX", b"RF64"):
        name = _RIFF.get(head[8:12])
    elif head[4:8] == b"ftyp":
        name = _BRANDS.get(head[8:12], "mp4")
    elif head.startswith(b"\x1a\x45\xdf\xa3"):
        name = "webm" if b"webm" in head[:64] else "mkv"
    elif name is None and len(head) > 1 and head[0] == 0xFF and head[1] >= 0xE0:
        name = "mp3" if head[1] & 0x06 else "aac"
    return FORMATS[name] if name else None
