"""Mixing channels down to mono, so that channels in opposite phase do not cancel."""

import av
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

# Channels cancel when their mix keeps less than this share of the energy that unrelated channels would give.
_CANCELLED_SHARE = 0.1
# The usual downmix. Any other named channel counts for 0.5.
_WEIGHTS = {"FC": 1.0, "FL": 0.7071, "FR": 0.7071, "LFE": 0.0, "LFE2": 0.0}


def channel_weights(layout: av.AudioLayout) -> Samples:
    """Each channel's share of the mix. They add up to 1, so the mix cannot clip. Unnamed channels count alike."""
    weights = np.array([_WEIGHTS.get(channel.name, 0.5) for channel in layout.channels], np.float32)
    if not weights.any():
        weights += 1
    return np.asarray(weights / weights.sum(), np.float32)


def cancels(block: Samples, weights: Samples) -> bool:
    """Whether a plain mix of these samples by channels loses most of their sound."""
    products = _products(block, weights)
    return bool(products.sum() < _CANCELLED_SHARE * products.trace())


def to_mono(block: Samples, weights: Samples) -> Samples:
    """One column of samples. Where a plain mix would cancel, the opposed channels are inverted first."""
    if len(weights) == 1:
        return block
    if cancels(block, weights):
        products = _products(block, weights)
        energies = products.diagonal()
        # The first loud channel keeps its sign. The loudest could change from block to block, and click.
        anchor = int(np.argmax(energies >= energies.max() / 2))
        weights = np.where(products[anchor] < 0, -weights, weights)
    return (block @ weights)[:, None]


def _products(block: Samples, weights: Samples) -> NDArray[np.float64]:
    weighted = (block * weights).astype(np.float64)
    return weighted.T @ weighted
