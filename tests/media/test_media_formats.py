"""A file's format is read from its bytes."""

import subprocess
import sys

import pytest

from oloproof_pipeline.evaluators.media_check import MediaCheck
from oloproof_pipeline.media.formats import format_of, sniff
from tests.support.clips import clip, panning, photo, recorded, saved, tone, verdict, wav, written


def ftyp(*brands):
    body = b"ftyp" + brands[0] + bytes(4) + b"".join(brands[1:])
    return (len(body) + 4).to_bytes(4) + body


def id3(size):
    return b"ID3\4\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size)


@pytest.mark.parametrize(
    ("head", "name"),
    [
        (ftyp(b"mif1", b"mif1", b"avif"), "avif"),
        (ftyp(b"msf1", b"avis"), "avif"),
        (ftyp(b"mif1", b"heic"), "heic"),
        (ftyp(b"isom", b"mp41") + b"\0\0\0\x0cfreeavif", "mp4"),
        (b"\0\0\0\x08wide\0\0\1\0mdat", "mov"),
        (b"II+\0\x08\0\0\0", "tiff"),
        (b"BMW dealers near you, sorted by distance", None),
        (b"ID3 tags, explained", None),
        (b"The wide sea", None),
        ("caption".encode("utf-16"), None),
        (b"", None),
    ],
)
def test_signatures(head, name):
    assert getattr(sniff(head), "name", None) == name


@pytest.mark.parametrize("name", ["mp3", "flac", "aac"])
@pytest.mark.parametrize("tag_size", [20, 50_000])
def test_an_id3_tag_does_not_make_an_mp3(tmp_path, name, tag_size):
    path = clip(tmp_path / f"a.{name}", sound=tone(), **({"id3v2_version": "0"} if name == "mp3" else {}))
    written(path, id3(tag_size) + path.read_bytes())
    assert format_of(recorded(path)).name == name
    assert verdict(MediaCheck, path, formats=[name], min_duration_s=1, max_duration_s=1.05).status == "pass"


@pytest.mark.parametrize("name", ["mp3", "flac", "ogg", "aac", "m4a", "mp4", "mov", "webm", "mkv", "avi"])
def test_every_container_is_named(tmp_path, name):
    path = clip(tmp_path / f"a.{name}", panning(count=2) if name in ("mov", "mkv", "avi") else (), sound=tone(0.2))
    assert verdict(MediaCheck, path, formats=[name]).status == "pass"
    assert verdict(MediaCheck, path, formats=["wav"]).reason == f"a.{name}: format {name} is not wav"


def test_a_jpeg_saved_as_png_fails_naming_both_types(tmp_path):
    path = saved(photo(), tmp_path / "a.png", format="JPEG")
    result = verdict(MediaCheck, path, formats=["png", "jpg"])
    assert (result.status, result.reason) == ("fail", "a.png: declared as image/png but its bytes are image/jpeg")
    assert verdict(MediaCheck, path, max_width=320).status == "pass"


def test_m4a_is_mp4_without_a_picture(tmp_path):
    sound_only = clip(tmp_path / "a.mp4", sound=tone()).rename(tmp_path / "a.m4a")
    assert verdict(MediaCheck, sound_only, formats=["m4a"]).status == "pass"
    assert verdict(MediaCheck, clip(tmp_path / "b.m4a", sound=tone()), formats=["mp4"]).status == "pass"
    assert verdict(MediaCheck, clip(tmp_path / "c.mp4", panning()), formats=["m4a"]).status == "fail"


@pytest.mark.parametrize("declared", ["audio/x-wav", "audio/WAV; codecs=1"])
def test_other_spellings_of_a_type_do_not_contradict(tmp_path, declared):
    assert verdict(MediaCheck, recorded(wav(tmp_path / "clip.bin", tone()), declared), formats=["wav"]).status == "pass"


@pytest.mark.parametrize("name", ["a.png", "a.wav", "a.mp4"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>502</title>", "an HTML page"),
        (b'{"error": "quota"}', "JSON text"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nreal.mp4\n#EXT-X-ENDLIST\n", "known format"),
        (b"ffconcat version 1.0\nfile real.mp4\n", "known format"),
        (id3(0) + b"ffconcat version 1.0\nfile real.mp4\n", "mp3"),
    ],
)
def test_what_is_no_media_fails_and_playlists_are_not_followed(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.chdir(tmp_path)
    clip(tmp_path / "real.mp4", panning(count=2), sound=tone(0.1))
    result = verdict(MediaCheck, written(tmp_path / name, content), max_bytes=10**6)
    assert result.status == "fail"
    assert "damaged" in result.reason and cause in result.reason


def test_a_format_without_a_decoder_is_missing_unless_a_condition_fails(tmp_path):
    svg = recorded(written(tmp_path / "a.svg", b"<svg/>"), "image/svg+xml")
    assert verdict(MediaCheck, svg, max_width=9).code == "unsupported_media"
    assert verdict(MediaCheck, svg, formats=["png"]).reason == "a.svg: the format is not png"


def test_reading_options_imports_no_codec():
    checks = "media_check audio_check video_check image_matches_reference video_matches_reference"
    imports = ", ".join(f"oloproof_pipeline.evaluators.{name}" for name in [*checks.split(), "audio_matches_reference"])
    code = f"import sys, {imports}; print(*{{'PIL', 'numpy', 'av', 'scipy', 'soundfile'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
