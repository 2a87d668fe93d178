"""Converting a picture to sRGB through the ICC profile that its file holds."""

import functools
import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# Makers' sRGB profiles differ by rounding. One that moves no level by more than this is not applied.
_SRGB_LEVELS = 2


def needs_conversion(image: Image.Image) -> bool:
    """Whether an RGB or grey picture's stored levels are other than sRGB."""
    mode = "L" if image.mode[0] in "1LIF" else "RGB"
    return _transform_for(image.info.get("icc_profile"), mode) is not None


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """An L, RGB, CMYK or LAB image as L or RGB. A damaged profile, or one of another mode, is ignored."""
    transform = _transform_for(profile, image.mode)
    converted = transform.apply(image) if transform else image
    mode = "L" if image.mode == "L" else "RGB"
    return converted if converted.mode == mode else converted.convert(mode)


def _transform_for(profile: object, mode: str) -> "ImageCmsTransform | None":
    return _transform(profile, mode) if profile and isinstance(profile, bytes) else None


@functools.lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    # Threads share a transform, so it must keep no last pixel. Unoptimised, grey is exact in the shadows.
    flags = ImageCms.Flags.NOCACHE | (ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE)
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags
        )
    except ImageCms.PyCMSError:
        return None
    return None if mode in ("L", "RGB") and _changes_nothing(transform, mode) else transform


def _changes_nothing(transform: "ImageCmsTransform", mode: str) -> bool:
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(cube).convert(mode)
    moved = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return bool(np.abs(moved).max() <= _SRGB_LEVELS)
