"""Draws what a prompt such as "a red house at night" asks for. The references and the stand-in model both use it."""

from PIL import Image, ImageDraw, ImageOps

SIZE = 128
COLOURS = {"red": "#d8352a", "yellow": "#f4c524", "blue": "#2f62d6", "white": "#f5f2ea"}
# The top of the sky, the horizon, the ground, and the sun or moon.
TIMES = {
    "noon": ("#3f9be8", "#cfe9fb", "#58a445", "#fff3a6"),
    "sunset": ("#5b3a8c", "#fb9d4b", "#55602f", "#ffd36b"),
    "night": ("#090d2b", "#2b3a70", "#16291f", "#e8ecf7"),
}
SUBJECTS = ("house", "balloon", "lighthouse")
INK = "#20202a"


def draw(prompt):
    _, colour, subject, _, time = prompt.split()
    top, horizon, ground, sun = TIMES[time]
    picture = ImageOps.colorize(Image.linear_gradient("L"), top, horizon, whitepoint=190)
    pen, paint = ImageDraw.Draw(picture), COLOURS[colour]
    pen.ellipse((196, 24, 232, 60), sun)
    pen.rectangle((0, 190, 256, 256), ground)
    for post in range(6, 256, 16):
        pen.rectangle((post, 214, post + 4, 242), "#b99a6b")
    pen.rectangle((0, 222, 256, 225), "#b99a6b")
    if subject == "house":
        pen.rectangle((64, 120, 176, 200), paint, INK, 2)
        pen.polygon([(52, 120), (120, 66), (188, 120)], "#6b3f2a", INK, 2)
        pen.rectangle((108, 156, 132, 200), INK)
        for left in (76, 144):
            pen.rectangle((left, 136, left + 20, 158), sun, INK, 2)
    elif subject == "balloon":
        pen.line([(76, 104), (104, 156), (128, 156), (156, 104)], INK, 2)
        pen.ellipse((68, 28, 164, 128), paint, INK, 2)
        pen.ellipse((96, 28, 136, 128), None, INK, 2)
        pen.rectangle((102, 154, 130, 174), "#8a5a30", INK, 2)
    else:
        pen.polygon([(92, 200), (104, 70), (136, 70), (148, 200)], paint, INK, 2)
        for band in (98, 132, 166):
            pen.line([(104 - (band - 70) // 11, band), (136 + (band - 70) // 11, band)], INK, 8)
        pen.rectangle((106, 48, 134, 70), sun, INK, 2)
        pen.polygon([(100, 48), (120, 30), (140, 48)], INK)
    return picture.resize((SIZE, SIZE), Image.Resampling.LANCZOS)
