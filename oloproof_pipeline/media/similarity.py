"""SSIM and PSNR of two pictures of one size, by scikit-image. They are taken in strips, which bounds the memory."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SSIM_WINDOW = 11
# PSNR is infinite for equal pictures. Nearly equal ones are held to the same figure, so that none scores above them.
MAX_PSNR_DB = 100.0

_STRIP_PIXELS = 2**18


def ssim(one: Image.Image, other: Image.Image) -> float:
    """As in Wang and others (2004), averaged over the channels. Each side needs SSIM_WINDOW pixels."""
    from skimage.metrics import structural_similarity

    # scikit-image leaves out a border of half a window, so strips that overlap by two borders cover each pixel once.
    overlap = SSIM_WINDOW - 1
    total = 0.0
    for ours, theirs in _strips(one, other, overlap):
        mean = structural_similarity(
            ours, theirs, data_range=255, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
        )
        total += float(mean) * (len(ours) - overlap)
    return total / (one.height - overlap)


def psnr(one: Image.Image, other: Image.Image) -> float:
    """In decibels, at most MAX_PSNR_DB."""
    from skimage.metrics import mean_squared_error

    error = sum(float(mean_squared_error(ours, theirs)) * len(ours) for ours, theirs in _strips(one, other, 0))
    return min(10 * math.log10(255**2 * one.height / error), MAX_PSNR_DB) if error else MAX_PSNR_DB


def _strips(one: Image.Image, other: Image.Image, overlap: int) -> Iterator[tuple[NDArray[np.uint8], ...]]:
    """Like rows of both, as arrays of rows by columns by channels. Two grey pictures have one channel."""
    mode = "L" if one.mode == other.mode == "L" else "RGB"
    rows = max(_STRIP_PIXELS // one.width, 4 * SSIM_WINDOW)
    for top in range(0, one.height - overlap, rows):
        box = (0, top, one.width, min(top + rows + overlap, one.height))
        yield tuple(np.atleast_3d(np.asarray(image.crop(box).convert(mode))) for image in (one, other))
