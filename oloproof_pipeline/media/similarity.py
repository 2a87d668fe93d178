"""SSIM and PSNR of two pictures of one size, as scikit-image gives them.

They are taken in tiles, which bounds the memory and is over twice as fast, since a tile fits the processor's cache.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SSIM_WINDOW = 11
# PSNR is infinite for equal pictures. Nearly equal ones are held to the same figure, so that none scores above them.
MAX_PSNR_DB = 100.0

_TILE_SIDE = 256


def ssim(one: Image.Image, other: Image.Image) -> float:
    """As in Wang and others (2004), averaged over the channels. Each side needs SSIM_WINDOW pixels."""
    from skimage.metrics import structural_similarity

    # scikit-image leaves out a border of half a window, so tiles that overlap by two borders cover each pixel once.
    overlap = SSIM_WINDOW - 1
    means, areas = [], []
    for ours, theirs in _tiles(one, other, overlap):
        mean = structural_similarity(
            ours, theirs, data_range=255, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
        )
        means.append(mean)
        areas.append((ours.shape[0] - overlap) * (ours.shape[1] - overlap))
    return float(np.average(means, weights=areas))


def psnr(one: Image.Image, other: Image.Image) -> float:
    """In decibels, at most MAX_PSNR_DB. scikit-image's own function would take half a second to import."""
    squared_error, samples = 0.0, 0
    for ours, theirs in _tiles(one, other, 0):
        squared_error += float(np.square(ours - theirs).sum())
        samples += ours.size
    return min(10 * math.log10(255**2 * samples / squared_error), MAX_PSNR_DB) if squared_error else MAX_PSNR_DB


def _tiles(one: Image.Image, other: Image.Image, overlap: int) -> Iterator[tuple[NDArray[np.float64], ...]]:
    """The same part of both, as arrays of rows by columns by channels. Two grey pictures have one channel."""
    mode = "L" if one.mode == other.mode == "L" else "RGB"
    width, height = one.size
    side = _TILE_SIDE + overlap
    for top, left in product(range(0, height - overlap, _TILE_SIDE), range(0, width - overlap, _TILE_SIDE)):
        box = (left, top, min(left + side, width), min(top + side, height))
        yield tuple(np.atleast_3d(np.asarray(image.crop(box).convert(mode), np.float64)) for image in (one, other))
