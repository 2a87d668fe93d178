"""Draw the 20 product photos, and write cases.jsonl with their ground truth: python draw_photos.py"""

import json
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw, ImageFilter

HERE = Path(__file__).parent
SIDE = 512
CANVAS = 1200  # drawn large and reduced, for smooth edges
PAINT = {
    "red": (214, 52, 58),
    "orange": (242, 134, 42),
    "yellow": (244, 206, 48),
    "green": (58, 166, 92),
    "blue": (48, 118, 214),
    "purple": (142, 78, 198),
}
TRIM = {"dark": (62, 62, 66), "steel": (176, 178, 182), "white": (250, 250, 248)}
WALLS = [(240, 235, 228), (229, 235, 240), (232, 238, 230), (240, 232, 234)]

# A product is a list of strokes on a 100 x 100 grid, and stands at y = 84. Its paint is "body", "shade" or a trim.
SHAPES = {
    "mug": [
        ("ring", "shade", (58, 38, 86, 72), 6),
        ("box", "body", (26, 28, 70, 84), 8),
        ("box", "body", (26, 28, 70, 50), 0),
        ("oval", "white", (26, 23, 70, 33)),
        ("oval", "dark", (29, 25, 67, 31.5)),
    ],
    "bottle": [
        ("box", "steel", (43, 16, 57, 28), 1),
        ("box", "dark", (42, 10, 58, 20), 2),
        ("box", "body", (34, 25, 66, 70), 13),
        ("box", "body", (34, 45, 66, 84), 5),
        ("box", "shade", (34, 73, 66, 75), 0),
    ],
    "teapot": [
        ("ring", "shade", (64, 42, 91, 71), 5),
        ("shape", "shade", (30, 74, 17, 62, 10, 40, 17, 40, 24, 53, 32, 54)),
        ("box", "shade", (37, 76, 63, 84), 2),
        ("oval", "dark", (46, 21, 54, 29)),
        ("oval", "shade", (37, 27, 63, 41)),
        ("oval", "body", (23, 32, 77, 82)),
    ],
    "pot": [
        ("box", "dark", (11, 46, 89, 51), 2.5),
        ("box", "dark", (44, 22, 56, 31), 3),
        ("oval", "shade", (22, 28, 78, 50)),
        ("box", "body", (20, 40, 80, 84), 9),
        ("box", "steel", (18, 38, 82, 42), 2),
    ],
    "lamp": [
        ("box", "steel", (48.5, 50, 51.5, 82), 0),
        ("box", "shade", (36, 79, 64, 84), 2.5),
        ("oval", "white", (43, 54, 57, 67)),
        ("shape", "body", (37, 15, 63, 15, 77, 60, 23, 60)),
        ("box", "shade", (22, 58.5, 78, 61), 1),
    ],
    "vase": [
        ("box", "shade", (39, 78, 61, 84), 2),
        ("shape", "body", (41, 16, 59, 16, 56, 28, 62, 42, 38, 42, 44, 28)),
        ("oval", "body", (27, 33, 73, 82)),
        ("box", "shade", (38, 13, 62, 18), 2.5),
    ],
    "armchair": [
        *[("shape", "dark", (x - 2, 75, x + 2, 75, x + 1, 84, x - 1, 84)) for x in (27, 73)],
        ("box", "body", (26, 20, 74, 72), 11),
        ("box", "shade", (22, 63, 78, 77), 2),
        ("box", "body", (29, 64.5, 71, 73), 3),
        *[("box", "shade", (x, 46, x + 13, 77), 5) for x in (16, 71)],
    ],
    "tote": [
        ("ring", "dark", (36, 12, 64, 58), 2.2),
        ("shape", "body", (27, 34, 73, 34, 78, 84, 22, 84)),
        ("shape", "shade", (27, 34, 73, 34, 73.4, 38, 26.6, 38)),
        *[("oval", "steel", (x - 1.6, 34.4, x + 1.6, 37.6)) for x in (37, 63)],
    ],
    "suitcase": [
        ("box", "steel", (41, 12, 43, 30), 0),
        ("box", "steel", (57, 12, 59, 30), 0),
        ("box", "dark", (39, 9, 61, 13), 2),
        *[("oval", "dark", (x - 3.5, 77, x + 3.5, 84)) for x in (36, 64)],
        ("box", "body", (28, 25, 72, 80), 6),
        *[("box", "shade", (x - 0.8, 31, x + 0.8, 74), 0.8) for x in (34, 38, 62, 66)],
    ],
    "backpack": [
        ("ring", "dark", (42, 13, 58, 30), 2),
        ("box", "shade", (20, 54, 80, 80), 5),
        ("box", "body", (26, 20, 74, 76), 20),
        ("box", "body", (26, 50, 74, 84), 6),
        ("box", "shade", (34, 65, 66, 80), 3),
        ("box", "white", (37, 68, 63, 69), 0.5),
    ],
}
DEPARTMENTS = {
    "kitchen": ["mug", "bottle", "teapot", "pot"],
    "home": ["lamp", "vase", "armchair"],
    "travel": ["tote", "suitcase", "backpack"],
}
# Shape, main colour, and the colour of the badge on its middle, if it has one.
PRODUCTS = [
    ("mug", "red", None),
    ("bottle", "green", None),
    ("tote", "blue", "yellow"),
    ("lamp", "yellow", None),
    ("teapot", "purple", "orange"),
    ("suitcase", "orange", None),
    ("vase", "blue", None),
    ("backpack", "red", "blue"),
    ("pot", "green", None),
    ("armchair", "yellow", "purple"),
    ("teapot", "blue", None),
    ("mug", "green", "red"),
    ("backpack", "orange", None),
    ("vase", "purple", None),
    ("suitcase", "blue", "red"),
    ("armchair", "red", None),
    ("bottle", "orange", "blue"),
    ("lamp", "green", None),
    ("pot", "red", "yellow"),
    ("tote", "purple", None),
]


def draw_product(shape, colour, badge):
    paints = {**TRIM, **PAINT, "body": PAINT[colour], "shade": tuple(round(0.8 * level) for level in PAINT[colour])}
    strokes = list(SHAPES[shape])
    if badge:
        strokes += [("oval", "white", (40, 42, 60, 62)), ("oval", badge, (42, 44, 58, 60))]
    layer = Image.new("RGBA", (CANVAS, CANVAS))
    pen, unit = ImageDraw.Draw(layer), CANVAS / 100
    for stroke, paint, points, *size in strokes:
        at = [round(point * unit) for point in points]
        if stroke == "box":
            pen.rounded_rectangle(at, size[0] * unit, fill=paints[paint])
        elif stroke == "ring":
            pen.ellipse(at, outline=paints[paint], width=round(size[0] * unit))
        elif stroke == "oval":
            pen.ellipse(at, fill=paints[paint])
        else:
            pen.polygon(at, fill=paints[paint])
    return layer


def lit(layer):
    """Light from the upper left."""
    glow = Image.radial_gradient("L").resize((CANVAS * 3 // 2, CANVAS * 2), Image.Resampling.BICUBIC)
    glow = glow.crop((CANVAS * 35 // 100, CANVAS * 62 // 100, CANVAS * 135 // 100, CANVAS * 162 // 100))
    shaded = ImageChops.multiply(layer.convert("RGB"), glow.point(lambda far: 255 - far * 0.55).convert("RGB"))
    return ImageChops.screen(shaded, glow.point(lambda far: max(0, 42 - far * 0.6)).convert("RGB"))


def photograph(layer, wall):
    photo = Image.new("RGB", layer.size, wall)
    floor = tuple(level - 14 for level in wall)
    ImageDraw.Draw(photo).rectangle((0, CANVAS * 0.72, CANVAS, CANVAS), fill=floor)
    left, _, right, _ = layer.crop((0, CANVAS * 0.74, CANVAS, CANVAS)).getbbox()
    shadow = (left - 20, CANVAS * 0.815, right + 90, CANVAS * 0.87)
    ImageDraw.Draw(photo).ellipse(shadow, fill=tuple(level - 62 for level in floor))
    photo = photo.filter(ImageFilter.GaussianBlur(22))
    photo.paste(lit(layer), mask=layer)
    return photo.resize((SIDE, SIDE), Image.Resampling.LANCZOS)


def main():
    (HERE / "photos").mkdir(exist_ok=True)
    lines = []
    for number, (shape, colour, badge) in enumerate(PRODUCTS, 1):
        photo = f"photos/p{number:02}.jpg"
        photograph(draw_product(shape, colour, badge), WALLS[number % 4]).save(HERE / photo, quality=88, subsampling=0)
        department = next(name for name, shapes in DEPARTMENTS.items() if shape in shapes)
        case = {
            "id": f"p{number:02}",
            "input": {"photo": photo, "product": shape},
            "expected": {"colour": colour, "photo": photo},
            "metadata": {"shape": shape, "department": department, "design": "badge" if badge else "plain"},
        }
        lines.append(json.dumps(case) + "\n")
    (HERE / "cases.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
