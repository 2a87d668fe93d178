"""Public test files, kept beside the checkout."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[3] / "shared" / "media"


def public(name=""):
    """The path of a public file or folder. Skips the test where it is absent."""
    if not (FOLDER / name).exists():
        pytest.skip(f"the public test files are not beside the checkout (shared/media/{name})")
    return FOLDER / name
