"""The system under test: it makes a thumbnail and a caption for a product photo."""

from collections import Counter
from pathlib import Path

from PIL import Image

from oloproof import current_case, media_file, system

HUES = {"red": 0, "orange": 28, "yellow": 50, "green": 135, "blue": 215, "purple": 275}


@system
def baseline(case):
    return publish(case, 320, centre_colour)


@system
def candidate(case):
    return publish(case, 256, main_colour)


def publish(case, side, name_colour):
    photo = Path(case["photo"])
    thumbnail = current_case().output_dir / f"{photo.stem}.png"
    with Image.open(photo) as picture:
        picture.thumbnail((side, side))
        picture.save(thumbnail)
        colour = name_colour(picture.convert("HSV"))
    current_case().media([media_file(photo, role="input"), media_file(thumbnail)])
    return {"caption": f"{colour.title()} {case['product']}"}


def centre_colour(picture):
    hue, _, _ = picture.getpixel((picture.width // 2, picture.height // 2))
    return name_of(hue)


def main_colour(picture):
    """The commonest colour, leaving out the pale backdrop."""
    names = Counter()
    for count, (hue, saturation, _) in picture.resize((48, 48)).getcolors(48 * 48):
        if saturation > 100:
            names[name_of(hue)] += count
    return names.most_common(1)[0][0] if names else "grey"


def name_of(hue):
    degrees = hue * 360 / 255
    return min(HUES, key=lambda name: abs((HUES[name] - degrees + 180) % 360 - 180))
