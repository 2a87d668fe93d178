"""The picture that a person sees: upright, 8 bits a channel, on white."""

import io
import struct
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass

from PIL import ExifTags, Image

from oloproof_pipeline.media import limits
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.image_hash import Sketch, rough_sketch, sketch_of
from oloproof_pipeline.media.picture_files import jpeg_pixels, opened

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PLAIN_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
# The further pictures in a JPEG or HEIC file are previews, depth maps and gain maps.
_SEQUENCE_FORMATS = ("gif", "png", "webp", "avif", "tiff")
_REDUCED_SIDE = 96
_KEPT_PIXELS = 4_000_000
_HUGE_PIXELS = 32_000_000
_one_huge_picture = threading.Lock()


@dataclass(frozen=True, slots=True)
class PictureFacts:
    """`plain`: upright, opaque, 8-bit, still, and RGB or grey, so any decoder shows what `as_seen` gives."""

    format: str
    width: int
    height: int
    plain: bool
    frames: int = 1


@dataclass(frozen=True, slots=True)
class _Decoded:
    """With no `sketches`, `first` is the whole picture, and is sketched only if a check asks."""

    facts: PictureFacts
    sketches: tuple[Sketch, ...]
    first: Image.Image | None = None


def as_seen(file: MediaFile) -> Image.Image:
    """The picture, or an animation's first frame, as a new RGB or L image. The whole file is checked for damage."""
    if kept := file.derive(_decode_cheaply).first:
        return kept.copy()
    with opened(file) as (name, image), _turn_of(image):
        return _on_ground(next(_frames(file, name, image)), "white")


def inspect_picture(file: MediaFile) -> PictureFacts:
    """What the file holds. Every frame is decoded, so damage anywhere raises DamagedMedia."""
    return file.derive(_decode_cheaply).facts


def sketches(file: MediaFile, *, exact: bool) -> tuple[Sketch, ...]:
    """One sketch a frame. Unless `exact`, a large JPEG gives a rough one."""
    found = file.derive(_quick_sketches)
    return file.derive(_exact_sketches) if exact and found[0].rough else found


def _quick_sketches(file: MediaFile) -> tuple[Sketch, ...]:
    return _sketched(file.derive(_decode_cheaply))


def _exact_sketches(file: MediaFile) -> tuple[Sketch, ...]:
    with opened(file) as (name, image), _turn_of(image):
        return _sketched(_whole(file, name, image))


def _sketched(decoded: _Decoded) -> tuple[Sketch, ...]:
    return (sketch_of(decoded.first),) if decoded.first and not decoded.sketches else decoded.sketches


def _decode_cheaply(file: MediaFile) -> _Decoded:
    with opened(file) as (name, image), _turn_of(image):
        return (name == "jpeg" and _reduced(file, image)) or _whole(file, name, image)


def _turn_of(image: Image.Image) -> AbstractContextManager[object]:
    """Huge pictures are decoded one at a time, so that memory does not grow with the number of threads."""
    return _one_huge_picture if image.width * image.height > _HUGE_PIXELS else nullcontext()


def _reduced(file: MediaFile, image: Image.Image) -> _Decoded | None:
    """A large JPEG at a quarter or an eighth of its size. The decoder still reads every coefficient."""
    width, height = image.size
    scale = next((scale for scale in (8, 4) if min(width, height) >= scale * _REDUCED_SIDE), None)
    if scale is None or image.mode == "CMYK" or (small := jpeg_pixels(file, image, image.mode, scale)) is None:
        return None
    orientation = _orientation(image)
    sketch = rough_sketch(small, (0, 0, width / scale, height / scale), _TURNS.get(orientation))
    if orientation > 4:
        width, height = height, width
    return _Decoded(PictureFacts("jpeg", width, height, _stored_plainly(file, "jpeg", image)), (sketch,))


def _whole(file: MediaFile, name: str, image: Image.Image) -> _Decoded:
    found: list[Sketch] = []
    for upright in _frames(file, name, image):
        seen = _on_ground(upright, "white")
        if not found:
            size = seen.size
            plain = upright.mode != "RGBA" and _stored_plainly(file, name, image)
            first = seen if seen.width * seen.height <= _KEPT_PIXELS else None
            if first and upright.mode != "RGBA" and _frame_count(name, image) == 1:
                return _Decoded(PictureFacts(name, *size, plain), (), first)
        sketch = sketch_of(seen, _milliseconds(image))
        if sketch.flat and upright.mode == "RGBA" and len(set(upright.getchannel("A").getextrema())) > 1:
            # A white logo is no blank picture.
            sketch = sketch_of(_on_ground(upright, "black"), sketch.milliseconds)
        found.append(sketch)
    return _Decoded(PictureFacts(name, *size, plain and len(found) == 1, len(found)), tuple(found), first)


def _frames(file: MediaFile, name: str, image: Image.Image) -> Iterator[Image.Image]:
    """Each frame in turn, as `_upright` gives it."""
    if name == "jpeg" and image.mode == "CMYK":
        # Only to find damage: Pillow knows which way round the inks are stored.
        jpeg_pixels(file, image, "L", 8)
    elif name == "jpeg" and (decoded := jpeg_pixels(file, image, image.mode)):
        yield _turned(decoded, _orientation(image))
        return
    count = _frame_count(name, image)
    label = file.item.label
    limits.hold(label, count, limits.MAX_ANIMATION_FRAMES, "frames")
    pixels = 0
    # An animated PNG may start with a picture that only programs without animation show.
    for index in range(1 if count > 1 and image.info.get("default_image") else 0, count):
        if count > 1:
            image.seek(index)
        area = image.width * image.height
        limits.hold(label, area, limits.MAX_PIXELS, "pixels")
        limits.hold(label, pixels + area * (count - index), limits.MAX_ANIMATION_PIXELS, "pixels in all frames")
        pixels += area
        image.load()
        yield _upright(image)


def _frame_count(name: str, image: Image.Image) -> int:
    return getattr(image, "n_frames", 1) if name in _SEQUENCE_FORMATS else 1


def _milliseconds(image: Image.Image) -> float:
    """How long a frame shows. Browsers hold one of 10 ms or less for 100."""
    stated = image.info.get("duration")
    return stated if isinstance(stated, int | float) and stated > 10 else 100


def _stored_plainly(file: MediaFile, name: str, image: Image.Image) -> bool:
    # Pillow narrows 16-bit colour as it reads, so only the PNG header tells.
    deep = name == "png" and file.head()[24] == 16
    extra = "mp" in image.info or image.info.get("default_image")
    # These three readers apply or hide a turn and a depth that another decoder might not.
    if name in ("tiff", "heic", "avif"):
        return False
    return image.mode in _PLAIN_MODES and _orientation(image) == 1 and not deep and not extra


def _orientation(image: Image.Image) -> int:
    # Viewers show a picture with unreadable EXIF as it is stored.
    with suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):
        if (stated := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(stated)
    return 1


def _upright(image: Image.Image) -> Image.Image:
    """A new image without metadata: L, RGB, or RGBA where some pixel is not opaque."""
    orientation = _orientation(image)
    if image.mode[0] in "IF":
        image = _eight_bits(image)
    elif image.mode in ("CMYK", "LAB"):
        image = _in_srgb(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] == 255:
            image = image.convert("RGB")
    else:
        image = image.convert("L" if image.mode in ("1", "L") else "RGB")
    # A stale orientation tag would turn the picture again once it is saved.
    image.info = {}
    return _turned(image, orientation)


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _on_ground(image: Image.Image, colour: str) -> Image.Image:
    if image.mode != "RGBA":
        return image
    ground = Image.new("RGB", image.size, colour)
    ground.paste(image, mask=image)
    return ground


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow would clip. 32-bit files state no white, so take the usual one that fits."""
    import numpy as np

    stored = np.asarray(image)
    levels = np.nan_to_num(stored.astype(np.float32), copy=False, posinf=0, neginf=0)
    top = float(levels.max())
    usual = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    # The slack is for floating-point pictures that overshoot white.
    levels *= 255 / next((white for white in usual if top <= white * 1.5), top)
    grey = Image.fromarray(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(stored != image.info["transparency"]))
    return grey


def _in_srgb(image: Image.Image) -> Image.Image:
    if profile := image.info.get("icc_profile"):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")
