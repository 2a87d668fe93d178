"""image_matches_reference."""

import itertools

import imagehash
import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydantic import ValidationError

from oloproof_pipeline.evaluators.base import Subject
from oloproof_pipeline.evaluators.image_matches_reference import ImageMatchesReference
from tests.support.clips import photo, recorded, saved, verdict, written
from tests.support.public_media import public


@pytest.fixture
def compare(tmp_path):
    def compare(output, reference, **options):
        paths = saved(output, tmp_path / "out.png"), saved(reference, tmp_path / "ref.png")
        return verdict(ImageMatchesReference, paths[0], reference=paths[1], **options)

    return compare


def status(output, reference, **options):
    return verdict(ImageMatchesReference, output, reference=reference, **options).status


def logo(points, ink="black", ground=(0, 0, 0, 0)):
    image = Image.new("RGBA", (120, 120), ground)
    ImageDraw.Draw(image).polygon(points, ink)
    return image


def solid(colour):
    return Image.new("RGB", (64, 64), colour)


def test_every_orientation_is_0_bits_from_upright():
    upright, *turned = sorted(public("exif-orientation").glob("*.jpg"))
    assert [status(path, upright, max_distance=0) for path in turned] == ["pass"] * 7


def test_one_portrait_matches_in_every_format():
    first, *others = sorted(public("pillow").glob("hopper*"))
    assert [status(path, first) for path in others] == ["pass"] * 7


def test_a_photograph_matches_its_own_thumbnail_and_no_other(tmp_path):
    photos = [path for path in public("skimage").iterdir() if path.suffix != ".txt"]
    for path in photos:
        (image := Image.open(path)).thumbnail((128, 128))
        image.save(tmp_path / path.name)
    for one, other in itertools.product(photos, repeat=2):
        assert status(tmp_path / one.name, other) == ("pass" if one == other else "fail")


def test_16_bit_grey_matches_itself_in_8(compare):
    camera = Image.open(public("skimage/camera.png"))
    assert compare(Image.fromarray(np.asarray(camera).astype(np.uint16) * 257), camera, max_distance=0).status == "pass"


def test_logos_on_transparency(compare):
    arrow, kite = [(10, 20), (110, 45), (30, 100)], [(70, 5), (115, 110), (60, 80), (5, 115)]
    assert compare(logo(arrow), logo(arrow, ground="white")).status == "pass"
    assert compare(logo(arrow), logo(kite)).status == "fail"
    assert "the picture is flat" in compare(logo(arrow, (9, 9, 9, 0)), logo(arrow)).reason
    assert compare(logo(arrow, "white"), logo(kite, "white")).status == "fail"
    assert compare(logo(arrow, "white").resize((60, 60)), logo(arrow, "white")).status == "pass"


def test_flat_pictures_match_only_the_same_colour(tmp_path, compare):
    result = compare(solid("white"), solid("blue"), max_distance=64)
    assert (result.status, result.reason) == (
        "fail",
        "out.png: the picture is flat (#ffffff) and the reference is #0000ff",
    )
    assert compare(photo(), solid("blue")).reason == "out.png: the reference is flat (#0000ff) and the picture is not"
    large = {name: saved(solid(name).resize((800, 800)), tmp_path / f"{name}.jpg") for name in ("teal", "olive")}
    assert status(large["teal"], saved(solid("teal"), tmp_path / "teal.png")) == "pass"
    assert status(large["teal"], large["olive"]) == "fail"


def test_colour_counts_only_when_asked(compare):
    assert compare(photo().convert("L"), photo()).status == "pass"
    assert "colour distance" in compare(photo().convert("L"), photo(), max_colour_distance=5).reason
    assert compare(photo().resize((100, 75)), photo(), max_colour_distance=5).status == "pass"
    assert compare(solid("red"), solid("blue"), max_colour_distance=5).measurements["colour_distance"] == 176.3


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_every_frame_of_an_animation_counts(tmp_path, extension):
    def animation(name, *frames, duration=100):
        path = tmp_path / f"{name}.{extension}"
        return saved(frames[0], path, save_all=True, append_images=frames[1:], duration=duration)

    a, b = photo(0, (64, 48)), photo(1, (64, 48))
    fading = animation("fading", a, Image.new("RGB", a.size))
    result = verdict(ImageMatchesReference, fading, reference=saved(a, tmp_path / "still.png"))
    assert result.status == "fail" and "frame 2 of 2: the picture is flat" in result.reason
    reference = animation("reference", a, b, duration=[200, 100])
    assert status(animation("finer", a, a.point(lambda level: level * 0.9), b), reference) == "pass"
    assert status(animation("backwards", b, a), reference) == "fail"


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_the_timing_of_an_animation_counts(tmp_path, extension):
    first, *others = (photo(seed, (64, 48)) for seed in range(3))

    def compare(ours, theirs, other_extension=extension):
        paths = tmp_path / f"ours.{extension}", tmp_path / f"theirs.{other_extension}"
        for path, duration in zip(paths, (ours, theirs), strict=True):
            saved(first, path, save_all=True, append_images=others, duration=duration)
        return verdict(ImageMatchesReference, paths[0], reference=paths[1])

    swapped = compare([3000, 20, 20], [20, 20, 3000])
    assert (swapped.status, swapped.measurements["distance"] > 8) == ("fail", True)
    assert compare([3000, 1600, 100], [1600, 3000, 100]).status == "fail"
    assert "2.7 s longer than the reference" in compare(1000, 100).reason
    assert compare([3000, 30, 20], [3005, 33, 25], "webp").status == "pass"
    assert compare([500, 500, 500], [540, 500, 460]).status == "pass"
    assert compare([3000, 20, 20], 0, "tiff").status == "pass"


def test_only_a_gifs_rounding_excuses_another_length(tmp_path):
    first, *others = (photo(size=(32, 24)).point(lambda level, n=n: level * 0.7 + n) for n in range(60))

    def animation(name, duration):
        return saved(first, tmp_path / name, save_all=True, append_images=others, duration=duration)

    gif = animation("a.gif", 30)
    assert status(gif, animation("b.png", 36)) == "pass"
    assert status(gif, animation("c.png", 20)) == "fail"


def test_reduced_decoding_never_changes_a_verdict(tmp_path):
    rng, approximate = np.random.default_rng(0), 0
    for seed in range(12):
        image = photo(seed, (401 + 37 * seed, 400)).point(lambda level: 20 + level * 0.8)
        for x in range(0, 300, 3) if seed % 3 == 0 else ():
            ImageDraw.Draw(image).line((x, 50, x, 350), "red")
        reference = saved(image, tmp_path / "ref.jpg", quality=int(rng.integers(20, 95)))
        output = saved(Image.blend(image, photo(99, image.size), rng.uniform(0, 0.5)), tmp_path / "out.jpg")
        exact = imagehash.phash(Image.open(output)) - imagehash.phash(Image.open(reference))
        for limit in (max(0, exact - 1), exact, exact + 14):
            result = verdict(ImageMatchesReference, output, reference=reference, max_distance=limit)
            assert result.status == ("pass" if exact <= limit else "fail")
            rough = result.measurements["distance_is_approximate"]
            assert ("about" in result.reason) if rough else (result.measurements["distance"] == exact)
            approximate += rough
    assert 0 < approximate < 36


def test_damage_fails_an_output_and_leaves_a_reference_unavailable(tmp_path):
    whole = saved(photo(), tmp_path / "whole.jpg")
    cut = written(tmp_path / "secret-name.jpg", whole.read_bytes()[:3000])
    assert status(cut, whole) == "fail"
    for reference in (cut, written(tmp_path / "secret-name.png", b"")):
        result = verdict(ImageMatchesReference, whole, reference=reference)
        assert (result.status, result.code) == ("missing", "reference_unavailable")
        assert "secret-name" not in result.reason


def test_a_reference_field():
    check = ImageMatchesReference.model_validate({"criterion": "c", "reference_field": "photos.0"})
    assert check.reference_of({"photos": ["a.png"]}) == "a.png"
    assert [check.reference_of(expected) for expected in (None, {}, {"photos": [None]}, {"photos": [""]})] == [None] * 4
    assert check.evaluate(Subject("a", None, None, None, {})).status == "excluded"


def test_a_reference_file_is_part_of_the_version_and_decoded_once(tmp_path):
    def build(**options):
        return ImageMatchesReference.model_validate({"criterion": "c", **options}, context={"root": tmp_path})

    with pytest.raises(ValidationError, match=r"reference_file: refs/a\.png cannot be read"):
        build(reference_file="refs/a.png")
    (tmp_path / "refs").mkdir()
    path = saved(photo(71), tmp_path / "refs/a.png")
    before = build(reference_file="refs\\a.png")
    saved(photo(72), path)
    check = build(reference_file="refs\\a.png")
    assert check.version != before.version
    output = saved(photo(72), tmp_path / "out.jpg")
    subjects = [Subject("a", None, None, None, {}, (recorded(output),), recorded(path)) for _ in range(2)]
    assert check.evaluate(subjects[0]).status == "pass"
    for options in ({}, {"reference_file": "refs/a.png", "reference_field": "a"}):
        with pytest.raises(ValidationError, match="exactly one of"):
            build(**options)
    path.unlink()
    assert check.evaluate(subjects[1]).status == "pass"
