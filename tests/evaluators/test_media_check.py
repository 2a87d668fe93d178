"""media_check's options, bounds and reasons."""

import pytest
from pydantic import ValidationError

from oloproof_pipeline.evaluators.media_check import MediaCheck
from tests.support.clips import clip, panning, photo, recorded, saved, tone, verdict, wav, written


@pytest.fixture
def picture(tmp_path):
    return saved(photo(), tmp_path / "p03.png")


def test_bounds_are_inclusive_and_measurements_are_stored(picture):
    size = picture.stat().st_size
    result = verdict(MediaCheck, picture, min_width=320, max_width=320, max_height=240, min_bytes=size, max_bytes=size)
    assert (result.status, result.measurements) == ("pass", {"bytes": size, "width": 320, "height": 240})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"max_width": 256}, "width 320 px is above 256 px"),
        ({"min_width": 321, "max_height": 200}, "width 320 px is below 321 px, height 240 px is above 200 px"),
        ({"min_height": 1000}, "height 240 px is below 1000 px"),
        ({"formats": ["JPG", "webp"]}, "format png is not jpeg or webp"),
    ],
)
def test_reasons(picture, options, reason):
    result = verdict(MediaCheck, picture, **options)
    assert (result.status, result.reason) == ("fail", f"p03.png: {reason}")


def test_every_applicable_file_must_pass(tmp_path, picture):
    small, sound = saved(photo(size=(64, 48)), tmp_path / "small.png"), wav(tmp_path / "a.wav", tone(0.3))
    result = verdict(MediaCheck, small, sound, picture, max_width=256)
    assert (result.status, result.measurements["width"], result.measurements["width_2"]) == ("fail", 64, 320)
    assert verdict(MediaCheck, small, sound, max_width=256, max_duration_s=0.3).status == "pass"
    assert verdict(MediaCheck, small, sound, max_duration_s=0.2).reason == "a.wav: duration 0.3 s is above 0.2 s"


def test_no_applicable_file_is_missing(picture):
    given = recorded(picture, role="input")
    assert verdict(MediaCheck, given, max_width=999).code == "no_media"
    assert verdict(MediaCheck, picture, max_duration_s=9).code == "no_media"
    assert verdict(MediaCheck, picture, kind="video", max_width=999).code == "no_media"
    assert [verdict(MediaCheck, given, role=role, max_width=999).status for role in ("input", "all")] == ["pass"] * 2


def test_a_failure_outweighs_a_file_that_cannot_be_measured(tmp_path, picture):
    svg = recorded(written(tmp_path / "a.svg", b"<svg/>"), "image/svg+xml")
    assert [verdict(MediaCheck, svg, picture, max_width=width).status for width in (9, 999)] == ["fail", "missing"]


@pytest.mark.parametrize("name", ["a.webm", "a.mp4"])
def test_a_video_container_with_sound_alone(tmp_path, name):
    path = clip(tmp_path / name, sound=tone())
    assert verdict(MediaCheck, path, min_duration_s=1, max_duration_s=1).status == "pass"
    assert verdict(MediaCheck, path, max_width=999).reason == f"{name}: it has no picture"
    assert verdict(MediaCheck, path, kind="video", min_duration_s=1).status == "fail"


def test_one_kind_saved_as_another_fails(tmp_path, picture):
    silent = recorded(clip(tmp_path / "a.mp4", panning()), "audio/mp4")
    for file in (recorded(picture, "video/mp4"), recorded(wav(tmp_path / "a.png", tone())), silent):
        assert verdict(MediaCheck, file, min_bytes=1).status == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "image"}, "at least one condition"),
        ({"formats": ["jpge"]}, "jpge is not a known format"),
        ({"min_width": 9, "max_width": 8}, "min_width 9 is above max_width 8"),
        ({"kind": "audio", "max_width": 8}, "no condition applies to kind audio"),
        ({"max_bytes": -1}, "greater than or equal to 0"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        verdict(MediaCheck, **options)
