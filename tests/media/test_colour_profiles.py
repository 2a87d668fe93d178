"""A picture's colours are read through its ICC profile."""

import io
import struct

import imagehash
import numpy as np
import pytest
from PIL import Image, ImageCms

from oloproof_pipeline.evaluators.image_matches_reference import ImageMatchesReference
from oloproof_pipeline.media.picture import as_seen, inspect_picture
from tests.support.clips import photo, recorded, saved, verdict

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
D50 = (0.9642, 1, 0.8249)


def profile(gamma, *primaries):
    """A display profile of version 2: grey, or RGB with these primaries in XYZ."""

    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    curve = b"curv\0\0\0\0" + struct.pack(">IHH", 1, round(gamma * 256), 0)
    tags = {b"wtpt": xyz(D50)} | ({} if primaries else {b"kTRC": curve})
    for letter, primary in zip((b"r", b"g", b"b"), primaries, strict=False):
        tags |= {letter + b"XYZ": xyz(primary), letter + b"TRC": curve}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, data in tags.items():
        table += name + struct.pack(">II", start + len(body), len(data))
        body += data
    kinds = b"\2\x10\0\0mntr" + (b"RGB " if primaries else b"GRAY") + b"XYZ "
    header = struct.pack(">I4x", start + len(body)) + kinds + bytes(12) + b"acsp" + bytes(28) + xyz(D50)[8:]
    return header.ljust(128, b"\0") + table + body


PROPHOTO = profile(1.8, (0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249))
ADOBE = profile(2.2, (0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446))
DISPLAY_P3 = profile(2.2, (0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841))


def stored_as(icc, image):
    converted = ImageCms.profileToProfile(image, SRGB, io.BytesIO(icc))
    converted.info.clear()
    return converted


def levels_from(image, path):
    return np.abs(np.asarray(as_seen(recorded(path)), int) - np.asarray(image)).mean()


@pytest.mark.parametrize(
    ("icc", "name"), [(PROPHOTO, "a.png"), (PROPHOTO, "a.tiff"), (ADOBE, "a.jpg"), (DISPLAY_P3, "a.webp")], ids=range(4)
)
def test_a_right_conversion_passes_and_a_copy_that_lost_its_profile_fails(tmp_path, icc, name):
    seen = photo(size=(520, 400))
    stored = stored_as(icc, seen)
    reference = saved(stored, tmp_path / name, icc_profile=icc, quality=95)

    def status(image):
        output = saved(image, tmp_path / "output.png")
        return verdict(ImageMatchesReference, output, reference=reference, max_colour_distance=5).status

    assert (status(seen), status(stored)) == ("pass", "fail")
    assert not inspect_picture(recorded(reference)).plain
    assert as_seen(recorded(reference)).info == {}


@pytest.mark.parametrize("size", [(96, 72), (800, 600)])
def test_the_hash_is_the_same_whether_a_profile_was_applied_or_lost(tmp_path, size):
    seen = photo(3, size)
    stored = stored_as(PROPHOTO, seen)
    reference = saved(stored, tmp_path / "a.jpg", icc_profile=PROPHOTO, quality=100, subsampling=0)

    def distance(image):
        output = saved(image, tmp_path / "output.png")
        return verdict(ImageMatchesReference, output, reference=reference, max_distance=0).measurements["distance"]

    assert imagehash.phash(seen) != imagehash.phash(stored)
    assert (distance(seen), distance(stored), distance(photo(4, size)) > 8) == (0, 0, True)


def test_a_palette_and_transparency_keep_the_profile(tmp_path):
    seen = photo(size=(64, 48))
    stored = stored_as(PROPHOTO, seen)
    indexed = stored.quantize()
    expected = ImageCms.profileToProfile(indexed.convert("RGB"), io.BytesIO(PROPHOTO), SRGB)
    assert levels_from(expected, saved(indexed, tmp_path / "a.png", icc_profile=PROPHOTO)) < 1
    stored.putalpha(255)
    stored.putpixel((0, 0), (0, 0, 0, 0))
    path = saved(stored, tmp_path / "b.png", icc_profile=PROPHOTO)
    assert levels_from(seen, path) < 2
    assert as_seen(recorded(path)).getpixel((0, 0)) == (255, 255, 255)


def test_linear_grey_is_brightened(tmp_path):
    path = saved(Image.new("L", (8, 8), 55), tmp_path / "a.png", icc_profile=profile(1))
    assert as_seen(recorded(path)).getpixel((0, 0)) == 128


@pytest.mark.parametrize("icc", [SRGB.tobytes(), b"broken", profile(1)], ids=["srgb", "broken", "grey"])
def test_an_srgb_or_unusable_profile_changes_nothing(tmp_path, icc):
    path = saved(photo(), tmp_path / "a.png", icc_profile=icc)
    assert (levels_from(photo(), path), inspect_picture(recorded(path)).plain) == (0, True)
